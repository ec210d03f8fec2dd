package reconfigure

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/impact"
	"github.com/slurmgate/slurmgate/internal/text"
)

// queueFactor keeps an edit that waits from taking more than 2% of the time of a slurmctld with a long queue.
const queueFactor = 50

// admit publishes the wanted edition, or returns why that must wait.
func (p *pass) admit(ctx context.Context) (notice, error) {
	if p.rec.Failed.Version == p.wanted.version && p.rec.Failed.Image == p.image() {
		return rolledBack(p.rec.Failed.Why), nil
	}
	j := p.judge()
	if objection := j.objection(p.pods); objection != (notice{}) {
		return objection, nil
	}
	// During a trial, slurmctld may have either edition.
	edits := []impact.Edit{j.edit(p.good, p.wanted)}
	if p.isTrying() && p.accepted.version != p.good.version {
		edits = append(edits, j.edit(p.accepted, p.wanted))
	}
	restart, needsRestart := edits[0].Restart()
	// The edit is checked all the same, so a Pod with no room for the rehearsal does without it.
	if objection, err := p.rehearse(ctx, needsRestart); err != nil {
		p.Log.Error(err, "cannot try the edit with scontrol")
	} else if objection != (notice{}) {
		return objection, nil
	}
	for _, edit := range edits {
		if held, err := p.clear(ctx, edit, !needsRestart); held != (notice{}) || err != nil {
			return held, err
		}
	}
	// A slurmctld that keeps failing restarts anyway, and this edit may be the cure.
	if needsRestart && !p.pods.isFailing() {
		return notApplied(api.RestartNeeded, restart.String()), nil
	}
	p.rec.Failed = failure{}
	return notice{}, p.publish(ctx, p.wanted)
}

// clear returns why an edit must wait for jobs. If it need not and is to be applied now, no job that it would end can come any more.
func (p *pass) clear(ctx context.Context, edit impact.Edit, now bool) (notice, error) {
	// Any reconfigure removes a partition that was made with scontrol, and so does any restart.
	if !edit.MayEndJobs() && p.askErr != nil {
		return notice{}, nil //nolint:nilerr // It is logged, and the edit may be the cure.
	}
	queue, held := p.look(ctx, edit)
	switch {
	case held != notice{}:
		return held, nil
	case !now && len(edit.Removes(queue)) > 0 && slices.ContainsFunc(queue.Jobs, func(job slurm.QueuedJob) bool { return !job.Waits() }):
		return notice{api.WaitingForJobs, fmt.Sprintf("The change waits, because a restart without the partition %s ends each running job that was also submitted to it. "+
			"Remove the partition in an edit of its own", text.Some(edit.Removes(queue)))}, nil
	case !now:
		return notice{}, nil
	}
	if closed, err := p.closePartitions(ctx, edit.Fence(queue), queue); err != nil {
		return notice{}, err
	} else if closed {
		if queue, held = p.look(ctx, edit); held != (notice{}) {
			return held, nil
		}
	}
	return p.deletePartitions(ctx, edit.Removes(queue)), nil
}

// deletePartitions returns why the edit must wait, if Slurm refuses.
func (p *pass) deletePartitions(ctx context.Context, names []string) notice {
	for _, name := range names {
		if err := p.Slurm.DeletePartition(ctx, name); err != nil {
			return notice{api.WaitingForJobs, fmt.Sprintf("The change waits, because a job or a reservation uses the partition %s: %v", name, err)}
		}
	}
	return notice{}
}

// look reads the queue, and returns why the edit must wait.
func (p *pass) look(ctx context.Context, edit impact.Edit) (queue slurm.Queue, held notice) {
	start, err := p.Clock.Now(), p.askErr
	if err == nil {
		queue, err = p.Slurm.Queue(ctx)
		p.pause = max(p.pause, queueFactor*p.Clock.Since(start))
	}
	if err == nil {
		if conflicts := edit.Conflicts(queue); len(conflicts) > 0 {
			held = notice{api.WaitingForJobs, "The change waits, because it would end jobs: " + describe(conflicts)}
		}
		return queue, held
	}
	// The last verdict must outlast slurmctld, because the next controller Pod goes by it as it starts.
	if last := p.verdict(); last.reason == api.WaitingForJobs || last.reason == api.RestartNeeded {
		return queue, last
	}
	return queue, notApplied(api.ReconfigureWaiting, fmt.Sprintf("it may end jobs, and slurmctld does not say which there are. "+
		"If slurmctld cannot run without the change, delete the ConfigMap %s%s, which lets it through unchecked", api.AcceptedPrefix, p.holder.name))
}

// closePartitions reports whether it has changed any.
func (p *pass) closePartitions(ctx context.Context, fence map[string]slurm.PartitionState, queue slurm.Queue) (bool, error) {
	maps.DeleteFunc(fence, func(name string, state slurm.PartitionState) bool { return queue.Partitions[name].State == state })
	if len(fence) == 0 {
		return false, nil
	}
	if p.rec.Closed == nil {
		p.rec.Closed = map[string]closure{}
	}
	for name, state := range fence {
		was := queue.Partitions[name].State
		if earlier, closed := p.rec.Closed[name]; closed && earlier.Is == was {
			was = earlier.Was
		}
		p.rec.Closed[name] = closure{was, state}
	}
	if err := p.saveRecord(ctx, p.rec); err != nil {
		return false, err
	}
	for name, state := range fence {
		if err := p.Slurm.SetPartitionState(ctx, name, state); err != nil {
			return false, err
		}
	}
	return true, nil
}

// openPartitions leaves a partition alone whose state an admin has changed meanwhile.
func (p *pass) openPartitions(ctx context.Context) error {
	if len(p.rec.Closed) == 0 || p.askErr != nil {
		return nil //nolint:nilerr // It is logged, and the next pass tries again.
	}
	queue, err := p.Slurm.Queue(ctx)
	for name, closed := range p.rec.Closed {
		if err == nil && queue.Partitions[name].State == closed.Is {
			err = p.Slurm.SetPartitionState(ctx, name, closed.Was)
		}
	}
	if err == nil {
		p.rec.Closed = nil
	}
	return err
}
