package agent

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/slurmgate/slurmgate/internal/agent/process"
	"github.com/slurmgate/slurmgate/internal/progress"
)

// steps are the job steps in the container. They tell of the jobs without squeue, which takes 2 KiB for each job in the queue.
type steps struct {
	jobs []string
	// working is set if a step still has a task. A step that has ended stays until it has told slurmctld.
	working bool
}

func stepsIn(proc process.Table) (s steps) {
	tasked := map[int]bool{}
	for _, pid := range proc.Find(process.StepDaemon) {
		job, step := proc.Step(pid)
		job = cmp.Or(job, "?")
		if !slices.Contains(s.jobs, job) {
			s.jobs = append(s.jobs, job)
		}
		// The step "extern" sleeps until slurmctld ends it.
		tasked[pid] = step != "extern"
	}
	s.working = len(tasked) > 0 && slices.ContainsFunc(proc.Find(""), func(pid int) bool { return tasked[proc.Parent(pid)] })
	return s
}

func (s steps) String() string {
	const most = 20
	return "job " + strings.Join(s.jobs[:min(len(s.jobs), most)], ", ")
}

// stepInterval is how often a step's process is looked at.
const stepInterval = 100 * time.Millisecond

// jobWatch spaces a draining worker's questions. While a job's step runs in this
// container the answer is known, and Slurm is asked only to see that the drain still holds.
type jobWatch struct {
	proc process.Table
	// quiet is for how long no step must have run before Slurm is asked early. It doubles
	// each time, since a job may be between two steps or in its epilog, or have no step here.
	quiet time.Duration
}

// wait returns when it is time for the next question. took is how long the last answer took.
func (w *jobWatch) wait(ctx context.Context, took time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, min(max(slowInterval, answerFactor*took), longestPause))
	defer cancel()
	for {
		for _, pid := range w.proc.Find(process.StepDaemon) {
			for ctx.Err() == nil && w.proc.Runs(pid) {
				progress.Pause(ctx, stepInterval)
			}
		}
		progress.Pause(ctx, max(w.quiet, fastInterval))
		if ctx.Err() != nil {
			return
		}
		if len(w.proc.Find(process.StepDaemon)) == 0 {
			w.quiet = 2 * max(w.quiet, fastInterval)
			return
		}
	}
}
