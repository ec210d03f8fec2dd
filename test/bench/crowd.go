package main

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/test/bench/record"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

// The gates are spread over Pods, because each Pod has a limit on open files.
const crowdPods, gatesEach = 8, 250

// crowdCase is a reason for many gates to wait. Its two scripts run in the controller's Pod.
type crowdCase struct {
	title           string
	unnamed         bool
	before, release string
}

const startController = "slurmctld -D >/tmp/log 2>&1 </dev/null & echo $! >/tmp/pid; until grep -qs '" + servingLine + "' /tmp/log; do sleep 0.01; done"

var crowdCases = []crowdCase{
	{title: "The name does not resolve", unnamed: true, before: startController, release: "true"},
	{title: "The port refuses", before: "true", release: startController},
	// The kernel accepts for a stopped controller as it does for one that waits for slurmdbd.
	{title: "The controller listens, silent", before: startController + "; kill -STOP $(cat /tmp/pid)", release: "kill -CONT $(cat /tmp/pid)"},
}

// crowd runs the gate's own prober in goroutines, each with its own resolver, against a real slurmctld. They use the Service's
// short name, so a name that does not resolve costs a query for each of three search domains, and one more. The counts are the
// kernel's. sinfo queues behind the gates' first probes, and the gates also take slurmctld's cores, so the slowest call can
// double from one run to the next. Slurm's clients give up at MessageTimeout, 10 s by default.
func (b *bench) crowd() []table {
	n := b.namespace("crowd")
	load := table{{"While 2,000 gates wait", "Dials a second: 5 to 30 s", "after 40 s", "DNS queries a second: 5 to 30 s", "after 40 s", "Look-ups unanswered"}}
	release := table{{"When they are released", "Seconds until all are open", "`sinfo` calls meanwhile", "Failed", "ms: median", "slowest"}}
	for i, c := range crowdCases {
		logs, released, calls := n.holdGates(fmt.Sprint("ctl", i), c)
		var last time.Time
		var lookups, unanswered int64
		for _, log := range logs {
			end := log[len(log)-1]
			if end.Open != gatesEach || slices.ContainsFunc(log, func(c record.Counters) bool { return c.Open > 0 && c.Time.Before(released.Add(-time.Second)) }) {
				check(fmt.Errorf("%s: gates opened too early, or not at all", c.title))
			}
			last, lookups, unanswered = slices.MaxFunc([]time.Time{last, end.Time}, time.Time.Compare), lookups+end.Lookups, unanswered+end.Unanswered
		}
		dials, queries := func(c record.Counters) int64 { return c.Dials }, func(c record.Counters) int64 { return c.Queries }
		load.add(c.title, rate(logs, 5, 30, dials), rate(logs, 40, 55, dials), rate(logs, 5, 30, queries), rate(logs, 40, 55, queries), count(int(unanswered))+" of "+count(int(lookups)))

		milliseconds, failed := timesOf(slices.DeleteFunc(calls, func(r record.Run) bool { return r.Start.After(last) }))
		release.add(c.title, figure(last.Sub(released).Seconds()), count(len(milliseconds)), count(failed), figure(milliseconds.median()), figure(slices.Max(milliseconds)))
	}
	n.serve("alone")
	milliseconds, failed := timesOf(records[record.Run](n.shell("alone", "/bench/inpod repeat 10s sinfo")))
	release.add("No gate waits", "-", count(len(milliseconds)), count(failed), figure(milliseconds.median()), figure(slices.Max(milliseconds)))
	n.remove("alone")
	return []table{load, release}
}

// holdGates keeps the gates waiting for a minute and releases them. It returns each Pod's counters, and the calls of sinfo from the release on.
func (n namespace) holdGates(controller string, c crowdCase) (logs [][]record.Counters, released time.Time, calls []record.Run) {
	n.store(config(controller, "localhost", ""))
	n.create(n.controllerPod(controller, "echo up; exec sleep inf"))
	n.logged(controller, "up")
	n.shell(controller, c.before)
	if !c.unnamed {
		n.expose(controller, "", controllerPort)
	}
	var names []string
	for i := range crowdPods {
		names = append(names, fmt.Sprint(controller, "-crowd", i))
		n.create(n.newPod(names[i], sandbox.BusyboxImage, fmt.Sprint("exec /bench/inpod crowd ", gatesEach, " ", controller)))
	}
	for _, name := range names {
		n.await(name, hasStarted)
	}
	time.Sleep(time.Minute)

	if c.unnamed {
		released = time.Now()
		n.expose(controller, "", controllerPort)
	}
	calls = records[record.Run](n.shell(controller, c.release+"; /bench/inpod repeat 10s sinfo"))
	if !c.unnamed {
		released = calls[0].Start
	}
	for _, name := range names {
		n.await(name, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodSucceeded })
		logs = append(logs, records[record.Counters](n.kubectl("logs --namespace="+n.name+" "+name)))
	}
	n.remove(append(names, controller)...)
	return logs, released, calls
}

// rate sums the Pods' rates between two seconds of their lives.
func rate(logs [][]record.Counters, from, to int, counter func(record.Counters) int64) string {
	sum := 0.0
	for _, log := range logs {
		sum += float64(counter(log[to])-counter(log[from])) / log[to].Time.Sub(log[from].Time).Seconds()
	}
	return count(int(sum))
}

func timesOf(runs []record.Run) (milliseconds samples, failed int) {
	for _, run := range runs {
		milliseconds = append(milliseconds, run.Milliseconds())
		if run.Failed {
			failed++
		}
	}
	return milliseconds, failed
}
