package relay

import (
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/utils/clock"
)

// A Pod gets writeBurst writes at once, and then one in each writeInterval. A normal start takes two.
const (
	writeBurst    = 10
	writeInterval = 5 * time.Second
)

// A namespace's copies get copyBurst turns at once, and then one in each copyInterval. A turn takes up to three requests.
const (
	copyBurst    = 100
	copyInterval = 100 * time.Millisecond
)

// writeLimiter has a token bucket for each key. A bucket expires when it would be full again.
type writeLimiter struct {
	buckets  *cache.Expiring
	clock    clock.Clock
	burst    int
	interval time.Duration
}

func newWriteLimiter(clock clock.Clock, burst int, interval time.Duration) writeLimiter {
	return writeLimiter{cache.NewExpiringWithClock(clock), clock, burst, interval}
}

func (l writeLimiter) allow(key string) bool {
	bucket, ok := l.buckets.Get(key)
	if !ok {
		bucket = flowcontrol.NewTokenBucketPassiveRateLimiterWithClock(float32(1/l.interval.Seconds()), l.burst, l.clock)
	}
	allowed := bucket.(flowcontrol.PassiveRateLimiter).TryAccept()
	if allowed {
		l.buckets.Set(key, bucket, time.Duration(l.burst)*l.interval)
	}
	return allowed
}
