package e2e

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/test/expect"
)

// edits is what a churn has done to its configuration.
type edits struct {
	// original is the slurm.conf that it began with.
	original string
	// good, bad and renames count the edits. The partition side has the number of renames in its name.
	good, bad, renames int
}

func (e edits) slurmConf() string {
	return fmt.Sprintf("%sKillWait=%d\nPartitionName=side%d Nodes=ALL\n", e.original, 30+e.good, e.renames)
}

// awaitEdit may leave the edit under way, so that the next action falls into it.
func (c *churn) awaitEdit() {
	if c.random.IntN(2) == 0 {
		c.awaitLastEdit()
	}
}

func (c *churn) awaitLastEdit() {
	c.eventually(fmt.Sprint("side", c.edits.renames, "/up"), fmt.Sprint("sinfo --noheader --format=%R/%a --partition=side", c.edits.renames))
	c.until(func() error {
		status, _ := c.slurmgate("status --config")
		return unless(strings.Contains(status, "is in effect") && !strings.Contains(status, "waits"), status)
	})
}

func (c *churn) writeConf() {
	expect.NoError(c.t, c.edit("slurm.conf", c.edits.slurmConf(), "cgroup.conf", c.cgroupConf, "topology.conf", ""))
}

func (c *churn) editWell() {
	c.edits.good++
	c.writeConf()
	c.awaitEdit()
}

// editBadly leaves its edit in the ConfigMap until the next one. Every fourth is written while the webhook is down.
func (c *churn) editBadly() {
	c.writeConf()
	bad := [][]string{
		{"slurm.conf", c.edits.slurmConf() + "KilWait=1\n"},
		{"cgroup.conf", "ConstrainCore=yes\n"},
		{"slurm.conf", c.edits.slurmConf() + "TopologyPlugin=topology/tree\n", "topology.conf", "SwitchName=top Switches=absent\n"},
	}[c.edits.bad%3]
	expect.ErrorContains(c.t, c.edit(bad...), ".conf:")
	if c.edits.bad++; c.edits.bad%4 == 1 {
		system(c.t).kubectl("scale deployment slurmgate-webhook --replicas=0")
		waitForReplicas(c.t, 0)
		defer func() {
			system(c.t).kubectl("scale deployment slurmgate-webhook --replicas=2")
			waitForReplicas(c.t, 2)
			expect.NoError(c.t, box.WaitForWebhook(c.t.Context()))
		}()
	} else {
		c.kubectl("annotate configmap slurm-conf slurm.check=warn")
		defer c.kubectl("annotate configmap slurm-conf slurm.check-")
	}
	expect.NoError(c.t, c.edit(bad...))
	c.shows(`  Version .* waits \(` + string(api.ConfigInvalid))
}

// renameBusyPartition submits a job that outlasts the edit by far, unless that waits.
func (c *churn) renameBusyPartition() {
	c.writeConf()
	c.awaitLastEdit()
	c.until(func() error {
		_, err := c.try("", fmt.Sprint(inLogin, "sbatch --chdir=/tmp --no-requeue --exclude=burst-[0-1] --comment=worker --begin=now+8 --partition=side", c.edits.renames, " --wrap"), "srun /bin/sleep 2")
		return err
	})
	c.submitted.Add(1)
	c.edits.renames++
	c.writeConf()
	c.awaitEdit()
}

// askSinfo fails the test if sinfo does, unless slurmctld's Pod is being replaced.
func (c *churn) askSinfo(ctx context.Context) {
	for ticks := time.Tick(time.Second); ctx.Err() == nil; <-ticks {
		before := c.outages.Load()
		if _, err := c.try("", inLogin+"sinfo"); before%2 == 0 && c.outages.Load() == before {
			if c.sinfos++; err != nil {
				c.t.Errorf("at %s: %v", time.Now().Format(time.TimeOnly), err)
			}
		}
	}
}
