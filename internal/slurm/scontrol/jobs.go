package scontrol

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/hostlist"
)

// Jobs returns the jobs that hold nodes or are completing.
func (c Cluster) Jobs(ctx context.Context) ([]slurm.Job, error) {
	return c.squeue(ctx, "RUNNING,SUSPENDED,COMPLETING,CONFIGURING")
}

// PendingJobs returns the jobs that wait.
func (c Cluster) PendingJobs(ctx context.Context) ([]slurm.Job, error) {
	return c.squeue(ctx, string(slurm.JobPending))
}

// JobsOn returns the jobs that hold a node. It adds any that is completing on
// no node, which is how a job looks whose node is down already.
func (c Cluster) JobsOn(ctx context.Context, name string) (holding, nowhere []slurm.Job, err error) {
	jobs, err := c.Jobs(ctx)
	for _, job := range jobs {
		switch {
		case job.Nodes.Len() == 0 && job.State == slurm.JobCompleting:
			nowhere = append(nowhere, job)
		case slices.Contains(slices.Collect(job.Nodes.All()), name):
			holding = append(holding, job)
		}
	}
	return holding, nowhere, err
}

// squeue prints last the only field that a user writes.
func (c Cluster) squeue(ctx context.Context, states string) ([]slurm.Job, error) {
	output, err := c(ctx, "squeue", "--all", "--noheader", "--states="+states, "--format=%A|%T|%e|%l|%N|%n,%x")
	if err != nil {
		return nil, err
	}
	var jobs []slurm.Job
	for line := range strings.Lines(output) {
		fields := strings.SplitN(strings.TrimSpace(line), "|", 6)
		if len(fields) != 6 {
			return nil, fmt.Errorf("squeue printed %.200q", line)
		}
		job := slurm.Job{ID: fields[0], State: slurm.JobState(fields[1])}
		// Slurm gives a job without a limit an end in a year.
		if fields[3] != "UNLIMITED" {
			job.End = parseTime(fields[2])
		}
		job.Named, _ = hostlist.Parse(fields[5]) // What is no list names no node.
		if job.Nodes, err = hostlist.Parse(fields[4]); err != nil {
			return nil, fmt.Errorf("the nodes of job %s: %w", job.ID, err)
		}
		jobs = append(jobs, job)
	}
	return jobs, nil
}
