package record

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// ErrRefused is the error of Declare for nodes that Slurm would not make.
var ErrRefused = errors.New("Slurm refuses its node") //nolint:staticcheck // Slurm is a name.

// Declare carries out that action for workers of one shape. carried has the Comments that Detach has left, by name.
func (r Writer) Declare(ctx context.Context, workers []*lifecycle.Worker, shape slurm.Shape, carried map[string]string) error {
	var names []string
	for _, w := range workers {
		names = append(names, w.Pod.Name)
	}
	if err := r.Slurm.Declare(ctx, strings.Join(names, ","), shape); err != nil {
		return fmt.Errorf("%w (%w)", ErrRefused, err)
	}
	if err := r.makeShareable(ctx, names); err != nil {
		return err
	}
	for _, w := range workers {
		name := w.Pod.Name
		// Jobs may be held for an earlier record of this name, also if a crash has lost its Comment.
		owner := lifecycle.Owner{
			Namespace: w.Pod.Namespace, Pod: name, UID: w.Pod.UID, Shape: w.Pod.Shape,
			Replacing: lifecycle.NewRecord, Reservations: lifecycle.OwnerIn(carried[name]).Reservations,
		}
		if err := r.Slurm.SetComment(ctx, name, owner.Into(carried[name])); err != nil {
			return err
		}
	}
	return nil
}

// makeShareable sets new nodes down, and idle again. Until one has been down, Slurm 24.11 starts only exclusive jobs there.
func (r Writer) makeShareable(ctx context.Context, names []string) error {
	all := strings.Join(names, ",")
	if err := r.Slurm.Set(ctx, all, slurm.Drain, string(lifecycle.NodeDeclared)); err != nil {
		return err
	}
	// A job may have come before the drain.
	records, err := r.Slurm.NodesOf(ctx, all)
	var empty, others []string
	for _, name := range names {
		if records[name].IsEmpty() {
			empty = append(empty, name)
		} else {
			others = append(others, name)
		}
	}
	if len(others) > 0 {
		err = errors.Join(err, r.Slurm.Resume(ctx, strings.Join(others, ",")))
	}
	if err != nil || len(empty) == 0 {
		return err
	}
	if err := r.Slurm.Set(ctx, strings.Join(empty, ","), slurm.Down, string(lifecycle.NodeDeclared)); err != nil {
		return err
	}
	return r.Slurm.SetIdle(ctx, strings.Join(empty, ","))
}
