// Package relay annotates the Slurm Pods that are waiting at their gate: with
// their node's facts, and whenever one of their ConfigMaps changes, which makes
// the kubelet refresh the volume now and not within the next minute.
package relay

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

// workers is how many Pods are patched at once, when thousands wait for one ConfigMap.
const workers = 16

// relay uses informers directly, because controller-runtime's cache holds only whole API types.
type relay struct {
	client metadata.Interface
	// scopes are by namespace; the empty name stands for all.
	scopes map[string]*scope
	nodes  watched[*node]
	queue  workqueue.TypedRateLimitingInterface[cache.ObjectName]
}

type scope struct {
	pods       watched[*slurmPod]
	configMaps watched[*metav1.ObjectMeta]
}

// Options say where the relay works.
type Options struct {
	// Namespaces limits the relay. With none it serves all.
	Namespaces []string
	// LeaseNamespace is empty for no leader election.
	LeaseNamespace string
	Metrics        prometheus.Registerer
	Log            logr.Logger
}

// Run relays until ctx ends, in the given namespaces or else in all.
//
// Every replica runs it, with no leader: all write the same values, and each
// patch names the version of the Pod that it is for. So losing a replica costs
// no time, and losing the API server cannot end the process that admits Pods.
func Run(ctx context.Context, cluster *rest.Config, o Options) error {
	namespaces, registry, log := o.Namespaces, o.Metrics, o.Log
	cluster = rest.CopyConfig(cluster)
	cluster.ContentType = runtime.ContentTypeProtobuf
	core, err := typedcorev1.NewForConfig(cluster)
	if err != nil {
		return err
	}
	r := &relay{
		scopes: map[string]*scope{},
		queue:  workqueue.NewTypedRateLimitingQueueWithConfig(workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](100*time.Millisecond, 10*time.Second), workqueue.TypedRateLimitingQueueConfig[cache.ObjectName]{Name: "relay"}),
	}
	defer context.AfterFunc(ctx, r.queue.ShutDown)()
	if r.client, err = metadata.NewForConfig(cluster); err != nil {
		return err
	}
	if len(namespaces) == 0 {
		namespaces = []string{metav1.NamespaceAll}
	}
	observer := newObserver(registry)
	for _, namespace := range namespaces {
		r.scopes[namespace] = &scope{
			pods: watchPods(core.RESTClient(), namespace, func(before, after *slurmPod) {
				if observer.observe(before, after); after != nil && after.isWaiting() {
					r.queue.Add(cache.MetaObjectToName(after))
				}
			}),
			configMaps: watchConfigMaps(r.client, namespace, func(before, after *metav1.ObjectMeta) {
				r.revisit(r.scopes[namespace], byConfigMap, cache.MetaObjectToName(cmp.Or(after, before)))
			}),
		}
	}
	r.nodes = watchNodes(core.RESTClient(), func(before, after *node) {
		if after != nil && (before == nil || before.Host != after.Host) {
			for _, s := range r.scopes {
				r.revisit(s, byNode, cache.MetaObjectToName(after))
			}
		}
	})
	r.run(logr.NewContext(ctx, log), log)
	return nil
}

// revisit queues the Pods that an index has for an object.
func (r *relay) revisit(s *scope, index string, object cache.ObjectName) {
	pods, _ := s.pods.GetIndexer().ByIndex(index, object.String()) // The index exists.
	for _, pod := range pods {
		r.queue.Add(cache.MetaObjectToName(pod.(*slurmPod)))
	}
}

// run outlasts a missing role or API server: the informers log what they lack, and try again.
func (r *relay) run(ctx context.Context, log logr.Logger) {
	var all sync.WaitGroup
	defer all.Wait()
	all.Go(func() { r.nodes.RunWithContext(ctx) })
	var synced []cache.InformerSynced
	for _, s := range r.scopes {
		all.Go(func() { s.pods.RunWithContext(ctx) })
		all.Go(func() { s.configMaps.RunWithContext(ctx) })
		synced = append(synced, s.configMaps.HasSynced)
	}
	// Until then every ConfigMap looks absent. A Pod whose Node is not here yet is revisited.
	if !cache.WaitForCacheSync(ctx.Done(), synced...) {
		return
	}
	for range workers {
		all.Go(func() {
			for name, closed := r.queue.Get(); !closed; name, closed = r.queue.Get() {
				if err := r.reconcile(ctx, name); err == nil {
					r.queue.Forget(name)
				} else if ctx.Err() == nil {
					log.Error(err, "cannot annotate a Pod", "pod", name.String())
					r.queue.AddRateLimited(name)
				}
				r.queue.Done(name)
			}
		})
	}
}
