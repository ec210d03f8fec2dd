package scontrol

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/hostlist"
)

// refreshed is how many jobs are read again in a call although their state is the same. Their time limit may have changed, or they may have shrunk.
const refreshed = 50

// Tracker follows the jobs that hold nodes. From Slurm 24.05, it has slurmctld send only the states of the queue, and then the jobs that are new.
// The zero Tracker is ready for use.
type Tracker struct {
	known map[string]trackedJob
	calls int
}

type trackedJob struct {
	slurm.Job
	// read is the call in which it was read.
	read int
}

// Jobs returns what Cluster.Jobs does. version is slurmctld's.
func (t *Tracker) Jobs(ctx context.Context, c Cluster, version string) ([]slurm.Job, error) {
	if version < "24.05" {
		return c.Jobs(ctx)
	}
	output, err := c(ctx, "squeue", "--only-job-state", "--noheader", holdingStates, "--format=%A|%T")
	if err != nil {
		return nil, err
	}
	var all, wanted, unchanged []string
	known := map[string]trackedJob{}
	for line := range strings.Lines(output) {
		id, state, _ := strings.Cut(strings.TrimSpace(line), "|")
		if !jobID.MatchString(id) {
			return nil, fmt.Errorf("squeue printed %.200q", line)
		}
		// The nodes of a job in any other state change while the state stays.
		if job := t.known[id]; job.State == slurm.JobState(state) && (job.State == slurm.JobRunning || job.State == slurm.JobSuspended) {
			known[job.ID], unchanged = job, append(unchanged, id)
		} else {
			wanted = append(wanted, id)
		}
		all = append(all, id)
	}
	slices.SortStableFunc(unchanged, func(a, b string) int { return cmp.Compare(known[a].read, known[b].read) })
	wanted = append(wanted, unchanged[:min(len(unchanged), refreshed)]...)
	read, err := c.jobsByID(ctx, wanted)
	if err != nil {
		return nil, err
	}
	t.known, t.calls = known, t.calls+1
	for _, id := range wanted {
		delete(known, id)
	}
	for _, job := range read {
		known[job.ID] = trackedJob{job, t.calls}
	}
	var jobs []slurm.Job
	for _, id := range all {
		if job, holds := known[id]; holds {
			jobs = append(jobs, job.Job)
		}
	}
	return jobs, nil
}

var (
	jobID = regexp.MustCompile(`^[\w-]+$`)
	// An scontrol without readline leaves its prompt in front of the answer.
	jobStart    = regexp.MustCompile(`(?m)^(?:scontrol: )*JobId=(\S+) `)
	shownFields = regexp.MustCompile(`(?m)^   (?:JobState=|RunTime=\S+ TimeLimit=|StartTime=\S+ EndTime=|NodeList=)(\S*)`)
)

// jobsByID leaves out those that hold no nodes any more.
func (c Cluster) jobsByID(ctx context.Context, ids []string) (jobs []slurm.Job, err error) {
	// In parts, because each job takes over 1 KiB.
	for some := range slices.Chunk(ids, 1000) {
		lines := make([]string, len(some))
		for i, id := range some {
			lines[i] = "show job " + id
		}
		output, _ := c.script(ctx, lines) // squeue is asked for each job that is missing.
		shown := parseJobs(output)
		for _, id := range some {
			found := shown[id]
			if len(found) != 1 {
				if found, err = c.squeue(ctx, "--jobs="+id); err != nil && !strings.Contains(err.Error(), "Invalid job id") {
					return nil, err
				}
			}
			for _, job := range found {
				if job.ID == id && slices.Contains([]slurm.JobState{slurm.JobRunning, slurm.JobSuspended, slurm.JobCompleting, slurm.JobConfiguring}, job.State) {
					jobs = append(jobs, job)
				}
			}
		}
	}
	return jobs, nil
}

// parseJobs returns the different accounts of each job. A job's name or comment may look like anything, so only a single account counts.
func parseJobs(output string) map[string][]slurm.Job {
	shown, starts := map[string][]slurm.Job{}, jobStart.FindAllStringSubmatchIndex(output, -1)
	for i, start := range starts {
		end := len(output)
		if i+1 < len(starts) {
			end = starts[i+1][0]
		}
		id, fields := strings.Clone(output[start[2]:start[3]]), shownFields.FindAllStringSubmatch(output[start[0]:end], -1)
		if len(fields) != 4 {
			shown[id] = append(shown[id], slurm.Job{}, slurm.Job{})
			continue
		}
		nodes, err := hostlist.Parse(strings.Clone(strings.TrimSuffix(fields[3][1], "(null)")))
		job := slurm.Job{ID: id, State: slurm.JobState(strings.Clone(fields[0][1])), End: endOf(fields[2][1], fields[1][1]), Nodes: nodes}
		// An array's id stands for all of its tasks, so those may come twice.
		if earlier := shown[id]; err == nil && (len(earlier) == 0 || fmt.Sprint(earlier[0]) != fmt.Sprint(job)) {
			shown[id] = append(earlier, job)
		}
	}
	return shown
}
