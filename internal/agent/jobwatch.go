package agent

import (
	"context"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/progress"
)

const (
	// stepInterval is how often a step's process is looked at.
	stepInterval = 100 * time.Millisecond
	// Slurm answers a question on one node with all nodes and all jobs, so its cost grows with the cluster.
	// A pause that is so many times as long as the answer took keeps the load of many drains linear.
	answerFactor = 500
	longestPause = 2 * time.Minute
)

// jobWatch spaces a draining worker's questions. While a job's step runs in this
// container the answer is known, and Slurm is asked only to see that the drain still holds.
type jobWatch struct {
	proc procFS
	// quiet is for how long no step must have run before Slurm is asked early. It doubles
	// each time, since a job may be between two steps or in its epilog, or have no step here.
	quiet time.Duration
}

func (w *jobWatch) pace(ctx context.Context, last failure) {
	if last.cause != api.Pending {
		usualPace(ctx, last)
		return
	}
	ctx, cancel := context.WithTimeout(ctx, min(max(slowdown*askInterval, answerFactor*last.took), longestPause))
	defer cancel()
	for {
		for _, pid := range w.proc.find(stepDaemon) {
			for ctx.Err() == nil && w.proc.read(pid, "cmdline") != "" {
				progress.Pause(ctx, stepInterval)
			}
		}
		progress.Pause(ctx, max(w.quiet, fastInterval))
		if ctx.Err() != nil {
			return
		}
		if len(w.proc.find(stepDaemon)) == 0 {
			w.quiet = 2 * max(w.quiet, fastInterval)
			return
		}
	}
}
