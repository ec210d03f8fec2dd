package workers

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/slurmgate/slurmgate/internal/api"
)

// action is something that the controller does.
type action string

const (
	actionDrain   action = "drain"
	actionResume  action = "resume"
	actionReplace action = "replace"
	actionRemove  action = "remove"
	actionWrite   action = "write"

	actionDeclare   action = "declare"
	actionWake      action = "wake"
	actionSleep     action = "sleep"
	actionPowerDown action = "power-down"
)

// metrics are those that docs/maintenance.md lists. Only the replica that leads has workers in them.
type metrics struct {
	pods, outdated, halted *prometheus.GaugeVec
	actions, wakeups       *prometheus.CounterVec
	wakeupTime             prometheus.Histogram
	lastSnapshot           prometheus.Gauge
}

func newMetrics(registry prometheus.Registerer) metrics {
	const prefix = "slurmgate_workers_"
	auto := promauto.With(registry)
	gauges := func(name, help, label string) *prometheus.GaugeVec {
		return auto.NewGaugeVec(prometheus.GaugeOpts{Name: prefix + name, Help: help}, []string{label})
	}
	m := metrics{
		pods:     gauges("pods", "Worker Pods.", "state"),
		outdated: gauges("outdated", "Pods that a rollout has yet to replace.", "statefulset"),
		halted:   gauges("rollout_halted", "1 while a rollout is halted, because a new Pod fails.", "statefulset"),
		actions:  auto.NewCounterVec(prometheus.CounterOpts{Name: prefix + "actions_total", Help: "Nodes and Pods that were acted on."}, []string{"action", "result"}),
		wakeups:  auto.NewCounterVec(prometheus.CounterOpts{Name: prefix + "wakeups_total", Help: "Elastic workers that registered, or missed ResumeTimeout."}, []string{"statefulset", "result"}),
		wakeupTime: auto.NewHistogram(prometheus.HistogramOpts{
			Name: prefix + "wakeup_duration_seconds", Help: "From waking a Pod until its slurmd has registered.", Buckets: prometheus.ExponentialBuckets(1, 2, 12),
		}),
		lastSnapshot: auto.NewGauge(prometheus.GaugeOpts{
			Name: prefix + "last_snapshot_timestamp_seconds", Help: "When Slurm last answered. Zero on a replica that has not led.",
		}),
	}
	// A series that is born at 1 has no rate.
	for _, a := range []action{actionDrain, actionResume, actionReplace, actionRemove, actionWrite, actionDeclare, actionWake, actionSleep, actionPowerDown} {
		m.actions.WithLabelValues(string(a), "success")
		m.actions.WithLabelValues(string(a), "failure")
	}
	return m
}

func (m metrics) count(a action, n int, err error) {
	result := "success"
	if err != nil {
		result = "failure"
	}
	m.actions.WithLabelValues(string(a), result).Add(float64(n))
}

func (m metrics) observe(s *snapshot, p plan) {
	counts := map[api.WorkerState]float64{}
	for _, w := range p.workers {
		counts[w.state()]++
		if isAsleep(w.pod) {
			m.wakeups.WithLabelValues(setOf(w.pod), "failure")
		}
	}
	for _, state := range api.WorkerStates {
		m.pods.WithLabelValues(string(state)).Set(counts[state])
	}
	m.outdated.Reset()
	m.halted.Reset()
	for _, r := range p.rollouts {
		m.outdated.WithLabelValues(r.set.Name).Set(float64(r.outdated))
		if halted := m.halted.WithLabelValues(r.set.Name); r.halted != "" {
			halted.Set(1)
		}
	}
	m.lastSnapshot.Set(float64(s.now.Unix()))
}
