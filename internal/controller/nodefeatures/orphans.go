package nodefeatures

import (
	"cmp"
	"context"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/slurmgate/slurmgate/internal/kube"
)

// orphanReconciler deletes the NodeFeatures of sources that are no longer configured.
type orphanReconciler struct {
	store
	sources []*source
	wake    trigger
}

// SetupWithManager adds the controller.
func (r *orphanReconciler) SetupWithManager(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).Named("cluster-source").
		Watches(&nfd.NodeFeature{}, handler.EnqueueRequestsFromMapFunc(oneRequest)).
		WatchesRawSource(r.wake.enqueue(oneRequest)).
		WithOptions(kube.ControllerOptions()).
		Complete(r)
}

// Reconcile goes on past a failure.
func (r *orphanReconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	var list nfd.NodeFeatureList
	failure := r.client.List(ctx, &list, client.UnsafeDisableDeepCopy)
	for i := range list.Items {
		object := &list.Items[i]
		if slices.ContainsFunc(r.sources, func(s *source) bool { return s.id == sourceID(object.Labels[SourceLabel]) }) {
			continue
		}
		replaced, err := r.isReplaced(ctx, object)
		if replaced {
			err = r.delete(ctx, object.DeepCopy())
		}
		failure = cmp.Or(failure, err)
	}
	return reconcile.Result{}, failure
}

// isReplaced reports whether the sources have published all that they give the orphan's Node. A source
// that is gone may only have a new name, and a label that passes to another source must never leave the Node.
func (r *orphanReconciler) isReplaced(ctx context.Context, orphan *nfd.NodeFeature) (bool, error) {
	node, err := r.node(ctx, orphan.Labels[nfd.NodeFeatureObjNodeNameLabel])
	if node == nil {
		return err == nil, err
	}
	for _, s := range r.sources {
		describe := s.describer()
		if describe == nil {
			if s.id.kind() == sourceID(orphan.Labels[SourceLabel]).kind() {
				return false, nil
			}
			continue
		}
		cached, err := r.get(ctx, s.id, node.Name)
		if properties := describe(node); err != nil || len(properties.Labels) > 0 && (cached == nil || !says(s.id, cached, properties)) {
			return false, err
		}
	}
	return true, nil
}
