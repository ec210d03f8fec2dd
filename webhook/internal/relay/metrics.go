package relay

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/slurmgate/slurmgate/internal/labels"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// observer counts the Pods that are at their gates, and times them, as their events pass.
type observer struct {
	waiting *prometheus.GaugeVec
	started *prometheus.HistogramVec
}

func newObserver(registry prometheus.Registerer) predicate.Predicate {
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
	none := &corev1.Pod{}
	// The cache holds only Pods.
	return predicate.Funcs{
		CreateFunc: func(e event.CreateEvent) bool { return o.observe(none, e.Object.(*corev1.Pod)) },
		UpdateFunc: func(e event.UpdateEvent) bool { return o.observe(e.ObjectOld.(*corev1.Pod), e.ObjectNew.(*corev1.Pod)) },
		DeleteFunc: func(e event.DeleteEvent) bool { return o.observe(e.Object.(*corev1.Pod), none) },
	}
}

// observe reports whether there can be anything to do for the Pod.
func (o observer) observe(before, after *corev1.Pod) bool {
	was, wasCounted := waitingRole(before)
	if wasCounted {
		o.waiting.WithLabelValues(was).Dec()
	}
	if role, counted := waitingRole(after); counted {
		o.waiting.WithLabelValues(role).Inc()
	}
	if wasCounted && hasOpened(after) {
		o.started.WithLabelValues(was).Observe(time.Since(before.CreationTimestamp.Time).Seconds())
	}
	return isWaiting(after)
}

// waitingRole leaves out a label that is no role, so that Pods cannot add series.
func waitingRole(pod *corev1.Pod) (string, bool) {
	if !isWaiting(pod) {
		return "", false
	}
	role, err := slurm.ParseRole(pod.Labels[string(labels.Role)])
	return string(role), err == nil
}
