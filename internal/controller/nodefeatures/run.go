// Package nodefeatures is slurmgate serve cluster-source. It knows what no
// single host does (the node config, storage Pods, Slurm's partitions) and
// publishes that as NodeFeature objects, from which NFD writes the Nodes.
package nodefeatures

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/fields"
	k8slabels "k8s.io/apimachinery/pkg/labels"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	ctrlsource "sigs.k8s.io/controller-runtime/pkg/source"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/server"
)

const name = "slurmgate-cluster-source"

// Run publishes until ctx ends, or the lease is lost.
func Run(ctx context.Context, cluster *rest.Config, options Options, log logr.Logger) error {
	s, err := options.parse()
	if err != nil {
		return err
	}
	mgr, err := newManager(cluster, options, log)
	if err != nil {
		return err
	}
	core, err := typedcorev1.NewForConfigAndClient(cluster, mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	p := &publisher{
		client: mgr.GetClient(), live: mgr.GetAPIReader(), namespace: s.Namespace, owner: s.Owner,
		sources: s.sources(api{core.RESTClient(), mgr.GetEventRecorder(name)}),
	}
	registry := prometheus.NewRegistry()
	if err := errors.Join(p.register(registry), addController(mgr, p, log)); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return server.Status{MetricsAddress: s.MetricsAddress, HealthAddress: s.HealthAddress, Metrics: registry}.Start(ctx, group, log)
	})
	group.Go(func() error { return mgr.Start(ctx) })
	return group.Wait()
}

func newManager(cluster *rest.Config, o Options, log logr.Logger) (manager.Manager, error) {
	ours, err := k8slabels.Parse(sourceLabel)
	if err != nil {
		return nil, err
	}
	return kube.NewManager(cluster, manager.Options{
		Logger:         log,
		LeaderElection: o.LeaderElect, LeaderElectionID: name, LeaderElectionNamespace: o.Namespace, LeaderElectionReleaseOnCancel: true,
		Cache: cache.Options{DefaultTransform: cache.TransformStripManagedFields(), ByObject: map[client.Object]cache.ByObject{
			&corev1.Node{}:         {Transform: kube.Trimming(trimNode)},
			&nfd.NodeFeature{}:     {Label: ours, Namespaces: map[string]cache.Config{o.Namespace: {}}},
			&nfd.NodeFeatureRule{}: {Field: fields.OneTermEqualSelector("metadata.name", ruleName(o.Namespace))},
		}},
	})
}

func addController(mgr manager.Manager, p *publisher, log logr.Logger) error {
	// There is only one request, so the queue folds any number of changes into one refresh.
	refresh := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request { return []reconcile.Request{{}} })
	// A controller starts its sources once it leads, so only the leader asks Slurm.
	inputs := ctrlsource.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		for _, s := range p.sources {
			s.start(ctx, log, func() { queue.Add(reconcile.Request{}) })
		}
		return nil
	})
	return builder.ControllerManagedBy(mgr).Named("cluster-source").
		Watches(&corev1.Node{}, refresh, builder.WithPredicates(predicate.Funcs{UpdateFunc: nodeChanged})).
		Watches(&nfd.NodeFeature{}, refresh).
		Watches(&nfd.NodeFeatureRule{}, refresh).
		WatchesRawSource(inputs).
		WithOptions(kube.ControllerOptions()).
		Complete(p)
}

func trimNode(node *corev1.Node) {
	trimmed := corev1.Node{ObjectMeta: kube.Identity(node), Status: corev1.NodeStatus{Addresses: node.Status.Addresses, Capacity: node.Status.Capacity}}
	trimmed.Labels = node.Labels
	*node = trimmed
}

// nodeChanged passes over heartbeats.
func nodeChanged(e event.UpdateEvent) bool {
	before, _ := e.ObjectOld.(*corev1.Node)
	after, _ := e.ObjectNew.(*corev1.Node)
	return !maps.Equal(before.Labels, after.Labels) || !slices.Equal(before.Status.Addresses, after.Status.Addresses) ||
		!equality.Semantic.DeepEqual(before.Status.Capacity, after.Status.Capacity)
}

func (p *publisher) register(registry prometheus.Registerer) error {
	const prefix = "slurmgate_cluster_source_"
	p.writes = prometheus.NewCounter(prometheus.CounterOpts{Name: prefix + "writes_total", Help: "Requests to create, update or delete one of NFD's objects."})
	errs := []error{registry.Register(p.writes)}
	for _, s := range p.sources {
		errs = append(errs, registry.Register(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: prefix + "stale_seconds", ConstLabels: prometheus.Labels{"source": string(s.id)},
			Help: "How long ago a source's input was last good. Zero while it is, and on a replica that does not lead.",
		}, s.staleSeconds)))
	}
	return errors.Join(errs...)
}
