// Package clustersource is slurmgate serve cluster-source. It knows what no
// single host does (the node config, storage Pods, Slurm's partitions) and
// publishes that as NodeFeature objects, from which NFD writes the Nodes.
package clustersource

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	k8slabels "k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	ctrlsource "sigs.k8s.io/controller-runtime/pkg/source"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/slurmgate/slurmgate/internal/kube"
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
	err = errors.Join(
		p.register(metrics.Registry),
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("ping", healthz.Ping),
		addController(mgr, p, log),
	)
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func newManager(cluster *rest.Config, o Options, log logr.Logger) (manager.Manager, error) {
	scheme := runtime.NewScheme()
	ours, err := k8slabels.Parse(sourceLabel)
	if err := errors.Join(err, corev1.AddToScheme(scheme), rbacv1.AddToScheme(scheme), nfd.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	return manager.New(cluster, manager.Options{
		Scheme: scheme, Logger: log,
		Metrics: metricsserver.Options{BindAddress: o.MetricsAddress}, HealthProbeBindAddress: o.HealthAddress,
		LeaderElection: o.LeaderElect, LeaderElectionID: name, LeaderElectionNamespace: o.Namespace, LeaderElectionReleaseOnCancel: true,
		MapperProvider: kube.StaticRESTMapper(kube.Kinds{
			corev1.SchemeGroupVersion.WithKind("Node"):         meta.RESTScopeRoot,
			rbacv1.SchemeGroupVersion.WithKind("ClusterRole"):  meta.RESTScopeRoot,
			nfd.SchemeGroupVersion.WithKind("NodeFeature"):     meta.RESTScopeNamespace,
			nfd.SchemeGroupVersion.WithKind("NodeFeatureRule"): meta.RESTScopeRoot,
		}),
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
