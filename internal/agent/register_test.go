package agent

import (
	"os"
	"testing"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/test/expect"
)

func TestTheProbe(t *testing.T) {
	scenario(t, "fails until this Pod's slurmd has registered validly", func(g rig) {
		p := g.newPod()
		expect.ErrorContains(g.t, p.check(), "slurmd is not running")
		p.listen()
		expect.ErrorContains(g.t, p.check(), "no such node")
		p.slurmd.Invalid = "Low CPUs"
		p.startSlurmd()
		expect.ErrorContains(g.t, p.check(), "Slurm calls n invalid: Low CPUs")
	})
	scenario(t, "is not passed by the old Pod's record", func(g rig) {
		old := g.worker()
		p := g.newPod()
		p.listen()
		expect.ErrorContains(g.t, p.check(), "is not from this Pod's slurmd")
		expect.Equal(g.t, "the owner", g.Node("n").Owner(), old.owner)
	})
	scenario(t, "changes nothing the second time", func(g rig) {
		p := g.worker()
		g.admin("ann", "State=DRAIN", "Reason=fan")
		g.Changes()
		expect.NoError(g.t, p.check())
		g.expectChanges("")
	})
	scenario(t, "does not take the record back from a later Pod", func(g rig) {
		old, later := g.worker(), g.worker()
		expect.ErrorContains(g.t, old.check(), "a later Pod a/worker-0 has the Slurm node n")
		expect.Equal(g.t, "the owner", g.Node("n").Owner(), later.owner)
	})
	scenario(t, "leaves the drain of a cordon to the controller", func(g rig) {
		g.worker()
		g.admin("root", "State=DRAIN", "Reason="+string(slurm.NodeCordoned))
		g.worker()
		expect.Equal(g.t, "the cause", g.Node("n").Cause(), slurm.NodeCordoned)
	})
	scenario(t, "corrects the address that Slurm 22.05 keeps", func(g rig) {
		g.worker()
		p := g.newPod()
		p.slurmd.Version = "22.05.8"
		p.start()
		expect.Equal(g.t, "the address", g.Node("n").Address, p.slurmd.Address)
	})
	// Since Slurm 23.11, a reconfigure executes slurmd again, which then has a later start time.
	scenario(t, "leaves the drain of a hook that still runs, after a reconfigure", func(g rig) {
		p := g.worker()
		g.run()
		p.drain().waits("job 7")
		p.startSlurmd()
		g.Changes()
		expect.ErrorContains(g.t, p.check(), "slurmd that was drained")
		g.expectChanges("")
		g.expectNode(draining)
	})
	// A failed liveness probe runs the hook, and then starts the container again.
	scenario(t, "lifts the hook's drain once the container's next slurmd has registered", func(g rig) {
		p := g.worker()
		p.drain().ends()
		p.stopSlurmd()
		p.listen()
		expect.ErrorContains(g.t, p.check(), "slurmd that was drained")
		g.Register("n", p.slurmd)
		expect.NoError(g.t, p.check())
		g.expectNode(idle)
	})
}

func TestTheNameAndTheConfigAreThoseOfThisContainersSlurmd(t *testing.T) {
	for name, c := range map[string]struct {
		args                []string
		environ, node, conf string
	}{
		"none":              {[]string{"-D"}, "", "n", "own"},
		"clustered options": {[]string{"-DZN", "n1"}, "A=b\x00SLURM_CONF=/env.conf\x00", "n1", "/env.conf"},
		"a file":            {[]string{"-Nn2", "-f", "/flag.conf"}, "SLURM_CONF=/env.conf\x00", "n2", "/flag.conf"},
		"a list of names":   {[]string{"-N", "n[1-2]"}, "", "n", "own"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("SLURM_CONF", "own")
			p := &pod{rig: rig{t: t}, proc: procFS(t.TempDir())}
			p.addProcess("10", "slurmd", "-N", "another-containers")
			p.addProcess("20", append([]string{"slurmd"}, c.args...)...)
			p.writeProc("20/environ", c.environ)
			for pid, root := range map[string]string{"self": "1 overlay\n", "10": "2 overlay\n", "20": "1 overlay\n"} {
				p.writeProc(pid+"/mountinfo", root)
			}
			a := p.agent(0)
			expect.NoError(t, a.followSlurmd())
			expect.Equal(t, "the name", a.Name, c.node)
			expect.Equal(t, "SLURM_CONF", os.Getenv("SLURM_CONF"), c.conf)
		})
	}
}
