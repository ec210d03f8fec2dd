package explain

import (
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
)

// The first two are from Slurm 22.05 and 24.11.
func TestADaemonThatEndsOverAuthSlurmGetsAWayOut(t *testing.T) {
	for log, want := range map[string]string{
		"slurmctld: error: cannot find cred plugin for cred/slurm":            "came with Slurm 23.11",
		"slurmctld: fatal: auth/slurm: Could not load key file (/slurm.key)":  "fsGroup",
		"fatal: auth/slurm: key file is insecure: '/etc/slurm.key' mode=0644": "defaultMode: 0400",
	} {
		t.Run(want, func(t *testing.T) { expect.Contains(t, authCrashFix(log), want) })
	}
	expect.Equal(t, "another crash", authCrashFix("fatal: Unable to process configuration file"), "")
}
