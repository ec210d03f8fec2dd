package agent

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
)

// Clear is the command clear-node, which runs before slurmd. It deletes the record that an earlier
// worker of this name left: Slurm would keep its features, Gres, CPUs and memory, whatever the new one says.
func (a *Agent) Clear(ctx context.Context) error {
	return a.log.Within(ctx, a.Timeout, func(ctx context.Context) error {
		// They are left over if the kubelet has started the Pod again.
		if err := a.state.locked(func() error { return errors.Join(a.state.remove(claimFile), a.state.remove(previousFile)) }); err != nil {
			return err
		}
		return a.repeat(ctx, api.OldRecord, usualPace, func() error {
			return a.state.locked(func() error { return a.clear(ctx) })
		})
	})
}

func (a *Agent) clear(ctx context.Context) error {
	record, err := a.show(ctx)
	switch {
	case errors.Is(err, scontrol.ErrNoRecord):
		a.log.Printf("%s has no old record", a.Name)
		return a.mayTake(record)
	case err != nil:
		return err
	}
	if err := a.mayTake(record); err != nil {
		return err
	}
	if !isDeletable(record) {
		a.log.Printf("%s is not a dynamic node, or is a cloud node, and is left as it is", a.Name)
		return nil
	}
	if err := a.state.saveHold(a.holdOf(record)); err != nil {
		return err
	}
	if err := a.takeDown(ctx, record, slurm.PodReplaced); err != nil {
		return err
	}
	if record.Is(slurm.Reserved) {
		return errors.New("it is in a reservation, so Slurm will not delete it; take it out of that")
	}
	if err := a.slurm.Delete(ctx, a.Name); err != nil {
		return err
	}
	a.log.Printf("deleted the old record of %s", a.Name)
	return nil
}

// isDeletable leaves out cloud nodes, whose records power saving needs, and which may have a job waiting for this very Pod.
func isDeletable(record slurm.Node) bool { return record.Is(slurm.Dynamic) && !record.Is(slurm.Cloud) }

// takeDown marks the node down, which requeues or ends its jobs, and waits for
// them. Slurm 22.05's controller can crash if the node is deleted before that.
func (a *Agent) takeDown(ctx context.Context, record slurm.Node, cause slurm.Cause) error {
	reason, err := a.drain(ctx, record, cause)
	if err != nil {
		return err
	}
	holding, nowhere, err := a.slurm.JobsOn(ctx, a.Name)
	if err == nil && !record.Is(slurm.Down) {
		err = a.slurm.Set(ctx, a.Name, slurm.Down, reason)
	}
	ours := slices.Concat(holding, nowhere)
	if err != nil || len(ours) == 0 {
		return err
	}
	return a.repeat(ctx, api.OldJobs, usualPace, func() error {
		jobs, err := a.slurm.Jobs(ctx)
		jobs = slices.DeleteFunc(jobs, func(job slurm.Job) bool {
			return job.State != slurm.JobCompleting || !slices.ContainsFunc(ours, func(our slurm.Job) bool { return our.ID == job.ID })
		})
		if len(jobs) > 0 {
			return errors.New("still completing: " + strings.Join(slurm.JobIDs(jobs), ", "))
		}
		return err
	})
}
