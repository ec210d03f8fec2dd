package probe

import (
	"testing"
	"time"
)

func TestPausesGrowWithTheWaitAndWithASlowDNSServer(t *testing.T) {
	for _, c := range []struct {
		waited, lookup time.Duration
		nameless       bool
		want           time.Duration
	}{
		{0, time.Millisecond, false, quickPause},
		{0, time.Millisecond, true, quickPause},
		{time.Hour, time.Millisecond, false, slowPause},
		{time.Hour, time.Millisecond, true, namelessPause},
		{0, 100 * time.Millisecond, false, 2 * time.Second},
		{0, time.Minute, true, longestPause},
	} {
		seen := map[time.Duration]bool{}
		for range 100 {
			pause := pace{time.Now().Add(-c.waited), c.lookup, c.nameless}.pause()
			if seen[pause] = true; (pause - c.want).Abs() > c.want/5 {
				t.Fatalf("%+v: got %v", c, pause)
			}
		}
		if len(seen) < 50 {
			t.Errorf("%+v: only %d different pauses", c, len(seen))
		}
	}
}

func TestOnlyASlowProbeDelaysTheSecond(t *testing.T) {
	for range 100 {
		if quick, slow := betweenProbes(10*time.Millisecond), betweenProbes(time.Second); quick != 0 || slow < earliestSecond || slow > latestSecond {
			t.Fatalf("got %v after a quick probe, and %v after a slow one", quick, slow)
		}
	}
}
