package relay

import (
	"context"
	"reflect"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/kube/refresh"
)

func (r *reconciler) setupWithManager(ctx context.Context, mgr manager.Manager, namespace string, metrics metrics) (err error) {
	if r.pods, err = cachePods(ctx, mgr, namespace); err != nil {
		return err
	}
	if _, err := r.pods.AddEventHandler(metrics); err != nil {
		return err
	}
	if r.configMaps, err = cacheConfigMaps(ctx, mgr, namespace); err != nil {
		return err
	}
	options := kube.ControllerOptions()
	options.MaxConcurrentReconciles = refresh.Writers
	// A standby queues nothing: all Pods are queued when it is elected.
	writing := predicate.NewPredicateFuncs(func(client.Object) bool { return r.election.mayWrite() })
	hostChanged := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		before, after := e.ObjectOld.(*node), e.ObjectNew.(*node)
		return before.labelling != after.labelling || !reflect.DeepEqual(before.Host, after.Host)
	}}
	allPods := func(context.Context, client.Object) []reconcile.Request { return requestsFor(r.pods.GetStore().List()) }
	return builder.ControllerManagedBy(mgr).Named("relay").WithOptions(options).
		// A worker gets no GPUs until all that may have declared them are known.
		WatchesRawSource(r.pods.awaited(&handler.EnqueueRequestForObject{}, writing)).
		WatchesRawSource(&source.Informer{Informer: r.nodes.SharedIndexInformer, Handler: r.podsBy(byNode), Predicates: []predicate.Predicate{writing, hostChanged}}).
		WatchesRawSource(r.configMaps.awaited(r.podsBy(byConfigMap), writing)).
		WatchesRawSource(source.Channel(r.election.subscribe(), handler.EnqueueRequestsFromMapFunc(allPods))).
		Complete(r)
}

// podsBy queues the Pods that an index has for a changed object.
func (r *reconciler) podsBy(index string) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []reconcile.Request {
		pods, _ := r.pods.GetIndexer().ByIndex(index, toolscache.MetaObjectToName(object).String()) // The index exists.
		return requestsFor(pods)
	})
}

func requestsFor(pods []any) []reconcile.Request {
	requests := make([]reconcile.Request, len(pods))
	for i, pod := range pods {
		requests[i].NamespacedName = client.ObjectKeyFromObject(pod.(*slurmPod))
	}
	return requests
}
