package workers

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
)

// action is a value of the label "action".
type action string

// actionWrite is a patch of a Pod's state.
const actionWrite action = "write"

// metricOf gives one name to the ways of lifting a drain.
func metricOf(a lifecycle.Action) action {
	if a == lifecycle.SetIdle || a == lifecycle.KeepAvailable || a == lifecycle.TakeOver {
		a = lifecycle.Resume
	}
	return action(a)
}

// metrics have workers only in the replica that leads.
type metrics struct {
	pods, held, outdated, halted *prometheus.GaugeVec
	unhealthy, maintenance       *prometheus.GaugeVec
	overCap                      prometheus.Gauge
	actions, wakeups             *prometheus.CounterVec
	wakeupTime                   prometheus.Histogram
	lastSnapshot                 prometheus.Gauge
}

func newMetrics(registry prometheus.Registerer, slurm scontrol.Cluster) metrics {
	const prefix = "slurmgate_workers_"
	auto := promauto.With(registry)
	gauges := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return auto.NewGaugeVec(prometheus.GaugeOpts{Name: prefix + name, Help: help}, labels)
	}
	m := metrics{
		pods:        gauges("pods", "Worker Pods.", "state"),
		held:        gauges("held", "Workers that take no new jobs, by the reason of their condition slurmgate.io/Held.", "reason"),
		outdated:    gauges("outdated", "Pods that a rollout has yet to replace.", "statefulset"),
		halted:      gauges("rollout_halted", "1 while a rollout is halted, because a new Pod fails.", "statefulset"),
		unhealthy:   gauges("unhealthy_since_timestamp_seconds", "Since when a Node has workers with the condition slurmgate.io/Unhealthy.", "machine", "signal", "reason"),
		maintenance: gauges("maintenance_timestamp_seconds", "When the maintenance of a Node with workers starts, or since when the Node is about to go.", "machine", "signal", "reason"),
		overCap:     auto.NewGauge(prometheus.GaugeOpts{Name: prefix + "unhealthy_over_cap", Help: "Workers that have a fault and are not drained, because of slurm.max-unhealthy."}),
		actions:     auto.NewCounterVec(prometheus.CounterOpts{Name: prefix + "actions_total", Help: "Nodes and Pods that were acted on."}, []string{"action", "result"}),
		wakeups:     auto.NewCounterVec(prometheus.CounterOpts{Name: prefix + "wakeups_total", Help: "Elastic workers that registered, got no machine, or missed ResumeTimeout."}, []string{"statefulset", "result"}),
		wakeupTime: auto.NewHistogram(prometheus.HistogramOpts{
			Name: prefix + "wakeup_duration_seconds", Help: "From waking a Pod until its slurmd has registered.", Buckets: prometheus.ExponentialBuckets(1, 2, 12),
		}),
		lastSnapshot: auto.NewGauge(prometheus.GaugeOpts{
			Name: prefix + "last_snapshot_timestamp_seconds", Help: "When Slurm last answered. Zero on a replica that has not led.",
		}),
	}
	registry.MustRegister(queueCollector{slurm, prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: prefix + "jobs", Help: "Slurm's pending and running jobs, up to 30 s ago."}, []string{"state"})})
	// A series that is born at 1 has no rate.
	m.count(actionWrite, 0, nil)
	for _, a := range []lifecycle.Action{
		lifecycle.SetDrain, lifecycle.SetDown, lifecycle.Resume, lifecycle.Replace, lifecycle.Remove, lifecycle.Declare, lifecycle.Wake, lifecycle.Sleep, lifecycle.PowerDown,
		lifecycle.Reserve, lifecycle.Unreserve, lifecycle.Warn, lifecycle.EndReboot, lifecycle.GiveUp,
	} {
		m.count(metricOf(a), 0, nil)
	}
	return m
}

func (m metrics) count(a action, n int, err error) {
	succeeded, failed := m.actions.WithLabelValues(string(a), "success"), m.actions.WithLabelValues(string(a), "failure")
	if err != nil {
		failed.Add(float64(n))
	} else {
		succeeded.Add(float64(n))
	}
}

func (m metrics) observe(now time.Time, view lifecycle.View) {
	counts := map[api.WorkerState]float64{}
	m.held.Reset()
	for _, w := range view.Workers {
		counts[w.State()]++
		if held := w.Conditions()[api.Held]; held.True {
			m.held.WithLabelValues(held.Reason).Inc()
		}
		if w.Pod.Stage == lifecycle.Gated {
			m.wakeups.WithLabelValues(w.Pod.Set, "failure")
		}
	}
	for _, state := range api.WorkerStates {
		m.pods.WithLabelValues(string(state)).Set(counts[state])
	}
	m.outdated.Reset()
	m.halted.Reset()
	for _, r := range view.Rollouts {
		m.outdated.WithLabelValues(r.Set).Set(float64(r.Outdated))
		if halted := m.halted.WithLabelValues(r.Set); r.Halt != "" {
			halted.Set(1)
		}
	}
	m.lastSnapshot.Set(float64(now.Unix()))
}

// observeHealth takes the times from the Pods' conditions, so that they outlive this process. A machine has that of its first worker.
func (m metrics) observeHealth(s *snapshot, workers []*lifecycle.Worker) {
	type series struct {
		gauges                  *prometheus.GaugeVec
		machine, signal, reason string
	}
	times, overCap := map[series]time.Time{}, 0
	for _, w := range workers {
		if w.Fault == (lifecycle.Fault{}) && w.Drain.Cause != lifecycle.NodeEnding && w.Pod.Health.Ending+w.Pod.Health.Notice == "" {
			continue
		}
		verdicts := w.Conditions()
		for kind, gauges := range map[api.Condition]*prometheus.GaugeVec{api.Unhealthy: m.unhealthy, api.Maintenance: m.maintenance} {
			verdict, shown, at := verdicts[kind], conditionOf(s.pod(w), kind), s.now
			if verdict.Reason == string(api.NoticeScheduled) {
				at = w.Pod.Health.Maintenance
			} else if shown.Status == corev1.ConditionTrue {
				at = shown.LastTransitionTime.Time
			}
			key := series{gauges, w.Pod.Machine, lifecycle.Signal(verdict.Message).Name(), verdict.Reason}
			if first, seen := times[key]; verdict.True && (!seen || at.Before(first)) {
				times[key] = at
			}
		}
		if w.Fault.Reason == api.OverCap {
			overCap++
		}
	}
	m.unhealthy.Reset()
	m.maintenance.Reset()
	for key, at := range times {
		key.gauges.WithLabelValues(key.machine, key.signal, key.reason).Set(float64(at.Unix()))
	}
	m.overCap.Set(float64(overCap))
}
