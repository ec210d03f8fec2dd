package agent

import (
	"context"
	"errors"
	"os/exec"
	"path"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/slurmgate/slurmgate/internal/agent/launch"
	"github.com/slurmgate/slurmgate/internal/agent/process"
	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// lastWordsTimeout bounds what is told to Slurm as the container ends.
const lastWordsTimeout = 10 * time.Second

// usesSlurm is false for a worker that has opted out of both the drain and the record.
func (a *Agent) usesSlurm() bool { return a.Managed || a.DrainTimeout > 0 }

// Follow has the agent's commands use the configuration that the container's command names.
func (a *Agent) Follow(command process.Command) error {
	args, _ := slurm.Slurmd.Arguments(command.Args)
	// A shell has yet to replace the variables in its script.
	if options := slurm.Slurmd.Options(args); strings.Contains(options["-f"]+options["--conf-server"], "$") {
		args = []string{"-N", options["-N"]}
	}
	return a.follow(args, command.Env)
}

// Run is process 1 of the Slurm container. It prepares the record, runs the container's command, and keeps
// slurmd running. Once ctx ends it drains the worker, and stops the command. The result is the command's.
func (a *Agent) Run(ctx context.Context, command process.Command) error {
	pin, err := a.state.pin()
	if err != nil {
		return err
	}
	defer pin.Close()
	isSlurmd := command.Args[0] == api.RunSlurmdPath || path.Base(command.Args[0]) == slurm.Slurmd.Program
	command = a.startSized(command)
	a.favourGuard()
	err = a.log.Within(ctx, a.Timeout, func(ctx context.Context) error {
		// The record comes first: the jobs of the container's last run must not wait for cgroups.
		if err := a.prepare(ctx, isSlurmd); err != nil {
			return err
		}
		return a.awaitIsolation(ctx, command)
	})
	if err != nil {
		return err
	}
	if a.state.isStopping() {
		<-ctx.Done()
		return ctx.Err()
	}
	if isSlurmd && a.state.memory().Carried != "" {
		command.Args = launch.Drained(command.Args, string(lifecycle.PodReplaced))
	}
	a.slurmd.look()
	child, err := a.slurmd.start(command)
	if err != nil {
		return err
	}
	r := &run{supervisor: a.slurmd, command: child, hasJobs: a.hasJobs}

	// slurmd is supervised through the drain, which may take days.
	supervising, stopSupervising := context.WithCancel(context.WithoutCancel(ctx))
	defer stopSupervising()
	keeping, stopKeeping := context.WithCancel(ctx)
	var supervisor sync.WaitGroup
	supervisor.Go(func() {
		r.supervise(supervising)
		stopKeeping()
	})
	go a.followEdits(supervising)
	go a.guardMemory(supervising)
	go a.watchDevices(keeping)
	a.keep(keeping)
	answers := true
	if ctx.Err() != nil || a.slurmd.look().pid != 0 {
		answers = a.Drain(context.WithoutCancel(ctx)) == nil
	}
	stopSupervising()
	supervisor.Wait()
	return a.stop(context.WithoutCancel(ctx), r, answers)
}

// stop ends the command, and tells Slurm if that answers.
func (a *Agent) stop(ctx context.Context, r *run, answers bool) error {
	start := time.Now()
	r.signal(syscall.SIGTERM)
	r.awaitEnd(start.Add(min(exitTime, a.Grace)))
	if answers {
		a.MarkStopped(ctx)
	}
	r.awaitEnd(start.Add(a.Grace))
	r.signal(syscall.SIGKILL)
	<-r.command.Ended
	return r.command.Err
}

// MarkStopped tells Slurm that no job can run on the node any more.
func (a *Agent) MarkStopped(ctx context.Context) {
	if !a.Managed {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, lastWordsTimeout)
	defer cancel()
	if _, _, err := a.advance(ctx, situation{stopped: true}); err != nil && !errors.Is(err, exec.ErrNotFound) {
		a.log.Print("cannot tell Slurm that slurmd has stopped: ", err)
	}
}

// Attach is the agent of a container whose command is its image's entrypoint. It runs beside that, until ctx ends.
func (a *Agent) Attach(ctx context.Context) error {
	pin, err := a.state.pin()
	if err != nil {
		return err
	}
	defer pin.Close()
	a.attached = true
	go a.followEdits(ctx)
	go a.guardMemory(ctx)
	go a.watchDevices(ctx)
	if err := a.prepare(ctx, false); err != nil {
		return err
	}
	a.keep(ctx)
	return nil
}

// hasJobs is true also for a job that holds the node, and has no process here at the moment.
func (a *Agent) hasJobs() bool {
	if len(a.proc.Find(process.StepDaemon)) > 0 {
		return true
	}
	ctx, cancel := context.WithTimeout(context.Background(), lastWordsTimeout)
	defer cancel()
	var w *lifecycle.Worker
	err := a.state.locked(func() (err error) {
		w, err = a.observe(ctx, situation{})
		return err
	})
	return err == nil && w.Claim >= lifecycle.Registered && w.Record.Is(slurm.Allocated|slurm.Mixed)
}
