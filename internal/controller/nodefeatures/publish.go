package nodefeatures

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/nodelabels"
)

// writers is how many objects a source writes at once.
const writers = 16

// publisher keeps one source's NodeFeatures current. A request is the name of a Node.
type publisher struct {
	store
	source *source
	status *status
	// cleanUp wakes the orphanReconciler, which waits for inputs to be read.
	cleanUp trigger
}

// SetupWithManager adds the controller.
func (p *publisher) SetupWithManager(mgr manager.Manager) error {
	options := kube.ControllerOptions()
	options.MaxConcurrentReconciles = writers
	return builder.ControllerManagedBy(mgr).Named("publish-"+string(p.source.id)).
		For(&corev1.Node{}, builder.WithPredicates(predicate.Funcs{UpdateFunc: nodeChanged})).
		Watches(&nfd.NodeFeature{}, handler.EnqueueRequestsFromMapFunc(p.nodeOf)).
		WatchesRawSource(p.source.republish.enqueue(p.allNodes)).
		WithOptions(options).
		Complete(p)
}

// nodeChanged ignores heartbeats.
func nodeChanged(e event.UpdateEvent) bool {
	before, _ := e.ObjectOld.(*corev1.Node)
	after, _ := e.ObjectNew.(*corev1.Node)
	return !maps.Equal(before.Labels, after.Labels) || !slices.Equal(before.Status.Addresses, after.Status.Addresses) ||
		!equality.Semantic.DeepEqual(before.Status.Capacity, after.Status.Capacity)
}

func (p *publisher) nodeOf(_ context.Context, object client.Object) []reconcile.Request {
	id := sourceID(object.GetLabels()[SourceLabel])
	if id != p.source.id && (id != configID || p.source.id != skippyID) {
		return nil
	}
	return []reconcile.Request{{NamespacedName: client.ObjectKey{Name: object.GetLabels()[nfd.NodeFeatureObjNodeNameLabel]}}}
}

func (p *publisher) allNodes(ctx context.Context, _ struct{}) (requests []reconcile.Request) {
	p.cleanUp.fire()
	nodes, _ := p.nodes(ctx) // The cache fails only at shutdown.
	for _, node := range nodes {
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKey{Name: node.Name}})
	}
	return requests
}

// Reconcile writes the source's object for one Node, if that has to change.
func (p *publisher) Reconcile(ctx context.Context, request reconcile.Request) (none reconcile.Result, err error) {
	node, err := p.node(ctx, request.Name)
	if err != nil {
		return none, err
	}
	cached, err := p.get(ctx, p.source.id, request.Name)
	if err != nil {
		return none, err
	}
	var properties nodelabels.Properties
	switch describe := p.source.describer(); {
	case node == nil:
	case describe != nil:
		properties = describe(node)
		if p.source.quota.Check(properties) != nil {
			// The Node is new or has changed. Reading the input again reports it.
			p.source.reread.fire()
			return none, nil //nolint:nilerr // Trying again would not help.
		}
	case cached != nil && !p.usesForeignName(cached):
		// The input has not been read, but zeroed resources are still restored.
		properties = nodelabels.Properties{Labels: cached.Spec.Labels, Resources: resourcesOf(cached)}
	}
	switch {
	case len(properties.Labels) > 0:
		if object := objectFor(p.source.id, node, properties, cached); object != nil {
			object.Namespace = p.namespace
			err = p.write(ctx, object)
		}
	case cached != nil:
		err = p.delete(ctx, cached.DeepCopy())
	}
	return none, err
}

// usesForeignName reports whether an object has the labels of a cluster name that now belongs to another source.
func (p *publisher) usesForeignName(cached *nfd.NodeFeature) bool {
	owner := p.status.ownerOf(cached.Spec.Labels[summaryCluster])
	return owner != "" && owner != p.source.id
}
