package impact

import (
	"maps"
	"slices"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

// Removes returns the partitions to delete with scontrol, once there is no conflict and before slurmctld reads the new files.
// Older releases end a running job that was submitted to several partitions if any of them is gone, and no command shows which those were.
// Deleting a partition takes it out of such jobs.
func (e Edit) Removes(q slurm.Queue) []string {
	if e.release >= keepsOtherPartitions {
		return nil
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(e.removedPartitions(q))), func(name string) bool { return q.Partitions[name].State == "" })
}

// Fence returns the states that keep new jobs out of harm between the last look at the queue and the reconfigure.
// A partition that goes accepts no job, and one with a node that changes starts none. One that is closed already is left out.
// An edit that only a restart applies has no fence, since nobody knows when that comes.
func (e Edit) Fence(q slurm.Queue) map[string]slurm.PartitionState {
	fence := map[string]slurm.PartitionState{}
	if len(e.restarts) > 0 || !e.MayEndJobs() {
		return fence
	}
	e = e.on(q)
	removed, changed := e.removedPartitions(q), e.changedNodes()
	for name := range e.before.nodes {
		if e.crowdedOut(name) {
			changed[name] = nodeChange{}
		}
	}
	// A job that also waits for another partition is no conflict, unless it starts in the one that goes.
	awaited := map[string]bool{}
	for _, job := range q.Jobs {
		for _, name := range slurm.SplitList(job.Partitions) {
			awaited[name] = awaited[name] || job.Waits() && name != job.Partitions
		}
	}
	for name, p := range q.Partitions {
		_, goes := removed[name]
		accepts := !goes && (p.State == slurm.PartitionUp || p.State == slurm.PartitionDown)
		starts := p.State == slurm.PartitionUp || p.State == slurm.PartitionDrain
		if goes && awaited[name] || !goes && e.before.hasAny(name, changed) {
			starts = false
		}
		if state := stateThat(accepts, starts); state != p.State {
			fence[name] = state
		}
	}
	return fence
}

func (c *cluster) hasAny(partition string, nodes map[string]nodeChange) bool {
	p := c.partitions[partition]
	for name := range nodes {
		if p.has(name, c.nodes[name]) {
			return true
		}
	}
	return false
}

func stateThat(accepts, starts bool) slurm.PartitionState {
	switch {
	case accepts && starts:
		return slurm.PartitionUp
	case accepts:
		return slurm.PartitionDown
	case starts:
		return slurm.PartitionDrain
	}
	return slurm.PartitionInactive
}
