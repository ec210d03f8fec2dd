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
	// Named are those that it asks for or excludes by name.
	Named hostlist.List
	// End is when its time limit is over; zero if it has none.
	End time.Time
}

// JobState is squeue's word.
type JobState string

// The states that slurmgate tells apart.
const (
	JobPending JobState = "PENDING"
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
