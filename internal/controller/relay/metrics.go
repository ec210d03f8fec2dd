package relay

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

// metrics handles the Pods' events on every replica: it counts the Pods that are at their gates, and times them.
type metrics struct {
	clock   clock.PassiveClock
	waiting *prometheus.GaugeVec
	started *prometheus.HistogramVec
}

func newMetrics(registry prometheus.Registerer, clock clock.PassiveClock) metrics {
	auto := promauto.With(registry)
	m := metrics{
		clock:   clock,
		waiting: auto.NewGaugeVec(prometheus.GaugeOpts{Name: "slurmgate_pods_waiting", Help: "Pods that have a node, and whose gate has not opened."}, []string{"role"}),
		started: auto.NewHistogramVec(prometheus.HistogramOpts{
			Name: "slurmgate_pod_start_seconds", Help: "From a Pod's creation until its gate has opened.",
			Buckets: []float64{1, 2, 3, 5, 10, 20, 30, 60, 120, 300, 900, 3600},
		}, []string{"role"}),
	}
	for _, role := range slurm.Roles {
		m.waiting.WithLabelValues(string(role))
		m.started.WithLabelValues(string(role))
	}
	return m
}

func (m metrics) OnAdd(pod any, _ bool)      { m.observe(nil, pod.(*slurmPod)) }
func (m metrics) OnUpdate(before, after any) { m.observe(before.(*slurmPod), after.(*slurmPod)) }

func (m metrics) OnDelete(object any) {
	if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = missed.Obj
	}
	pod, _ := object.(*slurmPod)
	m.observe(pod, nil)
}

func (m metrics) observe(before, after *slurmPod) {
	if counted(before) {
		m.waiting.WithLabelValues(string(before.role)).Dec()
	}
	if counted(after) {
		m.waiting.WithLabelValues(string(after.role)).Inc()
	}
	if counted(before) && after != nil && after.opened {
		m.started.WithLabelValues(string(before.role)).Observe(m.clock.Since(before.CreationTimestamp.Time).Seconds())
	}
}

// counted leaves out a label that is no role, so that Pods cannot add series.
func counted(pod *slurmPod) bool { return pod != nil && pod.isWaiting() && pod.role != "" }
