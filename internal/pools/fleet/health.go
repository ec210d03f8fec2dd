package fleet

import (
	"time"

	"github.com/slurmgate/slurmgate/internal/pools/config"
	"github.com/slurmgate/slurmgate/internal/pools/report"
)

// Health returns when the servers were last listed, and the error of the last round.
func (f *Fleet) Health() (listed time.Time, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.listed, f.roundErr
}

// LastFailure returns a pool's last failed order, also after the autoscaler has removed its instance.
func (f *Fleet) LastFailure(pool *config.Pool) report.Failure {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.failures[pool.Name]
}

// recordFailure needs the caller to hold the lock.
func (f *Fleet) recordFailure(pool string, how State, reason string) {
	f.failures[pool] = report.Failure{Time: time.Now(), Reason: reason}
	f.metrics.orders.WithLabelValues(pool, string(how)).Inc()
}
