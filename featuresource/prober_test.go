package featuresource

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slurmgate/slurmgate/featuresource/internal/detect"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/test/expect"
)

const detected = "slurmgate.io/detected=true\n"

func found(key, value string, errors ...string) detect.Result {
	return detect.Result{Features: []detect.Feature{{Key: labels.Key(key), Value: value}}, Errors: errors}
}

func TestAnErrorKeepsTheLastGoodValueUntilItExpires(t *testing.T) {
	var next detect.Result
	p := newProber(t.TempDir(), time.Hour, []detect.Detector{{Run: func(*detect.Scan) detect.Result { return next }}})
	start := time.Now()
	for _, step := range []struct {
		why    string
		minute int
		result detect.Result
		want   string
	}{
		{"with nothing better, what could be read", 0, found("a", "8", "old"), "a=8\n"},
		{"an error that was always there holds nothing back", 1, found("a", "6", "old"), "a=6\n"},
		{"a new one does", 2, found("a", "5", "old", "new"), "a=6\n"},
		{"but lets a new label through", 3, found("b", "1", "new"), "a=6\nb=1\n"},
		{"until the hour is over", 60, detect.Result{Errors: []string{"new"}}, "a=6\n"},
		{"and no longer", 61, detect.Result{Errors: []string{"new"}}, ""},
		{"recovery is at once", 62, found("a", "8"), "a=8\n"},
		{"and so is absence", 63, detect.Result{}, ""},
	} {
		next = step.result
		if got := p.probe(detect.Options{}, start.Add(time.Duration(step.minute)*time.Minute)).lines(); got != step.want+detected {
			t.Errorf("%s: got %q", step.why, got)
		}
	}
}

func TestABlockedDetectorCostsOnlyItsOwnLabelsAndRunsOnce(t *testing.T) {
	root := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		var runs atomic.Int64
		p := newProber(root, time.Hour, []detect.Detector{
			{Name: "slow", Run: func(*detect.Scan) detect.Result {
				runs.Add(1)
				<-release
				return found("a", "1")
			}},
			{Name: "quick", Run: func(*detect.Scan) detect.Result { return found("b", "1") }},
		})
		start := time.Now()
		for range 3 {
			r := p.probe(detect.Options{}, time.Now())
			expect.Contains(t, r.errors[0], "the detector slow is stuck")
			if r.lines() != "b=1\n"+detected {
				t.Errorf("got %q", r.lines())
			}
		}
		// The clock in here is synctest's, which moves only while everything waits.
		if waited := time.Since(start); runs.Load() != 1 || waited != probeTimeout {
			t.Errorf("%d runs, and %v of waiting", runs.Load(), waited)
		}
		close(release)
		synctest.Wait()
		expect.Contains(t, p.probe(detect.Options{}, time.Now()).lines(), "a=1\nb=1\n")
	})
}
