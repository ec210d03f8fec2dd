package agent

import (
	"context"
	"errors"
	"os/exec"
	"strings"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/progress"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// A drain outlasts a slurmctld that does not answer. But that one may never come back, as when the namespace is deleted.
const (
	// answerTimeout is above the 10 s for which scontrol tries to reach slurmctld.
	answerTimeout = 15 * time.Second
	// idlePatience is how long a worker without a job waits for an answer.
	idlePatience = 30 * time.Second
	// resultPatience is how long a worker waits if none of its jobs has a process left, but one holds the node, or Slurm has yet to learn how one has ended.
	resultPatience = time.Hour
)

var errGaveUp = errors.New("the drain has ended without Slurm's word that the node has no job")

// drain is one run of Drain.
type drain struct {
	*Agent
	deadline time.Time
	// quietSince is when Slurm last answered, or a job last had a process.
	quietSince time.Time
	// wasBusy is Slurm's last word.
	wasBusy bool
}

// Drain keeps new jobs off the node, and returns once its jobs and their epilogs have ended, or the time is up.
// It is the Slurm container's preStop hook. The agent calls it too, in case the hook was killed.
func (a *Agent) Drain(ctx context.Context) error {
	began, err := a.state.beginStop()
	if err != nil {
		a.log.Print(err) // The drain matters more than the note of it.
	}
	if outcome, _ := a.state.read(stoppingFile); outcome == gaveUp {
		return errGaveUp
	} else if a.DrainTimeout == 0 {
		return nil
	}
	if pin, err := a.state.pin(); err == nil {
		defer pin.Close()
	}
	d := drain{Agent: a, deadline: began.Add(a.DrainTimeout), quietSince: time.Now(), wasBusy: a.state.has(allocatedFile)}
	watch := jobWatch{proc: a.proc}
	limited, cancel := context.WithDeadline(ctx, d.deadline)
	defer cancel()
	for start := time.Now(); ctx.Err() == nil; {
		asked := time.Now()
		reason, err := d.check(ctx)
		switch {
		case errors.Is(err, errGaveUp):
			return errors.Join(err, a.state.write(stoppingFile, gaveUp))
		case reason == api.Reason{}:
			return nil
		}
		if a.log.Waiting(api.Jobs, reason); reason.Cause == api.Pending {
			watch.wait(limited, time.Since(asked))
		} else {
			progress.Pause(limited, backOff(start))
		}
	}
	return ctx.Err()
}

// check returns why the Pod must stay. It drains the node again if need be: an admin may have resumed it, or a killed slurmctld forgotten.
func (d *drain) check(ctx context.Context) (api.Reason, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	overdue := !time.Now().Before(d.deadline)
	if overdue {
		d.log.Printf("slurm.drain-timeout of %v is over; setting %s down, which requeues or ends its jobs", d.DrainTimeout, d.name)
	}
	w, wait, err := d.advance(ctx, situation{terminating: true, overdue: overdue})
	var suspended []slurm.Job
	if err == nil && wait == "" && !overdue && w.Claim >= lifecycle.Registered {
		suspended, err = d.slurm.SuspendedOn(ctx, d.name, d.settings.Version)
	}
	steps := stepsIn(d.proc)
	if err != nil {
		return d.withoutSlurm(err, steps, overdue)
	}
	d.quietSince, d.wasBusy = time.Now(), w.IsBusy() || len(suspended) > 0
	switch {
	case overdue:
	case len(suspended) > 0:
		return api.Reason{Cause: api.Pending, Message: "job " + strings.Join(slurm.JobIDs(suspended), ", ") + ", which is suspended"}, nil
	case wait != "" && len(steps.jobs) > 0:
		return api.Reason{Cause: api.Pending, Message: steps.String()}, nil
	case wait == lifecycle.ForJobs:
		return api.Reason{Cause: api.Pending, Message: d.name + " is " + w.Record.State.String()}, nil
	case wait != "":
		return api.Reason{Cause: api.Missing, Message: "slurmd is about to register, and may get a job"}, nil
	case w.Claim >= lifecycle.Registered && w.Record.Is(slurm.Unavailable):
		d.log.Printf("%s is drained", d.name)
	default:
		d.log.Printf("no job can run on %s, so there is nothing to drain", d.name)
	}
	return api.Reason{}, nil
}

// withoutSlurm decides by the container alone. A job that has a process is always waited for.
func (d *drain) withoutSlurm(err error, steps steps, overdue bool) (api.Reason, error) {
	patience := idlePatience
	switch missing := errors.Is(err, exec.ErrNotFound); {
	case steps.working:
		d.quietSince = time.Now()
	case len(steps.jobs) > 0, d.wasBusy:
		patience = resultPatience
	case missing, !d.state.memory().Looked:
		// Slurm has never answered in this Pod, or cannot be asked.
		patience = 0
	}
	if !overdue && time.Since(d.quietSince) < patience {
		return api.Reason{Cause: api.Unreachable, Message: err.Error()}, nil
	}
	d.log.Printf("giving up the drain, since Slurm does not answer: %v", err)
	return api.Reason{}, errGaveUp
}
