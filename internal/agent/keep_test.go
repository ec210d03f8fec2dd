package agent

import (
	"testing"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/test/expect"
)

func TestKeeping(t *testing.T) {
	const stopped = "DOWN+DRAIN+DYNAMIC_NORM: " + string(slurm.PodStopped)
	stop := func(p *pod, keeper command) {
		p.t.Helper()
		p.stopSlurmd()
		keeper.terminate()
	}
	drainedBefore := func(g rig) {
		g.Register("n", g.newPod().slurmd)
		g.admin("ann", "State=DRAIN", "Reason=fan")
	}
	for name, test := range map[string]func(g rig, newPod func() *pod){
		"a stop marks the node down": func(g rig, newPod func() *pod) {
			p := newPod()
			keeper := p.startManaged()
			expect.Equal(g.t, "the owner", g.Node("n").Owner(), p.owner)
			g.Changes()
			stop(p, keeper)
			g.expectChanges(`update State=DRAIN Reason="slurmgate: its Pod has stopped"; update State=DOWN Reason="slurmgate: its Pod has stopped"`)
		},
		"a static node is left alone": func(g rig, newPod func() *pod) {
			g.declare()
			p := newPod()
			stop(p, p.startManaged())
			g.expectNode("IDLE")
		},
		"a successor's record is left alone": func(g rig, newPod func() *pod) {
			p := newPod()
			keeper := p.startManaged()
			g.newPod().startManaged()
			stop(p, keeper)
			g.expectNode(idle)
		},
		"also by a Pod whose slurmd never registered": func(g rig, newPod func() *pod) {
			p := newPod()
			p.clear().ends()
			keeper := p.keep()
			successor := g.newPod()
			successor.startManaged()
			stop(p, keeper)
			g.expectNode(idle)
			expect.Equal(g.t, "the owner", g.Node("n").Owner(), successor.owner)
		},
		"SIGTERM to the keeper alone has no effect": func(g rig, newPod func() *pod) {
			p := newPod()
			keeper := p.startManaged()
			g.run()
			g.Changes()
			keeper.terminate()
			p.keep().waits("slurmd still runs")
			g.expectChanges("")
		},
		"a slurmd that starts again after that stop is resumed": func(g rig, newPod func() *pod) {
			p := newPod()
			stop(p, p.startManaged())
			keeper := p.keep()
			keeper.waits("is not from this Pod's slurmd")
			g.expectNode(stopped)
			p.startSlurmd()
			keeper.waits("resuming n")
			g.expectNode(idle)
		},
		"an admin's drain is put back, and stays at a stop": func(g rig, newPod func() *pod) {
			drainedBefore(g)
			p := newPod()
			keeper := p.startManaged()
			g.expectNode("IDLE+DRAIN+DYNAMIC_NORM: fan")
			stop(p, keeper)
			g.expectNode("DOWN+DRAIN+DYNAMIC_NORM: fan")
		},
		"a drain that the admin has lifted since is not put back": func(g rig, newPod func() *pod) {
			drainedBefore(g)
			p := newPod()
			keeper := p.startManaged()
			g.admin("ann", "State=RESUME")
			stop(p, keeper)
			g.expectNode(stopped)
		},
		"a Pod whose slurmd never registered passes the drain on": func(g rig, newPod func() *pod) {
			drainedBefore(g)
			p := newPod()
			p.clear().ends()
			g.Changes()
			stop(p, p.keep())
			g.expectChanges(`create State=FUTURE; update State=DRAIN Reason="fan"; update State=DOWN Reason="fan"`)
			g.newPod().startManaged()
			g.expectNode("IDLE+DRAIN+DYNAMIC_NORM: fan")
		},
		"with no drain and no slurmd it does nothing": func(g rig, newPod func() *pod) {
			p := newPod()
			p.clear().ends()
			stop(p, p.keep())
			g.expectChanges("")
		},
		"an admin's comment does not hide the record": func(g rig, newPod func() *pod) {
			p := newPod()
			keeper := p.startManaged()
			g.admin("ann", "Comment=rack 4")
			stop(p, keeper)
			g.expectNode(stopped)
		},
	} {
		scenario(t, name, func(g rig) { test(g, g.newPod) })
		// Release d63aed7 gave a Pod no SLURMGATE_POD_* variables.
		scenario(t, name+", in a Pod of d63aed7", func(g rig) {
			test(g, func() *pod {
				p := g.newPod()
				p.owner = slurm.Owner{}
				return p
			})
		})
	}
}

func TestWhatTheNextPodInherits(t *testing.T) {
	const gres = "gres/gpu count reported lower than configured (0 < 1)"
	holdBy := func(user, state, reason string) func(*pod) {
		return func(p *pod) { p.admin(user, "State="+state, "Reason="+reason) }
	}
	invalid := func(reason string) func(*pod) {
		return func(p *pod) { p.slurmd.Invalid = reason; p.startSlurmd() }
	}
	for name, c := range map[string]struct {
		before          func(*pod)
		machine, reason string
		heldOn          string
	}{
		"a drain by its hook":                  {func(p *pod) { p.drain().ends() }, "m1", "", ""},
		"a drain by the controller":            {holdBy("root", "DRAIN", string(slurm.PodGone)), "m1", "", ""},
		"a time-out":                           {func(p *pod) { p.TimeOut("n") }, "m1", "", ""},
		"too little memory":                    {invalid("Low RealMemory (reported:1 < 100.00% of configured:512)"), "m1", "", ""},
		"too few GPUs":                         {invalid(gres), "m1", "", ""},
		"an admin's drain":                     {holdBy("ann", "DRAIN", "bad DIMM"), "m1", "bad DIMM", ""},
		"an admin's drain, on another machine": {holdBy("ann", "DRAIN", "bad DIMM"), "m2", "bad DIMM", "m1"},
		"an admin's drain, through its hook":   {func(p *pod) { holdBy("ann", "DRAIN", "fan")(p); p.drain().ends() }, "m1", "fan", ""},
		"an admin's FAIL":                      {holdBy("ann", "FAIL", "disk"), "m1", "disk", ""},
		"an admin's DOWN in Slurm's words":     {holdBy("root", "DOWN", "Not responding to ipmi, keep off"), "m1", "Not responding to ipmi, keep off", ""},
		"an admin's drain in Slurm's words":    {holdBy("root", "DRAIN", "Not responding (ipmi)"), "m1", "Not responding (ipmi)", ""},
		"a failed kill":                        {holdBy("root", "DRAIN", "Kill task failed"), "m1", "Kill task failed", ""},
		"a failed epilog":                      {holdBy("slurm", "DRAIN", "Epilog error"), "m1", "Epilog error", ""},
		"a failed prolog, on another machine":  {holdBy("slurm", "DRAIN", "Prolog error"), "m2", "", ""},
	} {
		for kind, start := range map[string]func(*pod){"static": func(p *pod) { p.start() }, "dynamic": func(p *pod) { p.start() }, "managed": func(p *pod) { p.startManaged() }} {
			scenario(t, name+"/"+kind, func(g rig) {
				if kind == "static" {
					g.declare()
				}
				c.before(g.worker())
				next := g.newPod()
				next.owner.Machine = c.machine
				start(next)
				record, owner := g.Node("n"), next.owner
				owner.HeldOn = c.heldOn
				expect.Equal(g.t, "the reason", record.Reason, c.reason)
				expect.Equal(g.t, "it is held", record.Is(slurm.Unavailable), c.reason != "")
				expect.Equal(g.t, "the owner", record.Owner(), owner)
			})
		}
	}
}
