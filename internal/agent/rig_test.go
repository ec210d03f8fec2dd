package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slurmgate/slurmgate/internal/agent/launch"
	"github.com/slurmgate/slurmgate/internal/agent/process"
	"github.com/slurmgate/slurmgate/internal/devices"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/progress"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/slurmtest"
	"github.com/slurmgate/slurmgate/test/expect"
)

const idle = "IDLE+DYNAMIC_NORM"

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

func (g rig) owner() lifecycle.Owner { return lifecycle.OwnerIn(g.Node("n").Comment) }

func (g rig) run() { g.PutJob(slurmtest.Job{ID: "7", Nodes: []string{"n"}}) }

// declare makes n a static node.
func (g rig) declare() { g.Put("n", slurm.Node{State: slurm.Idle}) }

// pod is a worker Pod, with fake processes in a fake /proc.
type pod struct {
	rig
	lifecycle.Pod
	options Options
	// args are those of its slurmd. With script set, its command is a shell that starts slurmd, and ends with it.
	args   string
	script bool
	// slurmd is what its slurmd registers. A silent one does not.
	slurmd slurmtest.Slurmd
	silent bool
	proc   process.Table
	output expect.Buffer
	// root has its devices.
	root string
	// launchDir is that of run-slurmd, and hangups counts the SIGHUPs to slurmd.
	launchDir string
	hangups   atomic.Int64

	mu sync.Mutex
	// children are by the id of their slurmd, and commands are all that was started.
	children map[int]*process.Child
	commands []string
	// frozen makes Slurm unreachable for this Pod alone, as for one that has died.
	frozen atomic.Bool
}

var pods atomic.Int64

// newPod returns the next Pod a/worker-0, on the machine m1.
func (g rig) newPod() *pod {
	time.Sleep(time.Second)
	n := pods.Add(1)
	address := fmt.Sprint("10.0.", n/256, ".", n%256)
	return &pod{
		rig: g, Pod: lifecycle.Pod{Namespace: "a", Name: "worker-0", UID: fmt.Sprint("uid-", n), Machine: "m1", Address: address, Created: time.Now()},
		options: Options{StateDir: g.t.TempDir(), DrainTimeout: 24 * time.Hour, Managed: true, Grace: 30 * time.Second},
		args:    "-D -Z", slurmd: slurmtest.Slurmd{Address: address}, proc: process.Table(g.t.TempDir()), children: map[int]*process.Child{},
	}
}

// agent returns one for another process of the Pod.
func (p *pod) agent() *Agent {
	logger := log.New(&p.output, "", 0)
	a := &Agent{
		Options: p.options, log: &progress.Log{Logger: logger}, state: StateDir(p.options.StateDir), proc: p.proc, pod: p.Pod, name: "n", root: devices.Root(p.root),
		slurmd: newSupervisor(p.proc, logger, p.Created), links: launch.LinksIn(p.launchDir), hasScontrol: func() bool { return true },
		slurm: func(ctx context.Context, program string, args ...string) (string, error) {
			if p.frozen.Load() {
				return "", errors.New("scontrol says: Unable to contact slurm controller")
			}
			return p.Run(ctx, program, args...)
		},
	}
	a.slurmd.start, a.slurmd.kill = p.startProcess, func(pid int, signal syscall.Signal) error {
		if signal == syscall.SIGHUP {
			p.hangups.Add(1)
		} else {
			p.endSlurmd(pid, nil)
		}
		return nil
	}
	return a
}

func (p *pod) writeProc(name, content string) {
	expect.WriteFile(p.t, filepath.Join(string(p.proc), name), content)
}

// A process comes and goes in one step, because the agent may be looking.
func (p *pod) addProcess(pid, parent int, args ...string) {
	dir := fmt.Sprint("new-", pid)
	p.writeProc(dir+"/cmdline", strings.Join(args, "\x00")+"\x00")
	p.writeProc(dir+"/status", fmt.Sprint("State:\tS\nSigCgt:\t4003\nPPid:\t", parent, "\n"))
	expect.NoError(p.t, os.Symlink("/usr/sbin/"+args[0], filepath.Join(string(p.proc), dir, "exe")))
	p.writeProc(dir+"/comm", strings.TrimSuffix(args[0], ":")+"\n")
	p.removeProcess(pid)
	expect.NoError(p.t, os.Rename(filepath.Join(string(p.proc), dir), filepath.Join(string(p.proc), strconv.Itoa(pid))))
}

func (p *pod) removeProcess(pid int) {
	gone := filepath.Join(string(p.proc), fmt.Sprint("gone-", pid))
	if err := os.Rename(filepath.Join(string(p.proc), strconv.Itoa(pid)), gone); !errors.Is(err, os.ErrNotExist) {
		expect.NoError(p.t, errors.Join(err, os.RemoveAll(gone)))
	}
}

// The processes of the job 7.
const stepPID, taskPID = 9, 10

func (p *pod) startJob() {
	p.run()
	p.addProcess(stepPID, 1, "slurmstepd:", "[7.batch]")
	p.addProcess(taskPID, stepPID, "sleep")
}

func (p *pod) endJob() {
	p.EndJob("7")
	p.removeProcess(taskPID)
	p.removeProcess(stepPID)
}

func (p *pod) startProcess(c process.Command) (*process.Child, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.commands = append(p.commands, strings.Join(c.Args, " "))
	pid := 100 * len(p.commands)
	child := &process.Child{PID: pid, Ended: make(chan struct{})}
	if c.Args[0] == "sh" {
		pid, c.Args = pid+1, strings.Fields("slurmd "+p.args)
	}
	p.children[pid] = child
	p.addProcess(pid, 1, c.Args...)
	p.writeProc("net/tcp", "   0: 00000000:1AA2 00000000:0000 0A 00000000:00000000 00:00000000 00000000     0        0 1 1\n")
	slurmd := p.slurmd
	if slurmd.Started = time.Now(); strings.Contains(slurm.Slurmd.Options(c.Args)["--conf"], "State=DRAIN") {
		slurmd.Drained = string(lifecycle.PodReplaced)
	}
	if !p.silent {
		time.AfterFunc(20*time.Millisecond, func() { p.Register("n", slurmd) })
	}
	return child, nil
}

// endSlurmd ends the slurmd of an id, or for zero any, and with it the command that it belongs to.
func (p *pod) endSlurmd(pid int, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for id, child := range p.children {
		if pid == 0 || pid == id {
			p.removeProcess(id)
			p.writeProc("net/tcp", "")
			delete(p.children, id)
			child.Err = err
			close(child.Ended)
		}
	}
}

func (p *pod) started() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return strings.Join(slices.Clone(p.commands), "; ")
}

// command is a process of the Pod that runs in the background.
type command struct {
	*pod
	stop context.CancelFunc
	done chan error
}

func (p *pod) begin(run func(context.Context) error) command {
	ctx, stop := context.WithCancel(p.t.Context())
	c := command{p, stop, make(chan error, 1)}
	go func() { c.done <- run(ctx) }()
	p.t.Cleanup(func() {
		p.frozen.Store(true)
		p.removeProcess(taskPID)
		time.Sleep(2 * resultPatience)
	})
	time.Sleep(10 * time.Second)
	return c
}

// start starts the Slurm container.
func (p *pod) start() command {
	expect.NoError(p.t, StateDir(p.options.StateDir).Reset())
	args := strings.Fields(cmp.Or(map[bool]string{true: "sh entrypoint"}[p.script], "slurmd "+p.args))
	return p.begin(func(ctx context.Context) error { return p.agent().Run(ctx, process.Command{Args: args}) })
}

// worker returns the container of a new Pod that is ready.
func (g rig) worker() command { return g.newPod().start().ready() }

func (p *pod) probe() error { return StateDir(p.options.StateDir).Check(p.t.Context()) }

func (c command) ready() command {
	c.t.Helper()
	if err := c.probe(); err != nil {
		c.t.Fatalf("the probe says %v, after:\n%s", err, &c.output)
	}
	return c
}

// drain starts the preStop hook.
func (p *pod) drain() command { return p.begin(p.agent().Drain) }

// waits checks that the command is still running a while later, and has said why.
func (c command) waits(why string) {
	c.t.Helper()
	time.Sleep(20 * time.Second)
	if len(c.done) > 0 {
		c.t.Fatalf("it has ended, with the error %v, after:\n%s", <-c.done, &c.output)
	}
	expect.Contains(c.t, c.output.String(), why)
}

func (c command) result() error {
	c.t.Helper()
	time.Sleep(20 * time.Second)
	if len(c.done) == 0 {
		c.t.Fatalf("it has not ended, after:\n%s", &c.output)
	}
	return <-c.done
}

func (c command) ends() {
	c.t.Helper()
	expect.NoError(c.t, c.result())
}

// terminate is SIGTERM.
func (c command) terminate() {
	c.t.Helper()
	c.stop()
	c.ends()
}

// die ends the container with no last words.
func (c command) die() {
	c.frozen.Store(true)
	c.stop()
	time.Sleep(time.Minute)
}
