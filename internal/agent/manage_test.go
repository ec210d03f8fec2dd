package agent

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/test/expect"
)

const downForStop = "DOWN+DRAIN+DYNAMIC_NORM: " + string(slurm.PodStopped)

// manage starts the Slurm container as the wrapper does. Its slurmd ends with what it gets from exit, or when it is told to stop.
func (p *pod) manage(exit chan error) command {
	return p.begin(func(ctx context.Context) error {
		return p.agent(0).Manage(ctx, func(ctx context.Context) error {
			p.startSlurmd()
			defer p.stopSlurmd()
			select {
			case err := <-exit:
				return err
			case <-ctx.Done():
				return nil
			}
		})
	})
}

func TestManagingANodeAroundSlurmd(t *testing.T) {
	scenario(t, "replaces the old record, keeps an admin's drain, and marks the node down", func(g rig) {
		g.worker()
		g.admin("ann", "State=DRAIN", "Reason=fan")
		p := g.newPod()
		manager := p.manage(nil)
		manager.waits("n is registered")
		expect.Contains(g.t, g.Changes(), "delete")
		g.expectNode("IDLE+DRAIN+DYNAMIC_NORM: fan")
		expect.Equal(g.t, "the owner", g.Node("n").Owner().UID, p.owner.UID)
		g.admin("ann", "State=RESUME")
		manager.terminate()
		g.expectNode(downForStop)
	})
	scenario(t, "starts no slurmd while another Pod has the name", func(g rig) {
		g.worker()
		g.Changes()
		p := g.newPod()
		p.owner.Namespace = "b"
		manager := p.manage(nil)
		manager.waits("belongs to the Pod a/worker-0")
		manager.stop()
		expect.ErrorContains(g.t, manager.result(), "canceled")
		expect.Equal(g.t, "slurmd has started", !p.slurmd.Started.IsZero(), false)
		g.expectChanges("")
	})
	scenario(t, "passes on a drain if slurmd never registers", func(g rig) {
		g.worker()
		g.admin("ann", "State=DRAIN", "Reason=fan")
		p := g.newPod()
		err := p.agent(0).Manage(g.t.Context(), func(context.Context) error { return errors.New("bad slurm.conf") })
		expect.ErrorContains(g.t, err, "bad slurm.conf")
		g.expectNode("DOWN+DRAIN+DYNAMIC_NORM: fan")
	})
	scenario(t, "marks the node down for a slurmd that hangs", func(g rig) {
		p, killed := g.newPod(), make(chan error)
		manager := p.begin(func(ctx context.Context) error {
			return p.agent(0).Manage(ctx, func(context.Context) error { p.startSlurmd(); return <-killed })
		})
		manager.waits("n is registered")
		manager.stop()
		manager.waits("n is down")
		close(killed)
		manager.ends()
	})
	scenario(t, "keeps the record through a crash, and not through a restart of the Pod", func(g rig) {
		p, exit := g.newPod(), make(chan error, 1)
		crash := func(manager command) {
			exit <- errors.New("crashed")
			expect.ErrorContains(g.t, manager.result(), "crashed")
			g.expectNode(downForStop)
			g.Changes()
		}
		manager := p.manage(exit)
		manager.waits("n is registered")
		crash(manager)

		manager = p.manage(exit)
		manager.waits("resuming n")
		g.expectChanges("update State=RESUME Reason=none")
		crash(manager)

		p.started = time.Now().Truncate(time.Second)
		p.manage(exit).waits("deleted the old record")
		g.expectNode(idle)
	})
}

func TestTheCommandsFollowSlurmdsOptions(t *testing.T) {
	for line, want := range map[string]string{
		"run-slurmd":                          "host /own ",
		"run-slurmd -N n1 -f /a.conf":         "n1 /a.conf ",
		"run-slurmd -Nn[1-2] --conf-server=c": "host  c",
	} {
		t.Setenv("SLURM_CONF", "/own")
		t.Setenv("SLURM_CONF_SERVER", "")
		a := Agent{Options: Options{Name: "host"}}
		expect.NoError(t, a.Follow(strings.Fields(line)))
		expect.Equal(t, line, a.Name+" "+os.Getenv("SLURM_CONF")+" "+os.Getenv("SLURM_CONF_SERVER"), want)
	}
}
