package agent

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/progress"
)

// How often the controller is asked. Each question is a process and an RPC, so
// a wait that lasts slows down.
const (
	// fastInterval is for while a node that should be drained may take jobs.
	fastInterval = 50 * time.Millisecond
	askInterval  = 500 * time.Millisecond
	slowAfter    = time.Minute
	slowdown     = 10
)

// waitError is an error with a reason code.
type waitError struct {
	cause   api.Cause
	message string
}

func (e waitError) Error() string { return e.message }

func waiting(cause api.Cause, format string, args ...any) error {
	return waitError{cause, fmt.Sprintf(format, args...)}
}

// failure is a try that must be repeated.
type failure struct {
	cause api.Cause
	// took is the time of this try, and waited that since the first.
	took, waited time.Duration
}

// slowed returns the pause before the next try. It is longer than interval if the wait has lasted, or needs a person.
func (f failure) slowed(interval time.Duration) time.Duration {
	switch {
	case f.cause == api.Invalid, f.cause == api.NameTaken:
		return slowdown * askInterval
	case f.waited > slowAfter:
		return slowdown * interval
	}
	return interval
}

// pace returns when it is time for the next try.
type pace func(context.Context, failure)

func usualPace(ctx context.Context, last failure) { progress.Pause(ctx, last.slowed(askInterval)) }

// repeat calls try until it returns nil, and logs why it does not.
func (a *Agent) repeat(ctx context.Context, subject api.Subject, pause pace, try func() error) error {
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
		pause(ctx, failure{cause: reason.Cause, took: time.Since(asked), waited: time.Since(start)})
	}
}
