package agent

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/slurmtest"
	"github.com/slurmgate/slurmgate/test/expect"
)

const draining = "ALLOCATED+DRAIN+DYNAMIC_NORM: " + string(lifecycle.PodTerminating)

// Soperator #553, #2635 and #1279, and NVSentinel #919: workers were removed with a job, or during its epilog.
func TestTheDrainWaitsForJobsAndTheirEpilogs(t *testing.T) {
	for _, state := range []slurm.JobState{slurm.JobRunning, slurm.JobSuspended, slurm.JobConfiguring, slurm.JobCompleting} {
		scenario(t, string(state), func(g rig) {
			p := g.worker()
			g.PutJob(slurmtest.Job{ID: "7", State: state, Nodes: []string{"m", "n"}})
			g.PutJob(slurmtest.Job{ID: "8", State: state, Nodes: []string{"n1"}})
			g.Changes()
			hook := p.drain()
			hook.waits("[reason=Jobs/Pending]")
			g.EndJob("7")
			hook.ends()
			g.expectChanges(`update State=DRAIN Reason="slurmgate: its Pod is terminating"`)
		})
	}
}

func TestTheDrain(t *testing.T) {
	scenario(t, "of an idle worker ends at once", func(g rig) {
		p, start := g.worker(), time.Now()
		expect.NoError(g.t, p.agent().Drain(g.t.Context()))
		expect.Equal(g.t, "the time", time.Since(start), 0)
		expect.Equal(g.t, "Slurm sends a job", g.Schedule("7", "n"), false)
	})
	scenario(t, "never loads the whole queue", func(g rig) {
		p := g.worker()
		g.Before(func(command string) error {
			expect.Equal(g.t, command, strings.HasPrefix(command, "squeue") && !strings.Contains(command, "--only-job-state"), false)
			return nil
		})
		p.startJob()
		p.stop()
		p.waits("job 7 [reason=Jobs/Pending]")
		p.endJob()
		p.ends()
		g.expectNode(stopped)
	})
	scenario(t, "waits for a job that starts just before it", func(g rig) {
		p := g.worker()
		g.Before(func(command string) error {
			if strings.Contains(command, "State=DRAIN") {
				g.Schedule("7", "n")
			}
			return nil
		})
		p.drain().waits("n is ALLOCATED+DRAIN")
	})
	scenario(t, "goes on in the agent if the hook is killed", func(g rig) {
		p := g.worker()
		p.startJob()
		p.drain().stop()
		p.stop()
		p.waits("job 7")
		g.expectNode(draining)
		p.endJob()
		p.ends()
	})
	scenario(t, "waits for a job's processes if Slurm has lost the record", func(g rig) {
		p := g.worker()
		p.startJob()
		hook := p.drain()
		g.EndJob("7")
		expect.NoError(g.t, g.Admin("ann", "delete", "NodeName=n"))
		hook.waits("job 7")
		p.endJob()
		hook.ends()
	})
	scenario(t, "is set again after a resume", func(g rig) {
		p := g.worker()
		p.startJob()
		hook := p.drain()
		g.admin("ann", "State=RESUME")
		hook.waits("job 7")
		g.expectNode(draining)
	})
	for _, state := range []string{"DRAIN", "FAIL"} {
		scenario(t, "keeps the reason of an admin's "+state, func(g rig) {
			p := g.worker()
			p.startJob()
			g.admin("ann", "State="+state, "Reason=fan")
			g.Changes()
			hook := p.drain()
			hook.waits("job 7")
			p.endJob()
			hook.ends()
			g.expectChanges("")
		})
	}
	for reason, state := range map[string]string{string(lifecycle.PodTerminating): "RESUME", "fan": "DRAIN"} {
		scenario(t, "sets the node down at its time limit, for "+reason, func(g rig) {
			p := g.worker()
			p.options.DrainTimeout = time.Hour
			g.run()
			hook := p.drain()
			g.admin("ann", "State="+state, "Reason="+reason)
			time.Sleep(time.Hour - 11*time.Second)
			expect.Equal(g.t, "the jobs lost before it", g.Lost(), "")
			time.Sleep(2 * time.Second)
			g.expectNode("DOWN+DRAIN+DYNAMIC_NORM: " + reason)
			hook.ends()
			expect.Contains(g.t, p.output.String(), "slurm.drain-timeout of 1h0m0s is over")
		})
	}
	scenario(t, "of a worker that has opted out ends its jobs in Slurm too", func(g rig) {
		p := g.newPod()
		p.options.DrainTimeout = 0
		container := p.start().ready()
		p.startJob()
		container.terminate()
		expect.Equal(g.t, "the jobs ended", g.Lost(), "7")
	})
	scenario(t, "of a Pod whose slurmd does not register ends soon", func(g rig) {
		g.declare()
		p := g.newPod()
		p.silent = true
		p.start().terminate()
		g.expectChanges("")
	})
	scenario(t, "of a waking worker lets it register, and run its job", func(g rig) {
		g.Put("n", slurm.Node{State: slurm.Idle | slurm.Dynamic | slurm.Cloud | slurm.PoweringUp})
		g.run()
		p := g.newPod()
		p.silent, p.Elastic = true, true
		p.start()
		hook := p.drain()
		hook.waits("about to register")
		g.Register("n", slurmtest.Slurmd{Started: time.Now()})
		hook.waits("n is ALLOCATED+DRAIN")
		expect.Equal(g.t, "the jobs ended", g.Lost(), "")
	})
	// A failed liveness probe runs the hook, and then starts the container again.
	scenario(t, "is lifted for the container's next slurmd", func(g rig) {
		p := g.worker()
		p.drain().ends()
		p.die()
		p.frozen.Store(false)
		p.start().ready()
		g.expectNode(idle)
	})
}

// Slinky #79: a failed look-up counted as drained.
func TestADrainWithoutSlurmctld(t *testing.T) {
	for name, c := range map[string]struct {
		job        func(*pod)
		from, till time.Duration
	}{
		"ends within a minute if the worker has no job":    {func(*pod) {}, 29 * time.Second, 45 * time.Second},
		"waits an hour to hand in the result of a job":     {func(p *pod) { p.startJob(); p.removeProcess(taskPID) }, 59 * time.Minute, 61 * time.Minute},
		"waits an hour for a job that has no process here": {func(p *pod) { p.run(); time.Sleep(restInterval) }, 59 * time.Minute, 61 * time.Minute},
		"waits until its time limit while a job runs":      {(*pod).startJob, 23 * time.Hour, 25 * time.Hour},
	} {
		scenario(t, name, func(g rig) {
			p := g.worker()
			c.job(p.pod)
			g.SetUnreachable(true)
			start := time.Now()
			p.stop()
			expect.NoError(g.t, <-p.done)
			if took := time.Since(start); took < c.from || took > c.till {
				g.t.Errorf("it took %v, want %v to %v", took, c.from, c.till)
			}
		})
	}
	scenario(t, "goes on when that is back", func(g rig) {
		p := g.worker()
		p.startJob()
		g.SetUnreachable(true)
		hook := p.drain()
		hook.waits("Unable to contact slurm controller")
		g.SetUnreachable(false)
		hook.waits("job 7")
		g.expectNode(draining)
	})
}

func TestTheOtherContainersWaitForTheSlurmContainer(t *testing.T) {
	outlive := func(p *pod) command {
		return p.begin(func(ctx context.Context) error {
			StateDir(p.options.StateDir).Outlive(ctx)
			return nil
		})
	}
	scenario(t, "through the drain and its last words", func(g rig) {
		p := g.worker()
		p.startJob()
		hook := p.drain()
		other := outlive(p.pod)
		p.endJob()
		hook.ends()
		other.waits("n is drained")
		p.terminate()
		other.ends()
	})
	scenario(t, "but not if they alone are restarted", func(g rig) { outlive(g.worker().pod).ends() })
}
