package slurm

import (
	"time"

	"github.com/slurmgate/slurmgate/internal/slurm/hostlist"
)

// Job is a job that has not ended, or whose epilog has not.
type Job struct {
	ID    string
	State JobState
	// Nodes are those that it holds. A completing job whose node is down holds none.
	Nodes hostlist.List
	// End is when its time limit is over; zero if it has none.
	End time.Time
}

// NamingJob is a job that names nodes. Slurm turns the names into
// positions in its table of nodes, and does not notice when a position gets another node.
type NamingJob struct {
	// ID is like 12, 12+1 or 12_[3-9].
	ID string
	// Required and Excluded are the hostlists of --nodelist and --exclude.
	Required, Excluded string
	Pending, Held      bool
	AdminComment       string
	// Marked is set if AdminComment says that slurmgate has held the job. SetAside is what Required was before that.
	Marked   bool
	SetAside string
}

// Named returns the nodes of all its lists.
func (j NamingJob) Named() hostlist.List {
	list, _ := hostlist.Parse(j.Required + "," + j.Excluded + "," + j.SetAside) // Text that is no hostlist names no node.
	return list
}

// Reservation is one that is active, or that starts later.
type Reservation struct {
	Name  string
	Nodes hostlist.List
}

// JobState is squeue's word.
type JobState string

// The states that slurmgate tells apart.
const (
	JobPending JobState = "PENDING"
	JobRunning JobState = "RUNNING"
	// JobSuspended keeps its nodes, although they show as idle.
	JobSuspended JobState = "SUSPENDED"
	// JobConfiguring waits for its nodes to boot.
	JobConfiguring JobState = "CONFIGURING"
	JobCompleting  JobState = "COMPLETING"
)

// LastEnd returns when the last of the jobs must end; zero if there is none, or one has no time limit.
func LastEnd(jobs []Job) (last time.Time) {
	for _, job := range jobs {
		if job.End.IsZero() {
			return time.Time{}
		}
		if job.End.After(last) {
			last = job.End
		}
	}
	return last
}

// JobIDs returns the ids of the first few jobs.
func JobIDs(jobs []Job) (ids []string) {
	const most = 20
	for _, job := range jobs[:min(len(jobs), most)] {
		ids = append(ids, job.ID)
	}
	return ids
}
