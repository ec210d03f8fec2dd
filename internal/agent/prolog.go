package agent

import (
	"context"
	"net"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/progress"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
)

const (
	// bootWait is as long as it is worth waiting. A node that takes longer is a new machine, beside which 30 s are little.
	bootWait = 2 * time.Minute
	// firstLookTimeout bounds the delay of an ordinary job, and the time before PrologTimeout is known.
	firstLookTimeout = 900 * time.Millisecond
	bootInterval     = 100 * time.Millisecond
)

// WaitForNodes is the PrologSlurmctld wait-for-nodes. slurmctld looks at the jobs of booting nodes every
// 30 s, and when their prolog ends. So this ends once none of the nodes boots, or on any error.
// It calls news at first, and when Slurm has begun to power up more of them.
func WaitForNodes(ctx context.Context, cluster scontrol.Cluster, nodes string, news func()) {
	lastUp := -1
	booting := func(ctx context.Context) bool {
		records, err := cluster.NodesOf(ctx, nodes)
		waits, up := false, 0
		for _, record := range records {
			if record.Is(slurm.Unavailable) || record.IsEmpty() {
				return false // The job has lost that node, or has ended.
			}
			waits = waits || record.Is(slurm.PoweringUp|slurm.PoweredDown)
			if record.Is(slurm.PoweringUp) {
				up++
			}
		}
		if waits && up > lastUp {
			news()
		}
		lastUp = up
		return waits && err == nil
	}
	start := time.Now()
	first, cancel := context.WithTimeout(ctx, firstLookTimeout)
	defer cancel()
	if !booting(first) {
		return
	}
	limit, err := cluster.PrologTimeout(first)
	if err != nil {
		return
	}
	wait := bootWait
	if limit > 0 {
		wait = min(wait, limit-time.Second)
	}
	ctx, cancel = context.WithDeadline(ctx, start.Add(wait))
	defer cancel()
	for booting(ctx) {
		// Slow starts are asked about less often.
		progress.Pause(ctx, max(bootInterval, time.Since(start)/20))
	}
}

// CallWorkerController has one in the same Pod look at Slurm now. Any other looks within its interval.
func CallWorkerController() {
	if conn, err := net.DialUnix("unixgram", nil, &net.UnixAddr{Name: api.WorkersSocket}); err == nil {
		defer conn.Close()
		// The job must not wait for a controller that hangs.
		_ = conn.SetWriteDeadline(time.Now().Add(bootInterval))
		_, _ = conn.Write([]byte{0})
	}
}
