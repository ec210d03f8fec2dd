package agent

import (
	"strings"
	"testing"
	"time"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/slurmtest"
	"github.com/slurmgate/slurmgate/test/expect"
)

const draining = "ALLOCATED+DRAIN+DYNAMIC_NORM: " + string(slurm.PodTerminating)

// Soperator #553, #2635 and #1279, and NVSentinel #919: workers were removed with a job, or during its epilog.
func TestTheDrainWaitsForJobsAndTheirEpilogs(t *testing.T) {
	for _, state := range []slurm.JobState{slurmtest.Running, slurmtest.Suspended, "CONFIGURING", slurm.JobCompleting} {
		scenario(t, string(state), func(g rig) {
			p := g.worker()
			g.PutJob(slurmtest.Job{ID: "7", State: state, Nodes: []string{"m", "n"}, End: time.Unix(1_800_000_000, 0)})
			g.PutJob(slurmtest.Job{ID: "8", Nodes: []string{"n1"}})
			g.Changes()
			hook := p.drain()
			hook.waits("job 7, until 2027-01-15T08:00:00Z at the latest")
			g.EndJob("7")
			hook.ends()
			g.expectChanges(`update State=DRAIN Reason="slurmgate: its Pod is terminating"`)
		})
	}
}

func TestTheDrain(t *testing.T) {
	scenario(t, "of an idle worker ends at once", func(g rig) {
		p, start := g.worker(), time.Now()
		expect.NoError(g.t, p.agent(time.Hour).Drain(g.t.Context()))
		expect.Equal(g.t, "the time", time.Since(start), 0)
		expect.Equal(g.t, "Slurm sends a job", g.Schedule("7", "n"), false)
	})
	scenario(t, "waits for a job that starts just before it", func(g rig) {
		p := g.worker()
		g.Before(func(command string) error {
			if strings.Contains(command, "State=DRAIN") {
				g.Schedule("7", "n")
			}
			return nil
		})
		p.drain().waits("job 7, with no time limit")
	})
	// Slinky #79: a failed look-up counted as drained.
	scenario(t, "keeps waiting while slurmctld is unreachable", func(g rig) {
		p := g.worker()
		g.run()
		g.SetUnreachable(true)
		hook := p.drain()
		hook.waits("Unable to contact slurm controller")
		g.SetUnreachable(false)
		hook.waits("job 7")
		g.expectNode(draining)
		g.EndJob("7")
		hook.ends()
	})
	scenario(t, "waits for a job's processes if Slurm has lost the record", func(g rig) {
		p := g.worker()
		expect.NoError(g.t, g.Admin("ann", "delete", "NodeName=n"))
		p.drain().ends()
		p.addProcess("9", "slurmstepd")
		p.drain().waits("no such node")
	})
	scenario(t, "is set again after a resume", func(g rig) {
		p := g.worker()
		g.run()
		hook := p.drain()
		g.admin("ann", "State=RESUME")
		hook.waits("job 7")
		g.expectNode(draining)
	})
	scenario(t, "is not lifted by the Pod's probe or its keeper", func(g rig) {
		p := g.worker()
		g.run()
		hook := p.drain()
		g.Changes()
		expect.ErrorContains(g.t, p.check(), "slurmd that was drained")
		p.keep().waits("slurmd that was drained")
		g.expectChanges("")
		// The hook must end before the keeper does: synctest's time stands still while a goroutine waits for the lock.
		g.EndJob("7")
		hook.ends()
	})
	for _, state := range []string{"DRAIN", "FAIL"} {
		scenario(t, "keeps the reason of an admin's "+state, func(g rig) {
			p := g.worker()
			g.run()
			g.admin("ann", "State="+state, "Reason=fan")
			g.Changes()
			hook := p.drain()
			hook.waits("job 7")
			g.EndJob("7")
			hook.ends()
			g.expectChanges("")
		})
	}
	for reason, state := range map[string]string{string(slurm.PodTerminating): "RESUME", "fan": "DRAIN"} {
		scenario(t, "marks the node down at its time limit, for "+reason, func(g rig) {
			p := g.worker()
			g.run()
			hook := p.drain()
			g.admin("ann", "State="+state, "Reason="+reason)
			time.Sleep(time.Hour - 2*time.Second)
			expect.Equal(g.t, "the jobs lost before it", g.Lost(), "")
			time.Sleep(3 * time.Second)
			g.expectNode("DOWN+DRAIN+DYNAMIC_NORM: " + reason)
			g.EndJob("7")
			hook.ends()
			expect.Contains(g.t, p.output.String(), "slurm.drain-timeout of 1h0m0s is over")
		})
	}
	scenario(t, "ends at its time limit also without slurmctld", func(g rig) {
		p := g.worker()
		g.SetUnreachable(true)
		hook := p.drain()
		time.Sleep(time.Hour)
		expect.ErrorContains(g.t, hook.result(), "Unable to contact")
	})
	scenario(t, "leaves a successor's record alone", func(g rig) {
		old := g.worker()
		old.addProcess("9", "slurmstepd")
		g.worker()
		g.run()
		g.Changes()
		hook := old.drain()
		time.Sleep(time.Hour)
		hook.ends()
		g.expectChanges("")
	})
	scenario(t, "of a Pod whose slurmd never registered ends at once", func(g rig) {
		g.declare()
		p := g.newPod()
		p.listen()
		p.drain().ends()
		g.SetUnreachable(true)
		p.drain().ends()
		g.expectChanges("")
	})
	scenario(t, "waits for a job that came before the first probe", func(g rig) {
		p := g.newPod()
		p.startSlurmd()
		g.run()
		p.drain().waits("job 7")
		g.expectNode(draining)
	})
}
