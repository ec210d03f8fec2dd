// Package agent is what runs in a Slurm Pod besides the gate. It keeps a
// worker's record in Slurm true, and drains the worker before its Pod ends.
//
// Its commands run in several containers of a Pod, and share a directory.
package agent

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/progress"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
)

// How often the controller is asked. Each question is a process and an RPC, so
// a wait that lasts slows down.
const (
	// fastInterval is for while a node that should be drained may take jobs.
	fastInterval = 50 * time.Millisecond
	askInterval  = 500 * time.Millisecond
	slowAfter    = time.Minute
	slowdown     = 10
	// lastWordsTimeout bounds what is told to Slurm as the Pod ends.
	lastWordsTimeout = 10 * time.Second
)

// Options are the flags of the agent's commands.
type Options struct {
	Name, StateDir string
	// Timeout limits Clear and Drain. Zero is no limit.
	Timeout time.Duration
}

// Agent manages the record of one node.
type Agent struct {
	Options
	log   *progress.Log
	slurm scontrol.Cluster
	// pod is zero in a Pod that release d63aed7 injected.
	pod   slurm.Owner
	podIP string
	// started is a time after the Pod's start and before its slurmd's, by their clock.
	started time.Time
	state   stateDir
	proc    procFS
	// ownsSlurmd is set if slurmd is this process's child, so that neither outlives the other.
	ownsSlurmd bool
	// settings are zero until the controller has answered.
	settings scontrol.Settings
}

// New returns the agent of this Pod.
func New(o Options, logger *log.Logger) (*Agent, error) {
	// The gate copies this program each time the Pod starts.
	program, err := os.Stat("/proc/self/exe")
	if err != nil {
		return nil, err
	}
	// Anybody may write to an emptyDir, and the Slurm container's is within reach of jobs. Only root has jobs of other users, and may change that.
	_ = os.Chmod(o.StateDir, 0o755) //nolint:gosec // It is a directory.
	return &Agent{
		Options: o, log: &progress.Log{Logger: logger}, slurm: scontrol.Local,
		pod: slurm.Owner{
			Namespace: os.Getenv(api.NamespaceVariable), Pod: os.Getenv(api.PodVariable), UID: os.Getenv(api.UIDVariable), Machine: os.Getenv(api.MachineVariable),
		},
		podIP: os.Getenv(api.IPVariable), started: program.ModTime().Truncate(time.Second), state: stateDir(o.StateDir), proc: "/proc",
	}, nil
}

// show returns the node's record. It also reads the controller's settings, once.
func (a *Agent) show(ctx context.Context) (record slurm.Node, err error) {
	if a.settings.SlurmdPort == 0 {
		if a.settings, err = a.slurm.Settings(ctx); err != nil {
			return record, err
		}
	}
	return a.slurm.Node(ctx, a.Name)
}

// waitError is an error with a reason code.
type waitError struct {
	cause   api.Cause
	message string
}

func (e waitError) Error() string { return e.message }

func waiting(cause api.Cause, format string, args ...any) error {
	return waitError{cause, fmt.Sprintf(format, args...)}
}

// repeat calls try until it returns nil, and logs why it does not.
func (a *Agent) repeat(ctx context.Context, subject api.Subject, try func() error) error {
	jobs := jobWatch{proc: a.proc}
	for start := time.Now(); ; {
		asked := time.Now()
		err := try()
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, exec.ErrNotFound):
			return fmt.Errorf("slurm.manage-node and slurm.drain-timeout need scontrol and squeue in the Slurm container's image: %w", err)
		case err == nil:
			return nil
		}
		reason := api.Reason{Cause: api.Pending, Message: err.Error()}
		if coded, ok := errors.AsType[waitError](err); ok {
			reason.Cause = coded.cause
		}
		a.log.Waiting(subject, reason)
		interval := askInterval
		if subject == api.Registration && a.state.savedHold() != (hold{}) {
			interval = fastInterval
		}
		switch {
		case subject == api.Jobs && reason.Cause == api.Pending:
			jobs.pause(ctx, time.Since(asked))
		case reason.Cause == api.Invalid, reason.Cause == api.NameTaken:
			progress.Pause(ctx, slowdown*askInterval)
		case time.Since(start) > slowAfter:
			progress.Pause(ctx, slowdown*interval)
		default:
			progress.Pause(ctx, interval)
		}
	}
}
