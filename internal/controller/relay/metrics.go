package relay

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

// observer counts the Pods that are at their gates, and times them, as their events pass.
type observer struct {
	waiting *prometheus.GaugeVec
	started *prometheus.HistogramVec
}

func newObserver(registry prometheus.Registerer) observer {
	auto := promauto.With(registry)
	o := observer{
		waiting: auto.NewGaugeVec(prometheus.GaugeOpts{Name: "slurmgate_pods_waiting", Help: "Pods that have a node, and whose gate has not opened."}, []string{"role"}),
		started: auto.NewHistogramVec(prometheus.HistogramOpts{
			Name: "slurmgate_pod_start_seconds", Help: "From a Pod's creation until its gate has opened.",
			Buckets: []float64{1, 2, 3, 5, 10, 20, 30, 60, 120, 300, 900, 3600},
		}, []string{"role"}),
	}
	for _, role := range slurm.Roles {
		o.waiting.WithLabelValues(string(role))
		o.started.WithLabelValues(string(role))
	}
	return o
}

func (o observer) observe(before, after *slurmPod) {
	if counted(before) {
		o.waiting.WithLabelValues(string(before.role)).Dec()
	}
	if counted(after) {
		o.waiting.WithLabelValues(string(after.role)).Inc()
	}
	if counted(before) && after != nil && after.opened {
		o.started.WithLabelValues(string(before.role)).Observe(time.Since(before.CreationTimestamp.Time).Seconds())
	}
}

// counted leaves out a label that is no role, so that Pods cannot add series.
func counted(pod *slurmPod) bool { return pod != nil && pod.isWaiting() && pod.role != "" }
