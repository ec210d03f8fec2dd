package sandbox

import (
	"testing"
	"time"

	"github.com/slurmgate/slurmgate/test/expect"
)

func TestOnlyTheImageOfDebianTestingExpires(t *testing.T) {
	monday := time.Date(2026, time.March, 2, 12, 0, 0, 0, time.UTC)
	for suite, expires := range map[Suite]bool{Slurm2205: false, Slurm2411: false, SlurmLatest: true} {
		t.Run(string(suite), func(t *testing.T) {
			rebuiltAfter := func(days int) bool { return suite.cachePeriod(monday) != suite.cachePeriod(monday.AddDate(0, 0, days)) }
			expect.Equal(t, "rebuilt after a day", rebuiltAfter(1), false)
			expect.Equal(t, "rebuilt after a week", rebuiltAfter(7), expires)
		})
	}
}
