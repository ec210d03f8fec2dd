package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"time"
)

const (
	// shortWait divides the two kinds of wait.
	shortWait = 30 * time.Second
	// setUpTime is what a trial may take to set up.
	setUpTime = 6 * time.Second
)

var scenarios = []*scenario{configTurnsReady, headlessAppears, cachedAppears, clusterIPServes, slurmdbdIsDown}

// cell is one row of the results.
type cell struct {
	*scenario
	long   bool
	method method
}

type tally struct {
	seconds        samples
	workers, early int
}

// startup times workers from the moment when the last thing that they wait for comes true, to their main container's first
// line. A ConfigMap is ready when the request to change it is sent. A controller serves when it logs "Running as primary
// controller", and a headless one must also be in an EndpointSlice. DNS caches no cluster names, as with current kubeadm; "with
// DNS caching" is the earlier "cache 30". A longer wait is 40 to 70 s, when the gate has slowed to its lasting pace. A worker
// that starts before the event counts as too early, and has no time.
func (b *bench) startup() []table {
	n := b.namespace("startup")
	n.serve(sharedController)
	results := map[cell]tally{}
	runTrials(n.trials(), func(t *trial, starts []start) {
		for _, s := range starts {
			c := cell{t.scenario, t.triggered.Sub(t.created) > shortWait, s.method}
			r := results[c]
			if r.workers++; s.early {
				r.early++
			} else if s.seconds > 0 {
				r.seconds = append(r.seconds, s.seconds)
			}
			results[c] = r
		}
	})
	n.remove(sharedController)
	if !b.trialRun {
		check(os.WriteFile(chartFile, chart(results), 0o644))
	}
	return []table{startTimes(results), earlyStarts(results)}
}

// trials returns the trials in a random order, with random waits. Only the gate's pace depends on how long it has waited.
func (n namespace) trials() (all []*trial) {
	add := func(s *scenario, methods []method, least, most time.Duration) {
		all = append(all, &trial{namespace: n, scenario: s, id: fmt.Sprint("t", len(all)), methods: methods, wait: least + rand.N(most-least)})
	}
	for round := range n.repeats(14) {
		for _, s := range []*scenario{configTurnsReady, headlessAppears, clusterIPServes} {
			add(s, methods, time.Second, 20*time.Second)
			add(s, []method{floor, slurmgate}, 40*time.Second, 70*time.Second)
		}
		add(cachedAppears, methods, time.Second, 20*time.Second)
		if round%4 == 0 {
			add(slurmdbdIsDown, methods[1:], time.Second, 20*time.Second)
		}
	}
	rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all
}

// runTrials overlaps the trials' waits, but sets up, triggers and tears down only one at a time.
func runTrials(todo []*trial, record func(*trial, []start)) {
	type result struct {
		*trial
		starts []start
	}
	var waiting []*trial
	results := make(chan result, len(todo))
	for left := len(todo); left > 0; {
		slices.SortFunc(waiting, func(a, b *trial) int { return a.due.Compare(b.due) })
		idle := len(waiting) == 0 || time.Until(waiting[0].due) > setUpTime/2
		switch {
		case idle && (len(results) > 0 || len(todo)+len(waiting) == 0):
			r := <-results
			record(r.trial, r.starts)
			r.tearDown()
			if left--; left%10 == 0 {
				r.box.Say(fmt.Sprint(left, " trials are left"))
			}
		case idle && len(todo) > 0:
			todo[0].setUp()
			waiting, todo = append(waiting, todo[0]), todo[1:]
		default:
			t := waiting[0]
			// A trial that is late must not fall in step with the kubelet's one-second cycle.
			time.Sleep(max(time.Until(t.due), 0) + rand.N(time.Second))
			t.triggerEvent()
			go func() { results <- result{t, t.outcome()} }()
			waiting = waiting[1:]
		}
	}
}

func startTimes(results map[cell]tally) table {
	t := table{{"The last thing to come true", "Wait", "Way", "Workers", "Seconds: median (quartiles)", "p95", "p95 above the floor"}}
	for _, s := range scenarios {
		for _, long := range []bool{false, true} {
			for _, w := range methods {
				// A short trial that ran late would give a row of three workers.
				if own := results[cell{s, long, w}].seconds; len(own) > 0 && (!long || s != cachedAppears && (w == floor || w == slurmgate)) {
					above := figure(own.quantile(0.95) - results[cell{s, long, floor}].seconds.quantile(0.95))
					t.add(s.title, map[bool]string{false: "up to 30 s", true: "longer"}[long], string(w), count(len(own)),
						own.summary(), figure(own.quantile(0.95)), cmp.Or(map[method]string{floor: "-"}[w], above))
				}
			}
		}
	}
	return t
}

func earlyStarts(results map[cell]tally) table {
	t := table{{"Workers that started too early"}}
	for _, w := range methods[1:] {
		t[0] = append(t[0], string(w))
	}
	for _, s := range scenarios {
		row := []string{s.title}
		for _, w := range methods[1:] {
			short, long := results[cell{s, false, w}], results[cell{s, true, w}]
			row = append(row, fmt.Sprint(short.early+long.early, " of ", short.workers+long.workers))
		}
		t.add(row...)
	}
	return t
}
