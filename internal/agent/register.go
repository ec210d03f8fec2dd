package agent

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/progress"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
)

// checkTimeout is how long one start-up probe waits. The kubelet then shows its reason in an Event, and runs the next.
const checkTimeout = 5 * time.Second

// Check is the command check-node, the Slurm container's start-up probe. It fails until slurmd has registered validly.
func (a *Agent) Check(ctx context.Context) error {
	return a.log.Within(ctx, checkTimeout, func(ctx context.Context) error {
		return a.waitForRegistration(ctx, a.followSlurmd)
	})
}

// registrationPace hurries while there is a hold to put back.
func (a *Agent) registrationPace(ctx context.Context, last failure) {
	interval := askInterval
	if a.state.savedHold() != (hold{}) {
		interval = fastInterval
	}
	progress.Pause(ctx, last.slowed(interval))
}

// waitForRegistration calls prepare before each look at the record.
func (a *Agent) waitForRegistration(ctx context.Context, prepare func() error) error {
	return a.repeat(ctx, api.Registration, a.registrationPace, func() error {
		if err := prepare(); err != nil {
			return err
		}
		return a.state.locked(func() error {
			record, err := a.show(ctx)
			if err == nil {
				err = a.claim(ctx, record)
			}
			switch {
			case errors.Is(err, scontrol.ErrNoRecord):
				return waiting(api.Missing, "%v", err)
			case err != nil:
				return err
			case record.Cause().IsOfPod() && a.hookHasDrained(record):
				// Once the probe has passed, nobody would lift that drain.
				return waiting(api.Missing, "the record of %s is from the slurmd that was drained", a.Name)
			case record.Is(slurm.InvalidReg):
				return waiting(api.Invalid, "Slurm calls %s invalid: %s", a.Name, record.Reason)
			}
			a.log.Printf("%s is registered at %s", a.Name, record.Address)
			return nil
		})
	})
}

// slurmdListens reports whether a slurmd runs in this Pod.
func (a *Agent) slurmdListens(record slurm.Node) bool {
	return a.proc.listensOn(cmp.Or(record.Port, a.settings.SlurmdPort))
}

// claim makes the record this Pod's, once this Pod's slurmd has registered. It
// puts back a hold, and lifts what was only true of an earlier slurmd.
func (a *Agent) claim(ctx context.Context, record slurm.Node) error {
	if err := a.mayTake(record); err != nil {
		return err
	}
	if !a.slurmdListens(record) || record.SlurmdStarted.Before(a.started) || record.Is(slurm.Unpowered) {
		return waiting(api.Missing, "the record of %s is not from this Pod's slurmd", a.Name)
	}
	previous, _ := a.previous()
	_, claimed := a.state.read(claimFile)
	succeeds := !claimed && previous.UID != "" && previous.UID != a.pod.UID
	held := cmp.Or(a.state.savedHold(), a.holdOf(record))
	// The drain may be this slurmd's own, if the Pod is deleted as soon as it has started.
	ended := record.Cause().IsOfPod() && !a.hookHasDrained(record)

	err := a.restoreHold(ctx)
	// Slurm 22.05 keeps a dynamic node's first address.
	if err == nil && succeeds && record.Is(slurm.Dynamic) && strings.HasPrefix(record.Version, "22.") && record.Owner() == previous && record.Address != a.podIP {
		record.Address = a.podIP
		err = a.slurm.SetAddress(ctx, a.Name, a.podIP)
	}
	if err == nil && held == (hold{}) && !record.Is(slurm.InvalidReg) && (ended || succeeds && record.Is(slurm.Unavailable) && record.Cause() == "") {
		a.log.Printf("resuming %s, which was: %s", a.Name, record.Reason)
		err = a.slurm.Resume(ctx, a.Name)
	}
	if err == nil && a.pod.UID != "" && (!claimed || record.Owner().UID != a.pod.UID) {
		owner := a.pod
		if held != (hold{}) {
			owner = owner.Inheriting(previous)
		}
		err = a.slurm.SetComment(ctx, a.Name, record.CommentWith(owner))
	}
	if err != nil {
		return err
	}
	return a.state.write(claimFile, record.Address)
}
