package featuresource

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/slurmgate/slurmgate/featuresource/internal/detect"
	"github.com/slurmgate/slurmgate/featuresource/internal/host"
	"github.com/slurmgate/slurmgate/internal/api/labels"
)

// probeTimeout is how long a probe waits for its detectors, which take milliseconds unless a file blocks.
const probeTimeout = 5 * time.Second

// prober looks at one host again and again, and keeps the last good values while it cannot.
type prober struct {
	root host.Root
	// hold is how long features outlive the last time that they could be read.
	hold    time.Duration
	tracked []*tracked
}

// tracked is a detector with its history.
type tracked struct {
	detect.Detector
	// running is the run that has not been heard from, if there is one.
	running chan detect.Result
	// lastGood is the last result that was published as it came.
	lastGood   detect.Result
	lastGoodAt time.Time
}

func newProber(root string, hold time.Duration, detectors []detect.Detector) *prober {
	p := &prober{root: host.RootAt(root), hold: hold}
	for _, detector := range detectors {
		p.tracked = append(p.tracked, &tracked{Detector: detector})
	}
	return p
}

// report is the outcome of a probe.
type report struct {
	// features are sorted as their lines are.
	features []detect.Feature
	// errors are sorted, and each is there once.
	errors []string
	// failed names the detectors that had an error.
	failed []string
}

func (p *prober) probe(options detect.Options, now time.Time) report {
	scan := detect.NewScan(p.root, options)
	stuck := map[*tracked]bool{}
	for _, t := range p.tracked {
		// A read that blocks cannot be ended, so no second one is started beside it.
		if stuck[t] = t.running != nil; !stuck[t] {
			running := make(chan detect.Result, 1)
			t.running = running
			go func() { running <- t.Run(scan) }()
		}
	}

	r := report{features: []detect.Feature{{Key: labels.Detected, Value: labels.True, Origin: "(always)"}}}
	deadline := time.Now().Add(probeTimeout)
	for _, t := range p.tracked {
		wait := time.Until(deadline)
		if stuck[t] {
			wait = 0
		}
		result := t.await(wait)
		if len(result.Errors) > 0 {
			r.errors, r.failed = append(r.errors, result.Errors...), append(r.failed, t.Name)
		}
		r.features = append(r.features, t.featuresOrLastGood(result, now, p.hold)...)
	}
	slices.SortFunc(r.features, func(a, b detect.Feature) int { return cmp.Compare(line(a), line(b)) })
	slices.Sort(r.errors)
	r.errors = slices.Compact(r.errors)
	return r
}

func (t *tracked) await(wait time.Duration) (result detect.Result) {
	select {
	case result = <-t.running:
	case <-time.After(wait):
		// With no time to wait, both may be ready.
		if len(t.running) == 0 {
			return detect.Result{Errors: []string{fmt.Sprintf("the detector %s is stuck in a file that blocks", t.Name)}}
		}
		result = <-t.running
	}
	t.running = nil
	return result
}

// featuresOrLastGood returns the features to publish. An error is not absence: while there
// is one that the last good result did not have, that result stands, until hold is over.
func (t *tracked) featuresOrLastGood(result detect.Result, now time.Time, hold time.Duration) []detect.Feature {
	worse := slices.ContainsFunc(result.Errors, func(message string) bool { return !slices.Contains(t.lastGood.Errors, message) })
	if !worse || now.Sub(t.lastGoodAt) >= hold {
		t.lastGood, t.lastGoodAt = result, now
		return result.Features
	}
	features := slices.Clone(t.lastGood.Features)
	for _, fresh := range result.Features {
		if !slices.ContainsFunc(features, func(f detect.Feature) bool { return f.Key == fresh.Key }) {
			features = append(features, fresh)
		}
	}
	return features
}
