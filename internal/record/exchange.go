package record

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
)

// Slurm cannot change a node's CPUs or memory, so a worker of another shape needs a new record. That gets the first free position in
// slurmctld's table of nodes. Jobs and reservations remember positions, and would then mean other nodes than they name.
// So the jobs are held and the reservations are left before the old record goes, and both are pointed at the new one.

// errCompleting keeps Slurm 22.05 from crashing, as it can if a node is deleted while one of its jobs is still completing.
var errCompleting = errors.New("a job of a node that is down is still completing")

func (r Writer) detach(ctx context.Context, w *lifecycle.Worker) error {
	reservations, noted, err := r.reservationsToLeave(ctx, w)
	if err != nil {
		return err
	}
	owner := w.Owner
	owner.Replacing, owner.Reservations = lifecycle.OldRecord, noted
	if owner != w.Owner {
		if err := r.Slurm.SetComment(ctx, w.Name, owner.Into(w.Record.Comment)); err != nil {
			return err
		}
	}
	if err := r.checkUnused(ctx, w); err != nil {
		return err
	}
	if err := r.leaveReservations(ctx, reservations, w.Name); err != nil {
		return err
	}
	if err := r.holdJobs(ctx, w.Name); err != nil {
		return err
	}
	// An admin may have drained or resumed the node while the queue was read.
	if now, err := r.Slurm.Node(ctx, w.Name); err != nil || now.Reason != w.Record.Reason {
		return errors.Join(err, errors.New("the record has changed meanwhile"))
	}
	owner.Replacing, owner.Shape = lifecycle.NewRecord, w.Pod.Shape
	if err := r.Carry(owner.Into(w.Record.Comment)); err != nil {
		return err
	}
	return r.Slurm.Delete(ctx, w.Name)
}

// checkUnused looks for the jobs that a record does not show, and that Slurm does not look for before it deletes the record.
func (r Writer) checkUnused(ctx context.Context, w *lifecycle.Worker) error {
	jobs, err := r.Slurm.Jobs(ctx)
	for _, job := range jobs {
		if isCompletingNowhere(job) {
			return errCompleting
		} else if job.Nodes.Contains(w.Name) {
			return fmt.Errorf("%s still has job %s", w.Name, job.ID)
		}
	}
	return err
}

// isCompletingNowhere is how a job looks whose node is down.
func isCompletingNowhere(job slurm.Job) bool {
	return job.State == slurm.JobCompleting && job.Nodes.Len() == 0
}

// holdJobs leaves a job that its user or an admin has held as it is.
// It also leaves one that names a missing node: Slurm refuses each change to that job, and forgets its nodes in the attempt.
func (r Writer) holdJobs(ctx context.Context, name string) error {
	jobs, records, err := r.namingJobs(ctx, func(job slurm.NamingJob) bool { return job.Pending && !job.Held && job.Named().Contains(name) })
	for _, job := range jobs {
		if err == nil && !namesMissing(job, records) {
			err = r.Slurm.Hold(ctx, job)
		}
	}
	return err
}

// Attach carries out that action for several workers, and reads the queue once for all.
func (r Writer) Attach(ctx context.Context, workers ...*lifecycle.Worker) error {
	if len(workers) == 0 {
		return nil
	}
	ours := map[string]bool{}
	for _, w := range workers {
		ours[w.Name] = true
		if err := r.joinReservations(ctx, w); err != nil {
			return err
		}
	}
	if err := r.releaseJobs(ctx, ours); err != nil {
		return err
	}
	var err error
	for _, w := range workers {
		owner := w.Owner
		owner.Replacing, owner.Reservations = "", ""
		err = errors.Join(err, r.Slurm.SetComment(ctx, w.Name, owner.Into(w.Record.Comment)))
	}
	return err
}

// releaseJobs leaves a job that also names another node whose record is being exchanged. The last of those nodes releases it.
func (r Writer) releaseJobs(ctx context.Context, ours map[string]bool) error {
	jobs, records, err := r.namingJobs(ctx, func(job slurm.NamingJob) bool {
		return slices.ContainsFunc(slices.Collect(job.Named().All()), func(name string) bool { return ours[name] })
	})
	if err != nil {
		return err
	}
	for _, job := range jobs {
		leaving := false
		for name := range job.Named().All() {
			leaving = leaving || !ours[name] && lifecycle.OwnerIn(records[name].Comment).Replacing == lifecycle.OldRecord
		}
		if !namesMissing(job, records) {
			err = errors.Join(err, r.resolve(ctx, job, !leaving))
		}
	}
	return err
}

// namingJobs returns the wanted jobs among those that name nodes and, if there are any, all records.
func (r Writer) namingJobs(ctx context.Context, wanted func(slurm.NamingJob) bool) ([]slurm.NamingJob, map[string]slurm.Node, error) {
	jobs, err := r.Slurm.NamingJobs(ctx, r.Version)
	if jobs = slices.DeleteFunc(jobs, func(job slurm.NamingJob) bool { return !wanted(job) }); err != nil || len(jobs) == 0 {
		return nil, nil, err
	}
	records, err := r.Slurm.Nodes(ctx)
	return jobs, records, err
}

func namesMissing(job slurm.NamingJob, records map[string]slurm.Node) bool {
	for name := range job.Named().All() {
		if _, known := records[name]; !known {
			return true
		}
	}
	return false
}

func (r Writer) resolve(ctx context.Context, job slurm.NamingJob, release bool) (err error) {
	if !job.Marked {
		err = r.Slurm.Resolve(ctx, job, r.Version)
	} else if release {
		err = r.Slurm.Release(ctx, job, r.Version)
	}
	if errors.Is(err, scontrol.ErrFixedNodes) {
		return nil // The job stays held, since it might run on other nodes than it names.
	}
	return err
}
