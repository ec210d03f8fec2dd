package guard

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/slurmgate/slurmgate/internal/agent/process"
)

const (
	// tellTimeout is for a job's output on a file system that hangs.
	tellTimeout = time.Second
	// holdTime is the longest that a job's step daemons are stopped, and cancelTimeout that Slurm is tried.
	holdTime, cancelTimeout = 15 * time.Second, 10 * time.Minute
)

// end frees a holder's memory at once, and then tells Slurm.
func (g *Guard) end(ctx context.Context, h *holder, p pressure) {
	// Stopped, the step daemons cannot report the job's end before its record says why.
	signalAll(h.daemons, syscall.SIGSTOP)
	signalAll(h.processes, syscall.SIGSTOP)
	// The jobs have gone on since p was measured.
	p.room = min(p.room, g.measure().room)
	reason := h.reason(p)
	g.tell(h, reason)
	signalAll(h.processes, syscall.SIGKILL)
	g.removeFiles(h, p)
	g.Log.Print(reason)
	if h.job == nil {
		return
	}
	// What the job has started since the census.
	holders, _ := g.sortProcesses()
	if i := slices.IndexFunc(holders, func(other *holder) bool { return other.job == h.job }); i >= 0 {
		signalAll(holders[i].processes, syscall.SIGKILL)
	}
	g.ending.Go(func() {
		release := func() { signalAll(h.daemons, syscall.SIGCONT) }
		defer release()
		defer time.AfterFunc(holdTime, release).Stop()
		g.cancel(ctx, h.job.id, reason)
	})
}

func (h *holder) reason(p pressure) string {
	const mebibyte = 1 << 20
	full := "the worker"
	if p.ofMachine {
		full = "the machine"
	}
	start, used := fmt.Sprintf("slurmgate: out of memory: %s has only %d of %d MiB left", full, max(0, p.room)/mebibyte, p.ceiling/mebibyte), h.least()/mebibyte
	switch {
	case h.job != nil && h.allowed > 0:
		return fmt.Sprintf("%s; ending job %s, which asked for %d MiB there and uses at least %d", start, h.job.id, h.allowed/mebibyte, used)
	case h.job != nil:
		return fmt.Sprintf("%s; ending job %s, which uses at least %d MiB there", start, h.job.id, used)
	case len(h.processes) > 0:
		return fmt.Sprintf("%s; ending the process %q of user %d, which belongs to no job and uses %d MiB", start, h.processes[0].Name, h.user.UID, used)
	}
	return fmt.Sprintf("%s; removing files that ended jobs of user %d have left in memory, %d MiB in all", start, h.user.UID, used)
}

// tell writes to the output of the job's batch script, or else of its first task.
func (g *Guard) tell(h *holder, reason string) {
	readers := slices.DeleteFunc(slices.Concat(h.tasks, h.processes), func(p process.Process) bool { return p.User.UID != h.user.UID })
	if len(readers) == 0 {
		return
	}
	told := make(chan struct{})
	go func() {
		defer close(told)
		h.user.Do(func() { _ = g.Proc.Tell(readers[0].PID, reason) }) // The job's record has the reason too.
	}()
	select {
	case <-told:
	case <-time.After(tellTimeout):
	}
}

// removeFiles leaves the smallest ones. They may be another job's of the same user, and together they hold little.
func (g *Guard) removeFiles(h *holder, p pressure) {
	slices.SortFunc(h.files, func(a, b file) int { return cmp.Compare(a.size, b.size) })
	var kept int64
	h.user.Do(func() {
		for _, f := range h.files {
			if kept += f.size; kept > p.margin/4 && f.owner.UID == h.user.UID {
				_ = os.Remove(f.path) // If it stays, the next census finds it as left over.
			}
		}
	})
}

// cancel also ends the job on its other nodes, and an allocation that has outlived its step.
func (g *Guard) cancel(ctx context.Context, id, reason string) {
	ctx, stop := context.WithTimeout(ctx, cancelTimeout)
	defer stop()
	for pause := time.Second; ; pause *= 2 {
		err := g.Slurm.Cancel(ctx, id, reason)
		if err == nil {
			return
		}
		select {
		case <-ctx.Done():
			g.Log.Printf("cannot tell Slurm why job %s has ended: %v", id, err)
			return
		case <-time.After(pause):
		}
	}
}
