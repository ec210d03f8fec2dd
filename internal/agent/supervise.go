package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/slurmgate/slurmgate/internal/agent/process"
	"github.com/slurmgate/slurmgate/internal/progress"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

const (
	// watchInterval is how often a slurmd that a script has started is looked at.
	watchInterval = time.Second
	// A slurmd that ends within shortLife is started again only after a pause, which doubles up to shortLife.
	shortLife = 10 * time.Second
)

// run is one container's command, and the slurmds that the agent has started after it.
type run struct {
	*supervisor
	// command ends the container when it ends. That is slurmd itself, once the first command has ended with its slurmd.
	command *process.Child
	// wasSlurmd is set once the command has turned out to be slurmd, and not its parent.
	wasSlurmd bool
	hasJobs   func() bool
	restarts  int
	pause     time.Duration
}

// supervise returns when ctx ends, or when the container should end. It starts slurmd again
// when that ends, unless no job would be lost and slurmd has ended cleanly or never served.
func (r *run) supervise(ctx context.Context) {
	r.setSupervising(true)
	defer r.setSupervising(false)
	for begun := time.Now(); ; {
		// In the other order, a script that has just ended with its slurmd would seem to have left it behind.
		ended := hasEnded(r.command)
		slurmd := r.look()
		switch {
		case ctx.Err() != nil:
			return
		case slurmd.pid != 0 && slurmd.pid != r.command.PID && ended:
			return // The script is done, and has left slurmd behind.
		case slurmd.pid != 0:
			r.wasSlurmd = slurmd.pid == r.command.PID
			r.await(ctx, watchInterval)
		case slurmd.since.IsZero() && ended:
			return
		case slurmd.since.IsZero():
			r.await(ctx, min(max(fastInterval/5, time.Since(begun)/10), watchInterval))
		case !r.restart(ctx, slurmd):
			return
		}
	}
}

func hasEnded(child *process.Child) bool {
	select {
	case <-child.Ended:
		return true
	default:
		return false
	}
}

// await returns after a time, or as soon as the command or ctx ends.
func (r *run) await(ctx context.Context, limit time.Duration) {
	select {
	case <-ctx.Done():
	case <-r.command.Ended:
	case <-time.After(limit):
	}
}

// restart reports whether the container goes on.
//
// It starts slurmd as the last one was started, and not the container's command again: a script's earlier steps may not bear repeating.
func (r *run) restart(ctx context.Context, last slurmdProcess) bool {
	// A script either ends with its slurmd, or may start the next one itself.
	if r.await(ctx, exitTime); r.look().pid != 0 || ctx.Err() != nil {
		r.takeWanted()
		return true
	}
	ended, args := hasEnded(r.command), r.takeWanted()
	switch crashed := ended && r.command.Err != nil && last.served && r.wasSlurmd; {
	case last.Path == "":
		return !ended
	case args != nil:
	case ended && !crashed && !r.hasJobs():
		return false
	default:
		if r.pause = min(max(2*r.pause, time.Second), shortLife); time.Since(last.since) > shortLife || last.served && r.restarts == 0 {
			r.pause = 0
		}
		r.restarts++
		r.log.Printf("slurmd has ended (%v); starting it again, and its jobs go on", r.outcome())
		progress.Pause(ctx, r.pause)
		args = last.Args
	}
	if _, inForeground := slurm.Slurmd.Options(args)["-D"]; !inForeground {
		args = append(slices.Clip(args), "-D")
	}
	last.Args = args
	started := time.Now()
	child, err := r.start(last.Command)
	if err != nil {
		r.log.Print("cannot start slurmd: ", err)
		return !ended
	}
	r.adopt(last.Command, child.PID, started)
	if ended {
		r.command, r.wasSlurmd = child, true
	}
	return true
}

// outcome says how the command has ended, if it has.
func (r *run) outcome() error {
	if !hasEnded(r.command) {
		return errors.New("its script goes on")
	}
	return cmp.Or(r.command.Err, errors.New("exit status 0"))
}

// signal goes to slurmd too, because a shell does not pass it on.
func (r *run) signal(signal syscall.Signal) {
	if pid := r.look().pid; pid != 0 && pid != r.command.PID {
		_ = r.kill(pid, signal) // It may have ended just now.
	}
	if !hasEnded(r.command) {
		_ = r.kill(r.command.PID, signal)
	}
}

// awaitEnd returns when the command and slurmd have ended, or at a deadline.
func (r *run) awaitEnd(deadline time.Time) {
	for time.Now().Before(deadline) && (!hasEnded(r.command) || r.look().pid != 0) {
		time.Sleep(fastInterval / 5)
	}
}
