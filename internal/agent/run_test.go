package agent

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/slurmgate/slurmgate/internal/agent/process"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/slurmtest"
	"github.com/slurmgate/slurmgate/test/expect"
)

const stopped = "DOWN+DRAIN+DYNAMIC_NORM: " + string(lifecycle.PodStopped)

var errCrash = errors.New("signal: killed")

func TestWhenSlurmdEnds(t *testing.T) {
	for name, c := range map[string]struct {
		script   bool
		job      func(*pod)
		exit     error
		restarts bool
	}{
		"a crash under a job":                     {false, (*pod).startJob, errCrash, true},
		"a crash under a job, in a script":        {true, (*pod).startJob, nil, true},
		"a shutdown under a job without a step":   {false, func(p *pod) { p.run() }, nil, true},
		"a crash of an idle worker":               {false, func(*pod) {}, errCrash, true},
		"a shutdown of an idle worker":            {false, func(*pod) {}, nil, false},
		"the end of the script of an idle worker": {true, func(*pod) {}, errCrash, false},
	} {
		scenario(t, name, func(g rig) {
			p := g.newPod()
			p.script = c.script
			container := p.start().ready()
			c.job(p)
			g.Changes()
			p.endSlurmd(0, c.exit)
			if !c.restarts {
				expect.Equal(g.t, "the result", container.result(), c.exit)
				g.expectNode(stopped)
				return
			}
			container.waits("starting it again")
			expect.Equal(g.t, "what was started", p.started(), map[bool]string{false: "slurmd -D -Z", true: "sh entrypoint"}[c.script]+"; slurmd -D -Z")
			container.ready()
			g.expectChanges("")
		})
	}
	scenario(t, "a slurmd that never serves ends its container, so that Kubernetes shows it", func(g rig) {
		p := g.newPod()
		p.silent = true
		container := p.begin(func(ctx context.Context) error {
			time.AfterFunc(time.Second, func() { p.endSlurmd(0, errCrash) })
			return p.agent().Run(ctx, process.Command{Args: []string{"slurmd", "-DZ"}})
		})
		expect.Equal(g.t, "the result", container.result(), errCrash)
	})
	scenario(t, "a slurmd is started again during the drain too", func(g rig) {
		container := g.worker()
		container.startJob()
		container.stop()
		container.waits("job 7")
		container.endSlurmd(0, errCrash)
		container.waits("starting it again")
		g.expectNode(draining)
		container.endJob()
		container.ends()
	})
}

func TestAWorkerRegistersAgainIfSlurmHasNoRecord(t *testing.T) {
	scenario(t, "it has lost it", func(g rig) {
		container := g.worker()
		expect.NoError(g.t, g.Admin("ann", "delete", "NodeName=n"))
		container.waits("register n")
		g.expectNode(idle)
		expect.Equal(g.t, "the owner", g.owner().UID, container.UID)
	})
	scenario(t, "it refuses it, ever less often", func(g rig) {
		p := g.newPod()
		p.silent = true
		p.start()
		time.Sleep(10 * time.Minute)
		expect.Equal(g.t, "the slurmds in ten minutes", strings.Count(p.started(), "slurmd"), 8)
		expect.ErrorContains(g.t, p.probe(), "slurmctld has no node n")
	})
}

func TestTheRecordOfAnEarlierPod(t *testing.T) {
	scenario(t, "is kept if the shape is the same", func(g rig) {
		g.worker().terminate()
		g.expectNode(stopped)
		g.Changes()
		next := g.worker()
		g.expectChanges("update State=IDLE Reason=none Comment=" + g.Node("n").Comment)
		expect.Equal(g.t, "the owner", g.owner().UID, next.UID)
	})
	for _, script := range []bool{false, true} {
		scenario(t, "is exchanged if the shape is another, and takes no job before the admin's drain is back", func(g rig) {
			g.worker().terminate()
			g.admin("ann", "State=DRAIN", "Reason=fan", "Comment=rack 4 "+g.Node("n").Comment)
			g.PutJob(slurmtest.Job{ID: "8", State: slurm.JobPending, Required: "n"})
			g.Before(func(string) error {
				expect.Equal(g.t, "a job starts", g.Schedule("9", "n"), false)
				return nil
			})
			p := g.newPod()
			p.args, p.script = "-D -Z --conf Feature=new", script
			p.start().ready()
			g.Before(nil)
			expect.Contains(g.t, g.Changes(), "JobId=8 Priority=0", "delete NodeName=n", "release 8")
			expect.Contains(g.t, p.started(), `--conf Feature=new State=DRAIN Reason="slurmgate: its Pod is being replaced"`)
			expect.Contains(g.t, g.Node("n").Comment, "rack 4 slurmgate: pod=a/worker-0 uid="+p.UID)
			g.expectNode("IDLE+DRAIN+DYNAMIC_NORM: fan")
		})
	}
	scenario(t, "loses the jobs that died with it, and is deleted only once those have completed", func(g rig) {
		g.worker().die()
		g.run()
		p := g.newPod()
		p.args += " --conf Feature=new"
		container := p.start()
		container.waits("a job of a node that is down is still completing")
		expect.Equal(g.t, "the jobs ended", g.Lost(), "7")
		g.EndJob("7")
		container.waits("n is registered")
		g.expectNode(idle)
	})
	scenario(t, "stays drained while it is the only node of a reservation", func(g rig) {
		g.worker().terminate()
		g.Reserve(slurmtest.Reservation{Name: "r", Nodes: []string{"n"}, Active: true})
		p := g.newPod()
		p.args += " --conf Feature=new"
		container := p.start().ready()
		g.expectNode("DOWN+DRAIN+DYNAMIC_NORM+RESERVED: " + string(lifecycle.ShapeChanged))
		g.Reserve(slurmtest.Reservation{Name: "r"})
		container.waits("n is registered")
		g.expectNode(idle)
	})
	scenario(t, "keeps the job that a cloud node is powering up for", func(g rig) {
		g.Put("n", slurm.Node{State: slurm.Idle | slurm.Dynamic | slurm.Cloud | slurm.PoweringUp, Comment: "slurmgate: pod=a/worker-0 uid=old node=m1"})
		g.run()
		g.worker()
		g.expectNode("ALLOCATED+DYNAMIC_NORM+CLOUD")
	})
	scenario(t, "is left alone before a script has shown which node it starts", func(g rig) {
		g.Register("n", slurmtest.Slurmd{})
		g.run()
		p := g.newPod()
		p.script, p.silent = true, true
		p.start()
		g.expectChanges("")
	})
	scenario(t, "gets the address that Slurm 22.05 would not take", func(g rig) {
		g.worker().terminate()
		p := g.newPod()
		p.slurmd.Version = "22.05.8"
		p.start().ready()
		expect.Equal(g.t, "the address", g.Node("n").Address, p.Address)
	})
}

func TestWhatTheNextPodInherits(t *testing.T) {
	holdBy := func(user, state, reason string) func(rig) {
		return func(g rig) { g.admin(user, "State="+state, "Reason="+reason) }
	}
	invalid := func(reason string) func(rig) {
		return func(g rig) { g.Register("n", slurmtest.Slurmd{Invalid: reason}) }
	}
	for name, c := range map[string]struct {
		before                  func(rig)
		machine, reason, heldOn string
	}{
		"a drain by its hook":                  {holdBy("root", "DRAIN", string(lifecycle.PodTerminating)), "m1", "", ""},
		"a drain by the controller":            {holdBy("root", "DRAIN", string(lifecycle.PodGone)), "m1", "", ""},
		"a time-out":                           {func(g rig) { g.TimeOut("n") }, "m1", "", ""},
		"too little memory":                    {invalid("Low RealMemory (reported:1 < 100.00% of configured:512)"), "m1", "", ""},
		"too few GPUs":                         {invalid("gres/gpu count reported lower than configured (0 < 1)"), "m1", "", ""},
		"an admin's drain":                     {holdBy("ann", "DRAIN", "bad DIMM"), "m1", "bad DIMM", ""},
		"an admin's drain, on another machine": {holdBy("ann", "DRAIN", "bad DIMM"), "m2", "bad DIMM", "m1"},
		"an admin's FAIL":                      {holdBy("ann", "FAIL", "disk"), "m1", "disk", ""},
		"an admin's DOWN in Slurm's words":     {holdBy("root", "DOWN", "Not responding to ipmi, keep off"), "m1", "Not responding to ipmi, keep off", ""},
		"an admin's drain in Slurm's words":    {holdBy("root", "DRAIN", "Not responding (ipmi)"), "m1", "Not responding (ipmi)", ""},
		"a failed kill":                        {holdBy("root", "DRAIN", "Kill task failed"), "m1", "Kill task failed", ""},
		"a failed epilog":                      {holdBy("slurm", "DRAIN", "Epilog error"), "m1", "Epilog error", ""},
		"a failed prolog, on another machine":  {holdBy("slurm", "DRAIN", "Prolog error"), "m2", "", ""},
	} {
		for kind, change := range map[string]func(*pod){
			"static": func(*pod) {}, "dynamic": func(*pod) {}, "unmanaged": func(p *pod) { p.options.Managed = false }, "reshaped": func(p *pod) { p.args += " --conf Weight=2" },
		} {
			scenario(t, name+"/"+kind, func(g rig) {
				if kind == "static" {
					g.declare()
				}
				g.worker().die()
				c.before(g)
				next := g.newPod()
				next.Machine = c.machine
				change(next)
				next.start().ready()
				record, owner := g.Node("n"), g.owner()
				owner.Shape = ""
				expect.Equal(g.t, "the reason", record.Reason, c.reason)
				expect.Equal(g.t, "it is held", record.Is(slurm.Unavailable), c.reason != "")
				expect.Equal(g.t, "the owner", owner, lifecycle.Owner{Namespace: "a", Pod: "worker-0", UID: next.UID, Machine: c.machine, HeldOn: c.heldOn})
			})
		}
	}
	scenario(t, "an admin's drain, through a Pod whose slurmd is invalid", func(g rig) {
		g.worker().terminate()
		g.admin("ann", "State=DRAIN", "Reason=fan")
		bad := g.newPod()
		bad.slurmd.Invalid = "Low CPUs"
		container := bad.start()
		expect.ErrorContains(g.t, bad.probe(), "Slurm calls n invalid: Low CPUs")
		container.terminate()
		g.worker()
		expect.Equal(g.t, "the reason", g.Node("n").Reason, "fan")
	})
}

func TestANameBelongsToOnePod(t *testing.T) {
	other := func(g rig) *pod {
		p := g.newPod()
		p.Name = "other-0"
		return p
	}
	scenario(t, "no slurmd starts until that has stopped, also under an admin's drain", func(g rig) {
		first := g.worker()
		g.admin("ann", "State=DRAIN", "Reason=fan")
		g.Changes()
		second := other(g).start()
		second.waits("the name n belongs to the Pod a/worker-0")
		expect.Equal(g.t, "what was started", second.started(), "")
		g.expectChanges("")
		first.terminate()
		second.ready()
		expect.Equal(g.t, "the owner and the reason", g.owner().UID+" "+g.Node("n").Reason, second.UID+" fan")
	})
	scenario(t, "or until Slurm has given up on it", func(g rig) {
		g.worker().die()
		g.TimeOut("n")
		other(g).start().ready()
		g.expectNode(idle)
	})
	scenario(t, "or until another has its address, on the host's network", func(g rig) {
		first := g.worker()
		first.die()
		second := other(g)
		second.Address = first.Address
		second.start().ready()
	})
	scenario(t, "an earlier Pod of the name leaves a later one's record alone", func(g rig) {
		old, later := g.worker(), g.worker()
		g.run()
		g.Changes()
		old.terminate()
		g.expectChanges("")
		expect.Equal(g.t, "the owner", g.owner().UID, later.UID)
	})
	scenario(t, "the wait has a time limit", func(g rig) {
		g.worker()
		p := other(g)
		p.options.Timeout = 15 * time.Second
		expect.ErrorContains(g.t, p.start().result(), "gave up after 15s", "NameTaken")
	})
}

func TestSlurmdStartsAlsoIfScontrolFails(t *testing.T) {
	for name, c := range map[string]struct {
		err            error
		script, starts bool
	}{
		"with a wrong key, which slurmd explains":         {errors.New("Protocol authentication error"), false, true},
		"without scontrol":                                {exec.ErrNotFound, false, true},
		"in a script, which may have yet to prepare it":   {errors.New("Unable to contact slurm controller"), true, true},
		"but not while slurmctld is away, if it can wait": {errors.New("Unable to contact slurm controller"), false, false},
	} {
		scenario(t, name, func(g rig) {
			g.Before(func(string) error { return c.err })
			p := g.newPod()
			p.script = c.script
			p.start()
			expect.Equal(g.t, "it has started", p.started() != "", c.starts)
			expect.Equal(g.t, "it is ready", p.probe() == nil, errors.Is(c.err, exec.ErrNotFound))
		})
	}
}

func TestTheCommandsFollowSlurmdsOptions(t *testing.T) {
	for line, want := range map[string]string{
		"/slurmgate/bin/run-slurmd":       "host /own ",
		"slurmd|-N|n1|-f|/a.conf":         "n1 /a.conf ",
		"slurmd|-Nn[1-2]|--conf-server=c": "host  c",
		"sh|-c|exec slurmd -DN n2 -f $C":  "n2 /own ",
	} {
		t.Run(line, func(t *testing.T) {
			t.Setenv("SLURM_CONF", "/own")
			t.Setenv("SLURM_CONF_SERVER", "")
			a := Agent{name: "host"}
			expect.NoError(t, a.Follow(process.Command{Args: strings.Split(line, "|")}))
			expect.Equal(t, "the name and the configuration", a.name+" "+os.Getenv("SLURM_CONF")+" "+os.Getenv("SLURM_CONF_SERVER"), want)
		})
	}
}
