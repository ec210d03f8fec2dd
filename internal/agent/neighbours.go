package agent

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/slurmgate/slurmgate/internal/agent/process"
	"github.com/slurmgate/slurmgate/internal/progress"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// A worker's grace period is as long as its drain may take, and Kubernetes has one for the whole Pod. So every
// container must wait for the drain, and must then end within the Pod's own grace period without the kubelet's help.

// hookDelay is how much later than another container's the Slurm container's preStop hook may begin.
const hookDelay = 10 * time.Second

// Outlive is the preStop hook of the Pod's other containers, such as munged or sssd. It returns when the Slurm container has ended.
// The kubelet also runs the hook to restart only that container, and then no drain begins.
func (d StateDir) Outlive(ctx context.Context) {
	for start := time.Now(); ctx.Err() == nil && d.isPinned() && (d.isStopping() || time.Since(start) < hookDelay); {
		progress.Pause(ctx, stepInterval)
	}
}

// StopSlurmd sends slurmd the SIGTERM that process 1 will not pass on, if that is a shell without a trap.
func StopSlurmd(proc process.Table) error {
	if proc.Catches(1, syscall.SIGTERM) {
		return nil
	}
	return signalAll(proc, slurm.Slurmd.Program, syscall.SIGTERM)
}

// KillAfter ends this container's processes after a time. That ends a process 1 which waits for them.
func KillAfter(proc process.Table, grace time.Duration) error {
	time.Sleep(grace)
	return signalAll(proc, "", syscall.SIGKILL)
}

func signalAll(proc process.Table, program string, signal syscall.Signal) (err error) {
	for _, pid := range proc.Find(program) {
		if pid != os.Getpid() {
			err = errors.Join(err, syscall.Kill(pid, signal))
		}
	}
	return err
}
