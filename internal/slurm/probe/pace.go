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

	// A look-up that was slow is followed by a pause so many times as long, so that a crowd cannot swamp the DNS server.
	lookupFactor = 20
	longestPause = 5 * time.Second
)

// pace spaces the attempts at one endpoint.
type pace struct {
	started time.Time
	// lookup is how long the last one took.
	lookup time.Duration
}

// pause returns the time to the next attempt. Its jitter spreads Pods that started together.
func (p pace) pause() time.Duration {
	pause := quickPause
	if time.Since(p.started) > quickPeriod {
		pause = slowPause
	}
	pause = min(max(pause, lookupFactor*p.lookup), longestPause)
	return pause*4/5 + rand.N(pause*2/5) //nolint:gosec // Jitter keeps no secret.
}
