package scontrol

import (
	"context"
	"errors"
	"slices"
	"strings"
)

// Requeue puts a batch job that has not started back into the queue, also if it has --no-requeue.
// It does nothing to the job of an srun or salloc, which Slurm cannot requeue.
func (c Cluster) Requeue(ctx context.Context, id string) error {
	return c.RequeueBy(ctx, []string{id}, func(batchJobs []string) (err error) {
		if slices.Contains(batchJobs, id) {
			_, err = c(ctx, "scontrol", "requeue", id)
		}
		return err
	})
}

// RequeueBy is Requeue for jobs that Slurm requeues or ends when act is called, such as by powering their node down. act gets the batch jobs among them.
func (c Cluster) RequeueBy(ctx context.Context, ids []string, act func(batchJobs []string) error) error {
	var batchJobs, forbidding []string
	var err error
	for _, id := range ids {
		var output string
		// With one id, squeue loads only that job. An array's id stands for its other tasks too.
		if output, err = c(ctx, "squeue", "--all", "--noheader", "--jobs="+id, "--Format=JobID:0|,BatchFlag:0|,Requeue:0|"); err != nil {
			break
		} else if strings.Contains("\n"+output, "\n"+id+"|0|") {
			continue
		}
		if batchJobs = append(batchJobs, id); strings.Contains(output, "|0|\n") {
			if err = c.updateJob(ctx, id, "Requeue=1"); err != nil {
				break
			}
			forbidding = append(forbidding, id)
		}
	}
	if err == nil {
		err = act(batchJobs)
	}
	requeued := err == nil
	for _, id := range forbidding {
		err = errors.Join(err, c.updateJob(ctx, id, "Requeue=0"))
	}
	for _, id := range batchJobs {
		if requeued {
			// Slurm would keep it waiting for two minutes, until credentials that it never used have expired.
			err = errors.Join(err, c.updateJob(ctx, id, "StartTime=now+5"))
		}
	}
	return err
}
