package probe

import (
	"math/rand/v2"
	"time"
)

// Attempts come quickly at first, then slowly enough for thousands of Pods. The
// kubelet takes up to a second to notice an open gate, so more haste would gain little.
const (
	quickPause  = 400 * time.Millisecond
	slowPause   = 1400 * time.Millisecond
	quickPeriod = 35 * time.Second
	// namelessPause replaces slowPause while the name does not resolve, which costs a query for each search domain.
	namelessPause = 4500 * time.Millisecond

	// A look-up that was slow is followed by a pause so many times as long, so that a crowd cannot swamp the DNS server.
	lookupFactor = 20
	longestPause = 5 * time.Second

	// A probe that takes queuedProbe delays the second by a time between the other two.
	queuedProbe                  = 100 * time.Millisecond
	earliestSecond, latestSecond = 750 * time.Millisecond, 3 * time.Second
)

// pace spaces the attempts at one endpoint.
type pace struct {
	started time.Time
	// lookup is how long the last one took, and nameless is set if it failed.
	lookup   time.Duration
	nameless bool
}

// pause returns the time to the next attempt. Its jitter spreads Pods that started together.
func (p pace) pause() time.Duration {
	pause := slowPause
	switch {
	case time.Since(p.started) <= quickPeriod:
		pause = quickPause
	case p.nameless:
		pause = namelessPause
	}
	pause = min(max(pause, lookupFactor*p.lookup), longestPause)
	return pause*4/5 + rand.N(pause*2/5) //nolint:gosec // Jitter keeps no secret.
}

// betweenProbes returns the time to the second probe. A first one that was slow may have been in a queue
// with thousands, and if they all came straight back, Slurm's own clients would wait behind them twice.
func betweenProbes(first time.Duration) time.Duration {
	if first < queuedProbe {
		return 0
	}
	return earliestSecond + rand.N(latestSecond-earliestSecond) //nolint:gosec // Jitter keeps no secret.
}
