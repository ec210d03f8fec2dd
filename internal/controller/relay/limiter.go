package relay

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/utils/clock"
)

// A Pod gets writeBurst writes at once, and then one in each writeInterval. A normal start takes two.
const (
	writeBurst    = 10
	writeInterval = 5 * time.Second
)

// writeLimiter has a token bucket for each Pod. A bucket expires when it would be full again.
type writeLimiter struct {
	buckets *cache.Expiring
	clock   clock.Clock
}

func newWriteLimiter(clock clock.Clock) writeLimiter {
	return writeLimiter{cache.NewExpiringWithClock(clock), clock}
}

func (l writeLimiter) allow(pod types.UID) bool {
	bucket, ok := l.buckets.Get(pod)
	if !ok {
		bucket = flowcontrol.NewTokenBucketPassiveRateLimiterWithClock(float32(1/writeInterval.Seconds()), writeBurst, l.clock)
	}
	allowed := bucket.(flowcontrol.PassiveRateLimiter).TryAccept()
	if allowed {
		l.buckets.Set(pod, bucket, writeBurst*writeInterval)
	}
	return allowed
}
