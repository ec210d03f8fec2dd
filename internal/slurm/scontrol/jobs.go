package scontrol

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/hostlist"
)

// Jobs returns the jobs that hold nodes or are completing. squeue loads the whole queue for that, at 2 KiB for each job.
func (c Cluster) Jobs(ctx context.Context) ([]slurm.Job, error) {
	return c.squeue(ctx, holdingStates)
}

const holdingStates = "--states=RUNNING,SUSPENDED,COMPLETING,CONFIGURING"

// SuspendedOn returns the suspended jobs that hold a node, which its state does not show.
// version is slurmctld's. From 24.05 it takes half the memory of Jobs, unless a job is suspended.
func (c Cluster) SuspendedOn(ctx context.Context, name, version string) ([]slurm.Job, error) {
	const suspended = "--states=" + string(slurm.JobSuspended)
	if version >= "24.05" {
		states, err := c(ctx, "squeue", "--only-job-state", "--noheader", suspended, "--format=%T")
		if err != nil || !strings.Contains(states, string(slurm.JobSuspended)) {
			return nil, err
		}
	}
	jobs, err := c.squeue(ctx, suspended)
	return slices.DeleteFunc(jobs, func(job slurm.Job) bool { return !job.Nodes.Contains(name) }), err
}

func (c Cluster) squeue(ctx context.Context, filter string) ([]slurm.Job, error) {
	output, err := c(ctx, "squeue", "--all", "--noheader", filter, "--format=%A|%T|%e|%l|%N")
	if err != nil {
		return nil, err
	}
	var jobs []slurm.Job
	for line := range strings.Lines(output) {
		fields := strings.SplitN(strings.TrimSpace(line), "|", 5)
		if len(fields) != 5 {
			return nil, fmt.Errorf("squeue printed %.200q", line)
		}
		job := slurm.Job{ID: fields[0], State: slurm.JobState(fields[1]), End: endOf(fields[2], fields[3])}
		if job.Nodes, err = hostlist.Parse(fields[4]); err != nil {
			return nil, fmt.Errorf("the nodes of job %s: %w", job.ID, err)
		}
		jobs = append(jobs, job)
	}
	return jobs, nil
}

// endOf is zero for a job without a limit, which has an end in a year. The backfill scheduler also gives it a limit of a year.
func endOf(end, limit string) time.Time {
	if !strings.Contains(limit, ":") || limit == "365-00:00:00" {
		return time.Time{}
	}
	return parseTime(end)
}

// NamingJobs returns the jobs that name nodes. One that runs needs the names again if it is requeued.
func (c Cluster) NamingJobs(ctx context.Context, version string) (jobs []slurm.NamingJob, err error) {
	// An AdminComment may have several lines, so a mark that no command line can hold by mistake ends each job.
	const end = "\x1e"
	output, err := c(ctx, "squeue", "--all", "--noheader", namingStates, "--Format=JobArrayID:0|,State:0|,PriorityLong:0|,ReqNodes:0|,ExcNodes:0|,admin_comment:0"+end)
	if err != nil {
		return nil, err
	}
	excluded, err := c.exclusions(ctx, version)
	if err != nil {
		return nil, err
	}
	for line := range strings.SplitSeq(output, end+"\n") {
		fields := strings.SplitN(line, "|", 6)
		if line == "" {
			continue
		} else if len(fields) != 6 {
			return nil, fmt.Errorf("squeue printed %.200q", line)
		}
		for i, field := range fields {
			fields[i] = strings.TrimSuffix(field, "(null)")
		}
		// scontrol does not take an array's limit of running tasks, as in 12_[3-9%2].
		id, _, throttled := strings.Cut(fields[0], "%")
		if throttled {
			id += "]"
		}
		job := slurm.NamingJob{
			ID: id, Pending: fields[1] == string(slurm.JobPending), Held: fields[2] == "0", Required: fields[3], Excluded: cmp.Or(fields[4], excluded[fields[0]]), AdminComment: fields[5],
		}
		if mark := heldMark.FindStringSubmatch(job.AdminComment); mark != nil {
			job.Marked, job.SetAside = true, mark[1]
		}
		if job.Required+job.Excluded+job.SetAside != "" {
			jobs = append(jobs, job)
		}
	}
	return jobs, nil
}

const namingStates = "--states=PENDING,RUNNING,SUSPENDED,CONFIGURING"

// exclusions returns the excluded nodes by job, for a release whose --Format may lack that field. Slurm 22.05 leaves it empty.
func (c Cluster) exclusions(ctx context.Context, version string) (map[string]string, error) {
	if version >= "24.11" {
		return nil, nil
	}
	output, err := c(ctx, "squeue", "--all", "--noheader", namingStates, "--format=%i|%x")
	excluded := map[string]string{}
	for line := range strings.Lines(output) {
		id, nodes, _ := strings.Cut(strings.TrimSpace(line), "|")
		excluded[id] = nodes
	}
	return excluded, err
}

func (c Cluster) updateJob(ctx context.Context, id string, pairs ...string) error {
	_, err := c(ctx, "scontrol", append([]string{"update", "JobId=" + id}, pairs...)...)
	return err
}

// heldText begins the mark that ends the AdminComment of a job that slurmgate has held.
const heldText = "[slurmgate holds this job while a node that it names is replaced"

var heldMark = regexp.MustCompile(regexp.QuoteMeta(heldText) + `(?:; it requires (\S+))?]$`)

// wholeID is for ReqNodeList, which scontrol takes for an array only by the array's own id, and only while none of its tasks has started.
func wholeID(job slurm.NamingJob) string {
	id, _, _ := strings.Cut(job.ID, "_[")
	return id
}

// Hold keeps a pending job from starting, and marks it in the same request.
// It also sets the required nodes aside where Slurm allows that: a slurmctld that starts or reconfigures ends each job that requires a missing node.
func (c Cluster) Hold(ctx context.Context, job slurm.NamingJob) error {
	comment := "AdminComment=" + heldMark.ReplaceAllString(job.AdminComment, "") + heldText
	if job.Required != "" {
		err := c.updateJob(ctx, wholeID(job), "Priority=0", "ReqNodeList=", comment+"; it requires "+job.Required+"]")
		if !isFixed(err) {
			return err
		}
	}
	return c.updateJob(ctx, job.ID, "Priority=0", comment+"]")
}

// Release undoes Hold, and has the job's nodes looked up again.
func (c Cluster) Release(ctx context.Context, job slurm.NamingJob, version string) error {
	if job.Pending && job.Required == "" && job.SetAside != "" {
		if err := c.updateJob(ctx, wholeID(job), "ReqNodeList="+job.SetAside); err != nil {
			return err
		}
	}
	if err := c.Resolve(ctx, job, version); err != nil {
		return err
	}
	if _, err := c(ctx, "scontrol", "release", job.ID); err != nil {
		return err
	}
	return c.updateJob(ctx, job.ID, "AdminComment="+heldMark.ReplaceAllString(job.AdminComment, ""))
}

// isFixed tells scontrol's refusal to update the required nodes of an array or of a heterogeneous job.
func isFixed(err error) bool {
	return err != nil && (strings.Contains(err.Error(), "not supported") || strings.Contains(err.Error(), "Invalid job ID"))
}

// ErrFixedNodes is the error of Resolve for a job whose nodes Slurm does not let anybody update.
var ErrFixedNodes = errors.New("the job's nodes cannot be updated")

// Resolve has slurmctld look up the nodes that a job names again. version is that of Slurm.
func (c Cluster) Resolve(ctx context.Context, job slurm.NamingJob, version string) error {
	// Slurm 23.11 and later do that at any update of the job.
	if version >= "23.11" {
		return c.updateJob(ctx, job.ID, "AdminComment="+job.AdminComment)
	} else if !job.Pending || job.Required+job.Excluded == "" {
		return nil
	}
	id := job.ID
	if job.Required != "" {
		id = wholeID(job)
	}
	// Slurm ignores a list that has the same text as before. So a comma is added, and taken off again.
	for _, suffix := range []string{",", ""} {
		var pairs []string
		for _, field := range [][2]string{{"ReqNodeList=", job.Required}, {"ExcNodeList=", job.Excluded}} {
			if field[1] != "" {
				pairs = append(pairs, field[0]+strings.TrimRight(field[1], ",")+suffix)
			}
		}
		if err := c.updateJob(ctx, id, pairs...); isFixed(err) {
			return ErrFixedNodes
		} else if err != nil {
			return err
		}
	}
	return nil
}
