package agent

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slurmgate/slurmgate/internal/progress"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/slurmtest"
	"github.com/slurmgate/slurmgate/test/expect"
)

// rig is a fake Slurm, whose node n the Pods of a test compete for. Its time is that of package synctest, so no wait takes any.
type rig struct {
	*slurmtest.Slurm
	t *testing.T
}

func scenario(t *testing.T, name string, test func(g rig)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(rig{&slurmtest.Slurm{}, t}) })
	})
}

func (g rig) admin(user string, fields ...string) {
	g.t.Helper()
	expect.NoError(g.t, g.Admin(user, append([]string{"update", "NodeName=n"}, fields...)...))
}

func (g rig) expectNode(want string) {
	g.t.Helper()
	expect.Equal(g.t, "the node", g.Describe("n"), want)
}

func (g rig) expectChanges(want string) {
	g.t.Helper()
	expect.Equal(g.t, "the changes", strings.ReplaceAll(g.Changes(), " NodeName=n", ""), want)
}

func (g rig) run() { g.PutJob(slurmtest.Job{ID: "7", Nodes: []string{"n"}}) }

// declare makes n a static node.
func (g rig) declare() { g.Put("n", slurm.Node{State: slurm.Idle}) }

// pod is a worker Pod, with an Agent for each command that runs in it.
type pod struct {
	rig
	owner   slurm.Owner
	slurmd  slurmtest.Slurmd
	started time.Time
	state   stateDir
	proc    procFS
	output  expect.Buffer
}

var pods atomic.Int64

// newPod returns the next Pod a/worker-0, on the machine m1.
func (g rig) newPod() *pod {
	time.Sleep(time.Second)
	n := pods.Add(1)
	return &pod{
		rig: g, owner: slurm.Owner{Namespace: "a", Pod: "worker-0", UID: fmt.Sprint("uid-", n), Machine: "m1"},
		slurmd: slurmtest.Slurmd{Address: fmt.Sprint("10.0.", n/256, ".", n%256)}, started: time.Now().Truncate(time.Second),
		state: stateDir(g.t.TempDir()), proc: procFS(g.t.TempDir()),
	}
}

// worker returns a Pod whose slurmd has registered, and passed the probe.
func (g rig) worker() *pod { return g.newPod().start() }

func (p *pod) start() *pod {
	p.t.Helper()
	p.startSlurmd()
	expect.NoError(p.t, p.check())
	return p
}

func (p *pod) agent(timeout time.Duration) *Agent {
	a := &Agent{
		Options: Options{Name: "n", Timeout: timeout}, log: &progress.Log{Logger: log.New(&p.output, "", 0)}, slurm: p.Run,
		pod: p.owner, started: p.started, state: p.state, proc: p.proc,
	}
	if p.owner.UID != "" {
		a.podIP = p.slurmd.Address
	}
	return a
}

func (p *pod) writeProc(name, content string) {
	expect.WriteFile(p.t, filepath.Join(string(p.proc), name), content)
}

func (p *pod) addProcess(pid string, args ...string) {
	p.writeProc(pid+"/comm", args[0]+"\n")
	p.writeProc(pid+"/cmdline", strings.Join(args, "\x00")+"\x00")
}

// listen starts a slurmd that has yet to register.
func (p *pod) listen() {
	time.Sleep(time.Second)
	p.slurmd.Started = time.Now()
	p.addProcess("1", "slurmd", "-D")
	p.writeProc("net/tcp", "   0: 00000000:1AA2 00000000:0000 0A 00000000:00000000 00:00000000 00000000     0        0 1 1\n")
}

func (p *pod) startSlurmd() {
	p.listen()
	p.Register("n", p.slurmd)
}

func (p *pod) stopSlurmd() {
	expect.NoError(p.t, os.RemoveAll(filepath.Join(string(p.proc), "1")))
	p.writeProc("net/tcp", "")
}

func (p *pod) check() error {
	defer synctest.Wait()
	return p.agent(0).Check(p.t.Context())
}

// command is one that runs in the background.
type command struct {
	p    *pod
	stop context.CancelFunc
	done chan error
}

func (p *pod) begin(run func(context.Context) error) command {
	ctx, stop := context.WithCancel(p.t.Context())
	c := command{p, stop, make(chan error, 1)}
	go func() { c.done <- run(ctx) }()
	p.t.Cleanup(func() { time.Sleep(time.Minute) }) // The keeper's last words take time.
	time.Sleep(time.Second)
	return c
}

func (p *pod) clear() command { return p.begin(p.agent(0).Clear) }
func (p *pod) keep() command  { return p.begin(p.agent(0).Keep) }
func (p *pod) drain() command { return p.begin(p.agent(time.Hour).Drain) }

// waits checks that the command is still running a while later, and has said why.
func (c command) waits(why string) {
	c.p.t.Helper()
	time.Sleep(20 * time.Second)
	if len(c.done) > 0 {
		c.p.t.Fatalf("it has ended, with the error %v, after:\n%s", <-c.done, &c.p.output)
	}
	expect.Contains(c.p.t, c.p.output.String(), why)
}

func (c command) result() error {
	c.p.t.Helper()
	time.Sleep(20 * time.Second)
	if len(c.done) == 0 {
		c.p.t.Fatalf("it has not ended, after:\n%s", &c.p.output)
	}
	return <-c.done
}

func (c command) ends() {
	c.p.t.Helper()
	expect.NoError(c.p.t, c.result())
}

// terminate is SIGTERM.
func (c command) terminate() {
	c.p.t.Helper()
	c.stop()
	c.ends()
}

// startManaged starts the Pod as slurm.manage-node does, and returns its keeper.
func (p *pod) startManaged() command {
	p.t.Helper()
	p.clear().ends()
	keeper := p.keep()
	p.startSlurmd()
	keeper.waits("n is registered")
	return keeper
}
