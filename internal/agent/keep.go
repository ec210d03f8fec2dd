package agent

import (
	"context"
	"errors"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/progress"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
)

// slurmdExitTime is how long slurmd may outlive its sidecar's SIGTERM. That happens only at the end of the grace period, when all get it at once.
const slurmdExitTime = 3 * time.Second

// Keep is the command keep-node, which runs beside slurmd. It marks the node down once ctx ends, if slurmd has stopped.
func (a *Agent) Keep(ctx context.Context) error {
	if err := a.waitForRegistration(ctx, func() error { return nil }); err != nil && ctx.Err() == nil {
		return err
	}
	<-ctx.Done()
	// The kubelet kills this container when the Pod's grace period is over.
	return a.log.Within(context.WithoutCancel(ctx), lastWordsTimeout, func(ctx context.Context) error {
		return a.repeat(ctx, api.Controller, usualPace, func() error {
			return a.state.locked(func() error { return a.markDownOnExit(ctx) })
		})
	})
}

// markDownOnExit marks the node down if it is this Pod's.
func (a *Agent) markDownOnExit(ctx context.Context) error {
	record, err := a.show(ctx)
	missing := errors.Is(err, scontrol.ErrNoRecord)
	if err != nil && !missing {
		return err
	}
	for start := time.Now(); a.slurmdListens(record); progress.Pause(ctx, fastInterval) {
		if time.Since(start) <= slurmdExitTime {
			continue
		}
		if a.ownsSlurmd {
			break // It hangs, and is about to be killed.
		}
		a.log.Printf("slurmd still runs, so the Pod is not ending, and %s is left as it is", a.Name)
		return nil
	}
	switch held := a.state.savedHold(); {
	case held != (hold{}) && (missing || record.Owner().UID == ""):
		return a.passOnHold(ctx, held, missing)
	case missing, !isDeletable(record):
		return nil
	case !a.owns(record):
		a.log.Printf("the record of %s is not this Pod's, and is left as it is", a.Name)
		return nil
	}
	if err := a.takeDown(ctx, record, slurm.PodStopped); err != nil {
		return err
	}
	a.log.Printf("%s is down", a.Name)
	return nil
}

// passOnHold is for a Pod that ends before its record has got the hold. A record with nothing else carries it to the next Pod.
func (a *Agent) passOnHold(ctx context.Context, held hold, create bool) error {
	if create {
		if err := a.slurm.Create(ctx, a.Name); err != nil {
			return err
		}
	}
	if comment, _ := a.state.read(previousFile); comment != "" {
		if err := a.slurm.SetComment(ctx, a.Name, comment); err != nil {
			return err
		}
	}
	if err := a.restoreHold(ctx); err != nil {
		return err
	}
	return a.slurm.Set(ctx, a.Name, slurm.Down, held.reason)
}
