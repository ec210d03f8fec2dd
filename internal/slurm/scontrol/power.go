package scontrol

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

// Declare adds dynamic cloud nodes, which are powered down and take jobs. Their names are joined by commas.
func (c Cluster) Declare(ctx context.Context, name string, shape slurm.Shape) error {
	_, err := c(ctx, "scontrol", slices.Concat([]string{"create", "NodeName=" + name, "State=CLOUD"}, shape.Pairs())...)
	return err
}

// PowerDown has power saving take a cloud node down at its next pass, and requeues or ends the node's jobs.
func (c Cluster) PowerDown(ctx context.Context, name string) error {
	return c.update(ctx, name, "State=POWER_DOWN_FORCE")
}

// PowerUp has power saving bring a cloud node up at its next pass, without a job.
func (c Cluster) PowerUp(ctx context.Context, name string) error {
	return c.update(ctx, name, "State=POWER_UP")
}

// SetIdle lets nodes that are powered down take jobs. Resume would also mark
// them as not responding, and slurmctld sends no job to those once it has restarted.
func (c Cluster) SetIdle(ctx context.Context, name string) error {
	return c.update(ctx, name, "State=IDLE", "Reason=none")
}

// BootTime returns when slurmctld started or, from Slurm 23.11, was last reconfigured.
func (c Cluster) BootTime(ctx context.Context) (time.Time, error) {
	config, err := c.config(ctx)
	return parseTime(config["BOOT_TIME"]), err
}

var partitionSuspends = regexp.MustCompile(`\bSuspendTime=\d`)

// LacksForPowerSaving returns what slurm.conf must gain for elastic workers to wake and to sleep. resources are the names in their Gres.
func (c Cluster) LacksForPowerSaving(ctx context.Context, resources []string) (lacks []string, err error) {
	config, err := c.config(ctx)
	if err != nil {
		return nil, err
	}
	lacksIf := func(missing bool, line string) {
		if missing {
			lacks = append(lacks, line)
		}
	}
	version, parameters := config["SLURM_VERSION"], strings.ToLower(config["SlurmctldParameters"])
	_, hasGlobal := seconds(config["SuspendTime"])
	for _, key := range []string{"ResumeProgram", "SuspendProgram"} {
		lacksIf(config[key] == "(null)" || config[key] == "", key+"=/bin/true")
	}
	// Before 26.05, a partition's SuspendTime is enough to turn power saving on. Before 23.02, scontrol does not show that.
	if !hasGlobal && version >= "23" {
		partitions, err := c(ctx, "scontrol", "--all", "show", "partitions")
		if err != nil {
			return nil, err
		}
		lacksIf(version >= "26" || !partitionSuspends.MatchString(partitions), "SuspendTime=1000000000")
	}
	for _, name := range resources {
		lacksIf(!slices.Contains(slurm.SplitList(config["GresTypes"]), name), name+" in GresTypes")
	}
	lacksIf(version < "23.11" && !strings.Contains(parameters, "cloud_reg_addrs"), "SlurmctldParameters=cloud_reg_addrs")
	lacksIf(version < "23" && !strings.Contains(config["PrivateData"], "cloud"), "PrivateData=cloud")
	return lacks, nil
}

// PrologTimeout returns after how long slurmctld kills a PrologSlurmctld, which fails its job; zero for never.
func (c Cluster) PrologTimeout(ctx context.Context) (time.Duration, error) {
	const unset = 65534
	config, err := c.config(ctx)
	for _, key := range []string{"PrologTimeout", "PrologEpilogTimeout"} {
		if limit, ok := seconds(config[key]); ok && limit < unset {
			return time.Duration(limit) * time.Second, err
		}
	}
	return 0, err
}

// seconds reads a value like "60 sec".
func seconds(text string) (int, bool) {
	n, err := strconv.Atoi(strings.TrimSuffix(text, " sec"))
	return n, err == nil
}
