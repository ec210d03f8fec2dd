package probe

import (
	"testing"
	"time"
)

func TestPausesGrowWithTheWaitAndWithASlowDNSServer(t *testing.T) {
	for _, c := range []struct{ waited, lookup, want time.Duration }{
		{0, time.Millisecond, quickPause},
		{time.Hour, time.Millisecond, slowPause},
		{0, 100 * time.Millisecond, 2 * time.Second},
		{0, time.Minute, longestPause},
	} {
		seen := map[time.Duration]bool{}
		for range 100 {
			pause := pace{time.Now().Add(-c.waited), c.lookup}.pause()
			if seen[pause] = true; (pause - c.want).Abs() > c.want/5 {
				t.Fatalf("%+v: got %v", c, pause)
			}
		}
		if len(seen) < 50 {
			t.Errorf("%+v: only %d different pauses", c, len(seen))
		}
	}
}
