package nodefeatures

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	ctrlsource "sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/slurmgate/slurmgate/internal/nodelabels"
)

// sourceID names a source in objects, logs and metrics. It is a valid label value.
type sourceID string

// kind returns the first word, which sources of one sort share.
func (id sourceID) kind() string {
	kind, _, _ := strings.Cut(string(id), "-")
	return kind
}

// describer says what a source gives a Node.
type describer func(*corev1.Node) nodelabels.Properties

// reading is one state of a source's input.
type reading struct {
	describe describer
	// cluster is the nodelabels.ClusterPrefix of a Slurm cluster.
	cluster string
	// configMap is where Events go, if the input has one. It may be set despite an error.
	configMap *corev1.ConfigMap
}

// source is one input. Each has its own watch, queues and NodeFeatures, so none holds up another.
// It leaves its NodeFeatures alone until it has read its input. That is why a restart removes
// no label, even while the input is broken or unreachable.
type source struct {
	id    sourceID
	quota nodelabels.Quota
	read  func(context.Context) (reading, error)
	// polled is set if the input must be read at each interval, since no watch covers it.
	polled bool
	// reread asks for the input to be read, and republish for every Node to be looked at.
	reread, republish trigger
	// tried is closed once the outcome of the first reading has been reported.
	tried chan struct{}

	// Only the source's inputReconciler sets these two.
	describe atomic.Value
	// staleSince is when the input was last known to be good; nil while it is.
	staleSince atomic.Pointer[time.Time]
}

func newSource(id sourceID, quota nodelabels.Quota) *source {
	s := &source{id: id, quota: quota, reread: make(trigger, 1), republish: make(trigger, 1), tried: make(chan struct{})}
	s.reread.fire()
	return s
}

// describer returns that of the last good reading; nil if there has been none.
func (s *source) describer() describer {
	describe, _ := s.describe.Load().(describer)
	return describe
}

func (s *source) markStale(since time.Time) { s.staleSince.CompareAndSwap(nil, &since) }

func (s *source) staleSeconds(now time.Time) float64 {
	if since := s.staleSince.Load(); since != nil {
		return now.Sub(*since).Seconds()
	}
	return 0
}

// trigger wakes a controller. Calls that come before it wakes count as one.
type trigger chan event.TypedGenericEvent[struct{}]

func (t trigger) fire() {
	select {
	case t <- event.TypedGenericEvent[struct{}]{}:
	default:
	}
}

// enqueue makes the trigger a controller's source of requests.
func (t trigger) enqueue(requests handler.TypedMapFunc[struct{}, reconcile.Request]) ctrlsource.Source {
	return ctrlsource.Channel(t, handler.TypedEnqueueRequestsFromMapFunc(requests))
}

// oneRequest is for a controller with a single job, whose queue folds any number of changes into one run.
func oneRequest[T any](context.Context, T) []reconcile.Request { return []reconcile.Request{{}} }
