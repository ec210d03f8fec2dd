package record

import (
	"context"
	"errors"
	"slices"

	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/slurm/hostlist"
)

// Remove carries out that action for several workers, and returns the nodes that it has deleted.
// It stops at limit, and asks isGone just before each.
//
// It leaves a node that a job or a reservation names. Another node would take its place in their
// lists, and Slurm ends a job that requires a missing node at the next reconfigure.
func (r Writer) Remove(ctx context.Context, isGone func(*lifecycle.Worker) (bool, error), limit int, workers ...*lifecycle.Worker) (removed []string, err error) {
	if len(workers) == 0 {
		return nil, nil
	}
	running, runningErr := r.Slurm.Jobs(ctx)
	reservations, reservationsErr := r.Slurm.Reservations(ctx)
	naming, namingErr := r.Slurm.NamingJobs(ctx, r.Version)
	if err := errors.Join(runningErr, reservationsErr, namingErr); err != nil || slices.ContainsFunc(running, isCompletingNowhere) {
		return nil, err
	}
	named := map[string]bool{}
	add := func(list hostlist.List) {
		for name := range list.All() {
			named[name] = true
		}
	}
	for _, job := range naming {
		add(job.Named())
	}
	for _, reservation := range reservations {
		add(reservation.Nodes)
	}
	for _, w := range workers {
		if named[w.Name] || len(removed) == limit {
			continue
		}
		// A new Pod may have come, or an admin may have changed the record, while the queue was read.
		if gone, failure := isGone(w); !gone {
			err = errors.Join(err, failure)
			continue
		}
		now, failure := r.Slurm.Node(ctx, w.Name)
		if failure == nil && now == w.Record {
			if failure = r.Slurm.Delete(ctx, w.Name); failure == nil {
				removed = append(removed, w.Name)
			}
		}
		err = errors.Join(err, failure)
	}
	return removed, err
}
