// Package relay brings Slurm Pods what they wait for. It makes the accepted copies of their ConfigMaps, and gives them names in DNS.
// It also annotates the Pods that are at their gate: with their node's facts, and whenever one of their
// ConfigMaps changes, which makes the kubelet refresh the volume now and not within the next minute.
// And it annotates the Node of a busy worker whose own mark an autoscaler would overlook.
package relay

import (
	"cmp"
	"context"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	resourceclient "k8s.io/client-go/kubernetes/typed/resource/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/slurmgate/slurmgate/internal/kube"
)

// Options say where the relay works.
type Options struct {
	// Namespaces limits the relay. With none it serves all.
	Namespaces []string
	// LeaseNamespace is empty for no leader election.
	LeaseNamespace string
	// TopologyLabels replace the built-in keys of the Node labels that name switches, from the top to the leaf.
	TopologyLabels []string
	// ConfigMaps, unless nil, follows those of the namespaces.
	ConfigMaps *ConfigMaps
	Metrics    prometheus.Registerer
	Log        logr.Logger
	// Clock is nil for the real one.
	Clock clock.Clock
}

// Run relays until ctx ends. Losing the Lease or the API server does not end it.
func Run(ctx context.Context, cluster *rest.Config, o Options) error {
	mgr, err := kube.NewManager(cluster, manager.Options{Logger: o.Log})
	if err != nil {
		return err
	}
	if err := SetupWithManager(ctx, mgr, o); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// SetupWithManager adds the controllers for each namespace, so that a namespace
// which cannot be read holds up no other. Every replica watches, and one writes.
func SetupWithManager(ctx context.Context, mgr manager.Manager, o Options) error {
	o.Clock = cmp.Or[clock.Clock](o.Clock, clock.RealClock{})
	nodes, err := cacheNodes(ctx, mgr, o.TopologyLabels)
	if err != nil {
		return err
	}
	election, err := newElection(mgr, o)
	if err != nil {
		return err
	}
	resources, err := resourceclient.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	claims := claims{resources, o.Clock, cache.NewExpiringWithClock(o.Clock)}
	if len(o.Namespaces) == 0 {
		o.Namespaces = []string{metav1.NamespaceAll}
	}
	holds := &holds{clock: o.Clock, grants: map[types.UID]grant{}}
	metrics := newMetrics(o.Metrics, o.Clock)
	pods := map[string]store[*slurmPod]{}
	for _, namespace := range o.Namespaces {
		r := &reconciler{client: mgr.GetClient(), clock: o.Clock, nodes: nodes, claims: claims, holds: holds, election: election, limiter: newWriteLimiter(o.Clock, writeBurst, writeInterval)}
		if err := r.setupWithManager(ctx, mgr, namespace, metrics); err != nil {
			return err
		}
		pods[namespace] = r.pods
		holds.stores = append(holds.stores, r.pods)
		known := caches{r.pods, r.configMaps}
		if err := addMirror(mgr, known, election, o.Clock); err != nil {
			return err
		}
		if err := addHosts(mgr, r.pods, election); err != nil {
			return err
		}
		if o.ConfigMaps != nil {
			o.ConfigMaps.namespaces.Store(namespace, known)
		}
	}
	return addPinner(mgr, nodes, pods, election, o.Clock)
}
