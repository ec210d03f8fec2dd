package relay

import (
	"context"
	"strings"
	"time"

	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

const (
	// copiers bounds the memory too: each holds two ConfigMaps of up to 1 MiB.
	copiers = 4
	// gatherFor lets one look at a copy's Pods serve the events of thousands.
	gatherFor = time.Second
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

func addMirror(mgr manager.Manager, known caches, election *election, clock clock.Clock) error {
	m := &mirror{
		caches: known, writer: mgr.GetClient(), live: mgr.GetAPIReader(), events: mgr.GetEventRecorder("slurmgate-relay"),
		clock: clock, election: election, limiter: newWriteLimiter(clock, copyBurst, copyInterval),
	}
	options := kube.ControllerOptions()
	options.MaxConcurrentReconciles = copiers
	writing := predicate.NewPredicateFuncs(func(client.Object) bool { return election.mayWrite() })
	pods := handler.Funcs{
		CreateFunc: func(_ context.Context, e event.CreateEvent, q queue) { m.queueCopiesOf(e.Object.(*slurmPod), q) },
		DeleteFunc: func(_ context.Context, e event.DeleteEvent, q queue) { m.queueCopiesOf(e.Object.(*slurmPod), q) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) {
			// After a gap in the watch, a Pod and its successor of the same name come as one update.
			if before, after := e.ObjectOld.(*slurmPod), e.ObjectNew.(*slurmPod); before.UID != after.UID || before.terminating != after.terminating {
				m.queueCopiesOf(before, q)
				m.queueCopiesOf(after, q)
			}
		},
	}
	return builder.ControllerManagedBy(mgr).Named("mirror").WithOptions(options).
		WatchesRawSource(m.pods.awaited(pods, writing)).
		WatchesRawSource(m.configMaps.awaited(handler.EnqueueRequestsFromMapFunc(copyFor), writing)).
		WatchesRawSource(source.Channel(election.subscribe(), handler.EnqueueRequestsFromMapFunc(m.startOver))).
		Complete(m)
}

// queueCopiesOf queues a copy at once if the Pod may have to wait for it.
func (m *mirror) queueCopiesOf(pod *slurmPod, q queue) {
	for _, name := range pod.config {
		source, isCopy := api.SourceName(name)
		_, hasSource := m.configMaps.get(pod.Namespace, source)
		_, exists := m.configMaps.get(pod.Namespace, name)
		request := reconcile.Request{NamespacedName: client.ObjectKey{Namespace: pod.Namespace, Name: name}}
		switch {
		case !isCopy:
		case hasSource && !exists, pod.role == slurm.Controller:
			q.Add(request)
		default:
			q.AddAfter(request, gatherFor)
		}
	}
}

// copyFor names the copy that a ConfigMap is, or is the source or the previous version of.
func copyFor(_ context.Context, object client.Object) []reconcile.Request {
	name, isCopy := api.SourceName(object.GetName())
	if !isCopy {
		name = strings.TrimPrefix(name, api.PreviousPrefix)
	}
	return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: object.GetNamespace(), Name: api.AcceptedPrefix + name}}}
}

// startOver is for a replica that begins to write. What it remembers from an earlier turn may be out of date.
func (m *mirror) startOver(ctx context.Context, _ client.Object) (requests []reconcile.Request) {
	m.memos.Clear()
	for _, object := range m.configMaps.GetStore().List() {
		requests = append(requests, copyFor(ctx, object.(*configMap))...)
	}
	return requests
}
