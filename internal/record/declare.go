package record

import (
	"context"
	"errors"
	"fmt"

	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// ErrRefused is the error of Declare for a node that Slurm would not make.
var ErrRefused = errors.New("Slurm refuses its node") //nolint:staticcheck // Slurm is a name.

// Declare carries out that action. carried is the Comment that Detach left for it, if there is one.
func (r Writer) Declare(ctx context.Context, w *lifecycle.Worker, shape slurm.Shape, carried string) error {
	name := w.Pod.Name
	err := r.Slurm.Declare(ctx, name, shape)
	// Slurm takes a type only if slurmctld's own gres.conf has it.
	if untyped := shape.Untyped(); err != nil && untyped.Gres != shape.Gres {
		err = r.Slurm.Declare(ctx, name, untyped)
	}
	if err != nil {
		return fmt.Errorf("%w (%w)", ErrRefused, err)
	}
	if err := r.makeShareable(ctx, name); err != nil {
		return err
	}
	// Jobs may be held for an earlier record of this name, also if a crash has lost its Comment.
	owner := lifecycle.Owner{
		Namespace: w.Pod.Namespace, Pod: name, UID: w.Pod.UID, Shape: w.Pod.Shape,
		Replacing: lifecycle.NewRecord, Reservations: lifecycle.OwnerIn(carried).Reservations,
	}
	return r.Slurm.SetComment(ctx, name, owner.Into(carried))
}

// makeShareable sets a new node down, and idle again. Until it has been down, Slurm 24.11 starts only exclusive jobs there.
func (r Writer) makeShareable(ctx context.Context, name string) error {
	if err := r.Slurm.Set(ctx, name, slurm.Drain, string(lifecycle.NodeDeclared)); err != nil {
		return err
	}
	// A job may have come before the drain.
	record, err := r.Slurm.Node(ctx, name)
	if err != nil || !record.IsEmpty() {
		return errors.Join(err, r.Slurm.Resume(ctx, name))
	}
	if err := r.Slurm.Set(ctx, name, slurm.Down, string(lifecycle.NodeDeclared)); err != nil {
		return err
	}
	return r.Slurm.SetIdle(ctx, name)
}
