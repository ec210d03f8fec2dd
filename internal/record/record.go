// Package record carries out the lifecycle's actions on Slurm, for the agent and the worker controller alike.
package record

import (
	"context"
	"fmt"
	"strings"

	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
)

// Writer changes records.
type Writer struct {
	Slurm scontrol.Cluster
	// Version is that of slurmctld.
	Version string
	Actor   lifecycle.Actor
	// Carry stores the Comment for the next record, before Detach deletes the present one.
	Carry func(comment string) error
}

// Do carries out an action that needs nothing but the worker.
func (r Writer) Do(ctx context.Context, action lifecycle.Action, w *lifecycle.Worker) error {
	owner := w.Owner
	switch action {
	case lifecycle.SetDrain:
		return r.Slurm.Set(ctx, w.Name, slurm.Drain, w.Reason(r.Actor))
	case lifecycle.SetDown:
		return r.Slurm.Set(ctx, w.Name, slurm.Down, w.Reason(r.Actor))
	case lifecycle.Resume:
		return r.Slurm.Resume(ctx, w.Name)
	case lifecycle.SetIdle, lifecycle.KeepAvailable:
		return r.Slurm.SetIdle(ctx, w.Name)
	case lifecycle.PowerUp:
		return r.Slurm.PowerUp(ctx, w.Name)
	case lifecycle.PowerDown:
		return r.Slurm.PowerDown(ctx, w.Name)
	case lifecycle.RestoreHold:
		return r.restoreHold(ctx, w)
	case lifecycle.Reserve:
		name, start := w.Reservation()
		return r.Slurm.ReserveForMaintenance(ctx, name, w.Name, start)
	case lifecycle.Unreserve:
		return r.leaveReservations(ctx, w.StaleReservations(), w.Name)
	case lifecycle.EndReboot:
		return r.endReboot(ctx, w)
	case lifecycle.Requeue:
		return r.requeue(ctx, w)
	case lifecycle.WriteOwner, lifecycle.TakeOver:
		return r.claim(ctx, action, w)
	case lifecycle.Detach:
		return r.detach(ctx, w)
	case lifecycle.Attach:
		return r.Attach(ctx, w)
	case lifecycle.Adopt:
		owner = lifecycle.Owner{Namespace: w.Pod.Namespace, Pod: w.Pod.Name, UID: w.Pod.UID, Shape: "unknown", Replacing: lifecycle.NewRecord}
	case lifecycle.CopyHold:
		owner.Hold = w.Hold
	case lifecycle.NoteStop:
		owner.Stopped = true
	case lifecycle.NoteMiss:
		owner.Missed = w.Pod.Revision
	default:
		return fmt.Errorf("%s is no action on a record", action)
	}
	return r.Slurm.SetComment(ctx, w.Name, owner.Into(w.Record.Comment))
}

func (r Writer) restoreHold(ctx context.Context, w *lifecycle.Worker) error {
	// A node that is DOWN is drained too, or slurmd's next answer could make it idle.
	if w.Hold.State == slurm.Down {
		if err := r.Slurm.Set(ctx, w.Name, slurm.Drain, w.Hold.Reason); err != nil || w.IsBusy() {
			return err
		}
	}
	return r.Slurm.Set(ctx, w.Name, w.Hold.State, w.Hold.Reason)
}

// endReboot does not leave that to the next slurmd, which Slurm would ignore: a container has its host's time of boot.
// Only RESUME takes the flag off. Slurm then sends no job before slurmd has registered again, and the drain comes sooner.
func (r Writer) endReboot(ctx context.Context, w *lifecycle.Worker) error {
	if err := r.Slurm.Resume(ctx, w.Name); err != nil {
		return err
	} else if w.Hold != (lifecycle.Hold{}) {
		return r.restoreHold(ctx, w)
	}
	return r.Slurm.Set(ctx, w.Name, slurm.Drain, string(lifecycle.PodTerminating))
}

func (r Writer) claim(ctx context.Context, action lifecycle.Action, w *lifecycle.Worker) error {
	// Slurm 22.05 keeps the first address of a dynamic node.
	inherited := w.Claim == lifecycle.Registered && (w.Owner.UID != "" || w.Pod.Memory.FoundRecord) && !w.Carrying
	if inherited && w.Record.Is(slurm.Dynamic) && !w.Record.Is(slurm.Cloud) && strings.HasPrefix(w.Record.Version, "22.") && w.Record.Address != w.Pod.Address {
		if err := r.Slurm.SetAddress(ctx, w.Name, w.Pod.Address); err != nil {
			return err
		}
	}
	comment := w.Record.Comment
	if w.Carrying {
		comment = w.Pod.Memory.Carried
	}
	comment = w.NewOwner().Into(comment)
	if action == lifecycle.TakeOver {
		return r.Slurm.ResumeWithComment(ctx, w.Name, w.Record, comment)
	}
	return r.Slurm.SetComment(ctx, w.Name, comment)
}
