package scontrol_test

import (
	"context"
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
	"github.com/slurmgate/slurmgate/test/expect"
)

func TestWhatPowerSavingLacks(t *testing.T) {
	const programs = "ResumeProgram = /bin/true;SuspendProgram = /bin/true;GresTypes = nic,gpu;"
	for _, c := range []struct{ config, partitions, want string }{
		{"SLURM_VERSION = 24.11.5;ResumeProgram = (null);SuspendTime = INFINITE", "SuspendTime=GLOBAL", "ResumeProgram=/bin/true, SuspendProgram=/bin/true, SuspendTime=1000000000, gpu in GresTypes"},
		{programs + "SLURM_VERSION = 24.11.5;SuspendTime = INFINITE", "SuspendTime=60", ""},
		{programs + "SLURM_VERSION = 26.05.3;SuspendTime = INFINITE", "SuspendTime=60", "SuspendTime=1000000000"},
		{programs + "SLURM_VERSION = 26.05.3;SuspendTime = 1000000000 sec", "SuspendTime=GLOBAL", ""},
		{programs + "SLURM_VERSION = 26.05.3;SuspendTime = 600 sec", "SuspendTime=GLOBAL", ""},
		{programs + "SLURM_VERSION = 22.05.8;PrivateData = none", "", "SlurmctldParameters=cloud_reg_addrs, PrivateData=cloud"},
	} {
		cluster := scontrol.Cluster(func(_ context.Context, _ string, args ...string) (string, error) {
			return map[string]string{"config": strings.ReplaceAll(c.config, ";", "\n"), "partitions": c.partitions}[args[len(args)-1]], nil
		})
		lacks, err := cluster.LacksForPowerSaving(t.Context(), []string{"gpu"})
		expect.NoError(t, err)
		expect.Equal(t, c.config, strings.Join(lacks, ", "), c.want)
	}
}
