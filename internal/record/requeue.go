package record

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

func (r Writer) requeue(ctx context.Context, w *lifecycle.Worker) error {
	for _, id := range bootingJobs(w) {
		if err := r.Slurm.Requeue(ctx, id); err != nil {
			return err
		}
	}
	return r.resolveRequeued(ctx, bootingJobs(w))
}

// resolveRequeued is for Slurm before 23.11, which does not let the lists of a job that holds nodes follow a new record.
func (r Writer) resolveRequeued(ctx context.Context, ids []string) error {
	if r.Version >= "23.11" || len(ids) == 0 {
		return nil
	}
	jobs, records, err := r.namingJobs(ctx, func(job slurm.NamingJob) bool { return slices.Contains(ids, job.ID) })
	for _, job := range jobs {
		if !namesMissing(job, records) {
			err = errors.Join(err, r.resolve(ctx, job, false))
		}
	}
	return err
}

// GiveUp carries out that action for several workers, which may share jobs.
func (r Writer) GiveUp(ctx context.Context, workers []*lifecycle.Worker) error {
	var names, ids []string
	for _, w := range workers {
		names, ids = append(names, w.Name), append(ids, bootingJobs(w)...)
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)
	if err := r.Slurm.RequeueBy(ctx, ids, func([]string) error { return r.Slurm.PowerDown(ctx, strings.Join(names, ",")) }); err != nil {
		return err
	}
	return r.resolveRequeued(ctx, ids)
}

func bootingJobs(w *lifecycle.Worker) (ids []string) {
	for _, job := range w.Jobs {
		if job.State == slurm.JobConfiguring {
			ids = append(ids, job.ID)
		}
	}
	return ids
}
