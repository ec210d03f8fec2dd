package agent

import (
	"context"
	"errors"
	"os/exec"
	"testing"
	"time"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
	"github.com/slurmgate/slurmgate/internal/slurm/slurmtest"
	"github.com/slurmgate/slurmgate/test/expect"
)

const idle = "IDLE+DYNAMIC_NORM"

func TestClearingDeletesOnlyADynamicNodeAndKeepsOnlyAnAdminsHold(t *testing.T) {
	const (
		drained  = `update State=DRAIN Reason="slurmgate: its Pod is being replaced"; `
		replaced = drained + `update State=DOWN Reason="slurmgate: its Pod is being replaced"; delete`
		dynamic  = slurm.Dynamic
		silent   = slurm.Down | slurm.NotResponding | dynamic
	)
	for name, c := range map[string]struct {
		record  slurm.Node
		changes string
		held    hold
	}{
		"no record":           {slurm.Node{}, "", hold{}},
		"a static node":       {slurm.Node{State: slurm.Idle | slurm.Drain, Reason: "fan", Comment: "State=IDLE+DYNAMIC_NORM"}, "", hold{}},
		"a cloud node":        {slurm.Node{State: slurm.Allocated | slurm.Cloud | slurm.PoweringUp | dynamic}, "", hold{}},
		"a node in use":       {slurm.Node{State: slurm.Mixed | dynamic}, replaced, hold{}},
		"an admin's drain":    {slurm.Node{State: slurm.Idle | slurm.Drain | dynamic, Reason: "bad [fan] State=x"}, `update State=DOWN Reason="bad [fan] State=x"; delete`, hold{slurm.Drain, "bad [fan] State=x"}},
		"an admin's DOWN":     {slurm.Node{State: slurm.Down | dynamic, Reason: "repair"}, `update State=DRAIN Reason="repair"; delete`, hold{slurm.Down, "repair"}},
		"an admin's FAIL":     {slurm.Node{State: slurm.Down | slurm.Fail | dynamic, Reason: "disk"}, "delete", hold{slurm.Fail, "disk"}},
		"drained, then lost":  {slurm.Node{State: silent | slurm.Drain, Reason: "fan : Not responding", ReasonBy: "slurm"}, "delete", hold{slurm.Drain, "fan"}},
		"a silent node":       {slurm.Node{State: silent, Reason: "Not responding", ReasonBy: "slurm"}, drained + "delete", hold{}},
		"a Pod has stopped":   {slurm.Node{State: slurm.Down | slurm.Drain | dynamic, Reason: string(slurm.PodStopped)}, drained + "delete", hold{}},
		"and then came back":  {slurm.Node{State: slurm.Idle | slurm.Drain | slurm.NotResponding | dynamic, Reason: string(slurm.PodStopped)}, replaced, hold{}},
		"an invalid node":     {slurm.Node{State: slurm.Idle | slurm.Drain | slurm.InvalidReg | dynamic, Reason: "gres/gpu count reported lower than configured (0 < 1)", ReasonBy: "slurm"}, replaced, hold{}},
		"invalid and drained": {slurm.Node{State: slurm.Down | slurm.Drain | slurm.InvalidReg | dynamic, Reason: "repair", ReasonBy: "ann"}, "delete", hold{slurm.Drain, "repair"}},
		"a reason left over from a drain that was lifted": {slurm.Node{State: silent, Reason: "disk swap : Not responding", ReasonBy: "slurm"}, drained + "delete", hold{}},
		"an admin's reason that begins as Slurm's does": {
			slurm.Node{State: silent, Reason: "Not responding to ipmi, keep off"},
			`update State=DRAIN Reason="Not responding to ipmi, keep off"; delete`, hold{slurm.Down, "Not responding to ipmi, keep off"},
		},
	} {
		scenario(t, name, func(g rig) {
			if c.record != (slurm.Node{}) {
				g.Put("n", c.record)
			}
			p := g.newPod()
			p.clear().ends()
			g.expectChanges(c.changes)
			expect.Equal(g.t, "the hold", p.state.savedHold(), c.held)
		})
	}
}

func TestClearing(t *testing.T) {
	scenario(t, "waits for the node's jobs and no others", func(g rig) {
		g.worker()
		// Job 7 is the node's, and 8 may have been. The others are not, and on a busy cluster never end.
		g.run()
		g.PutJob(slurmtest.Job{ID: "8", State: slurm.JobCompleting})
		g.PutJob(slurmtest.Job{ID: "9", State: slurm.JobCompleting, Nodes: []string{"m"}})
		clearer := g.newPod().clear()
		clearer.waits("still completing: 7, 8")
		g.PutJob(slurmtest.Job{ID: "10", State: slurm.JobCompleting})
		g.EndJob("7")
		clearer.waits("still completing: 8")
		g.expectNode("DOWN+DRAIN+DYNAMIC_NORM: " + string(slurm.PodReplaced))
		g.EndJob("8")
		clearer.ends()
		g.expectNode("no record")
	})
	scenario(t, "leaves a cloud node the job that it is powering up for", func(g rig) {
		g.Put("n", slurm.Node{State: slurm.Idle | slurm.Dynamic | slurm.Cloud | slurm.PoweringUp})
		g.run()
		p := g.newPod()
		keeper := p.startManaged()
		p.stopSlurmd()
		keeper.terminate()
		g.expectNode("ALLOCATED+DYNAMIC_NORM+CLOUD")
	})
	scenario(t, "names a reservation that is in the way", func(g rig) {
		g.Put("n", slurm.Node{State: slurm.Idle | slurm.Dynamic | slurm.Reserved})
		g.newPod().clear().waits("it is in a reservation")
	})
	scenario(t, "says at its time limit what it waited for", func(g rig) {
		g.SetUnreachable(true)
		p := g.newPod()
		expect.ErrorContains(g.t, p.begin(p.agent(10*time.Second).Clear).result(), "gave up after 10s", "Unable to contact")
	})
	scenario(t, "waits for a name that a Pod of another namespace has", func(g rig) {
		first := g.newPod()
		keeper := first.startManaged()
		g.run()
		g.Changes()
		second := g.newPod()
		second.owner.Namespace = "b"
		clearer := second.clear()
		clearer.waits("the name n belongs to the Pod a/worker-0")
		g.expectChanges("")
		g.EndJob("7")
		first.stopSlurmd()
		keeper.terminate()
		clearer.ends()
		g.expectNode("no record")
	})
	scenario(t, "takes the name of another Pod that Slurm has given up on", func(g rig) {
		g.worker()
		g.TimeOut("n")
		second := g.newPod()
		second.owner.Pod = "other-0"
		second.startManaged()
		g.expectNode(idle)
	})
}

func TestAnImageWithoutScontrolFailsAtOnce(t *testing.T) {
	for name, run := range map[string]func(*Agent, context.Context) error{"clear": (*Agent).Clear, "keep": (*Agent).Keep, "check": (*Agent).Check, "drain": (*Agent).Drain} {
		scenario(t, name, func(g rig) {
			p := g.newPod()
			p.listen()
			a := p.agent(time.Hour)
			a.slurm = func(ctx context.Context, _ string, _ ...string) (string, error) {
				return scontrol.Local(ctx, "no-such-scontrol")
			}
			if err := run(a, g.t.Context()); !errors.Is(err, exec.ErrNotFound) {
				g.t.Errorf("got %v", err)
			}
		})
	}
}
