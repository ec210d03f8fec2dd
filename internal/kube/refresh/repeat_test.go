package refresh

import (
	"testing"
	"time"

	"github.com/slurmgate/slurmgate/test/expect"
)

func TestARefreshIsRepeatedOnce(t *testing.T) {
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	const first = "a 2026-01-01T00:00:00Z"
	for name, c := range map[string]struct {
		current, want string
		after, again  time.Duration
	}{
		"never refreshed":         {"", first, 0, 2 * time.Second},
		"another digest":          {"other", first, 0, 2 * time.Second},
		"too early to repeat":     {first, first, 500 * time.Millisecond, 1500 * time.Millisecond},
		"time to repeat":          {first, "a", 2 * time.Second, 0},
		"a stamp from the future": {first, "a", -time.Hour, 0},
		"already repeated":        {"a", "a", time.Hour, 0},
	} {
		t.Run(name, func(t *testing.T) {
			value, again := Next(c.current, "a", start.Add(c.after))
			expect.Equal(t, "the annotation", value, c.want)
			expect.Equal(t, "the next look", again, c.again)
		})
	}
}
