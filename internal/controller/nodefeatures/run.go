// Package nodefeatures is slurmgate serve cluster-source. It knows what no
// single host does (the node config, storage Pods, Slurm's partitions) and
// publishes that as NodeFeature objects, from which NFD writes the Nodes.
package nodefeatures

import (
	"context"
	"errors"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	k8slabels "k8s.io/apimachinery/pkg/labels"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/nodelabels"
	"github.com/slurmgate/slurmgate/internal/server"
)

const (
	name         = "slurmgate-cluster-source"
	metricPrefix = "slurmgate_cluster_source_"
)

// Run publishes until ctx ends, or the lease is lost.
func Run(ctx context.Context, cluster *rest.Config, options Options, log logr.Logger) error {
	mgr, err := NewManager(cluster, options, log)
	if err != nil {
		return err
	}
	registry := prometheus.NewRegistry()
	if err := SetupWithManager(ctx, mgr, options, clock.RealClock{}, registry); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return server.Status{MetricsAddress: options.MetricsAddress, HealthAddress: options.HealthAddress, Metrics: registry}.Start(ctx, group, log)
	})
	group.Go(func() error { return mgr.Start(ctx) })
	return group.Wait()
}

// NewManager returns a manager with the cache that SetupWithManager needs.
func NewManager(cluster *rest.Config, o Options, log logr.Logger) (manager.Manager, error) {
	ours, err := k8slabels.Parse(SourceLabel)
	if err != nil {
		return nil, err
	}
	return kube.NewManager(cluster, manager.Options{
		Logger:         log,
		LeaderElection: o.LeaderElect, LeaderElectionID: name, LeaderElectionNamespace: o.Namespace, LeaderElectionReleaseOnCancel: true,
		Cache: cache.Options{ByObject: map[client.Object]cache.ByObject{
			&corev1.Node{}:         {Transform: kube.Trimming(trimNode)},
			&nfd.NodeFeature{}:     {Transform: kube.Trimming(trimNodeFeature), Label: ours, Namespaces: map[string]cache.Config{o.Namespace: {}}},
			&nfd.NodeFeatureRule{}: {Field: fields.OneTermEqualSelector("metadata.name", ruleName(o.Namespace))},
		}},
	})
}

func trimNode(node *corev1.Node) {
	trimmed := corev1.Node{ObjectMeta: kube.Identity(node), Status: corev1.NodeStatus{Addresses: node.Status.Addresses, Capacity: node.Status.Capacity}}
	trimmed.Labels = nodelabels.Pack(node.Labels)
	*node = trimmed
}

// SetupWithManager adds the cluster source's controllers to a manager from NewManager.
func SetupWithManager(ctx context.Context, mgr manager.Manager, options Options, clock clock.Clock, metrics prometheus.Registerer) error {
	s, err := options.parse()
	if err != nil {
		return err
	}
	objects := store{
		client: mgr.GetClient(), live: mgr.GetAPIReader(), namespace: s.Namespace, owner: s.Owner, ownerReferences: utilcache.NewExpiringWithClock(clock),
		writes: prometheus.NewCounter(prometheus.CounterOpts{Name: metricPrefix + "writes_total", Help: "Requests to create, update or delete one of NFD's objects."}),
	}
	sources, err := s.sources(ctx, mgr)
	if err != nil {
		return err
	}
	if s.Skippy {
		sources = append(sources, skippySource(objects))
	}
	status := &status{store: objects, settings: s, sources: sources, events: mgr.GetEventRecorder(name)}
	orphans := &orphanReconciler{objects, sources, make(trigger, 1)}
	errs := []error{metrics.Register(objects.writes), orphans.SetupWithManager(mgr), ruleReconciler{objects}.SetupWithManager(mgr)}
	for _, each := range sources {
		input := &inputReconciler{source: each, referee: status, clock: clock, interval: s.UpdateInterval}
		output := &publisher{objects, each, status, orphans.wake}
		errs = append(errs, input.SetupWithManager(mgr), output.SetupWithManager(mgr), metrics.Register(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: metricPrefix + "stale_seconds", ConstLabels: prometheus.Labels{"source": string(each.id)},
			Help: "How long ago a source's input was last good. Zero while it is, and on a replica that does not lead.",
		}, func() float64 { return each.staleSeconds(clock.Now()) })))
	}
	return errors.Join(errs...)
}

// sources returns those that read an input.
func (s settings) sources(ctx context.Context, mgr manager.Manager) ([]*source, error) {
	var sources []*source
	var errs []error
	add := func(each *source, err error) { sources, errs = append(sources, each), append(errs, err) }
	if s.nodeConfig.Name != "" {
		add(s.configSource(ctx, mgr))
	}
	for _, namespace := range s.StorageNamespaces {
		add(s.storageSource(ctx, mgr, namespace))
	}
	for _, cluster := range s.clusters {
		add(s.partitionSource(ctx, mgr, cluster))
	}
	return sources, errors.Join(errs...)
}
