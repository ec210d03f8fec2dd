package relay

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	k8slabels "k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/internal/kube"
)

// store reads a cache whose transform condenses each object into a T. The cache's
// own Get returns only API types, and an empty corev1.Pod alone takes over 1 KiB.
type store[T client.Object] struct{ toolscache.SharedIndexInformer }

func newStore[Whole, T client.Object](ctx context.Context, mgr manager.Manager, namespace string, kind Whole, condense func(Whole) T, options cache.Options) (s store[T], err error) {
	options.DefaultTransform = func(object any) (any, error) {
		if whole, ok := object.(Whole); ok {
			return condense(whole), nil
		}
		return object, nil
	}
	options.NewInformer = func(source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, _ toolscache.Indexers) toolscache.SharedIndexInformer {
		s.SharedIndexInformer = toolscache.NewSharedIndexInformer(source, kind, resync, toolscache.Indexers{})
		return s.SharedIndexInformer
	}
	added, err := addCache(mgr, namespace, options)
	if err != nil {
		return s, err
	}
	_, err = added.GetInformer(ctx, kind, cache.BlockUntilSynced(false))
	return s, err
}

func (s store[T]) get(namespace, name string) (T, bool) {
	object, _, _ := s.GetStore().GetByKey(toolscache.NewObjectName(namespace, name).String()) // A store in memory does not fail.
	typed, ok := object.(T)
	return typed, ok
}

// by returns the objects that an index has for a name.
func (s store[T]) by(index, namespace, name string) []T {
	objects, _ := s.GetIndexer().ByIndex(index, toolscache.NewObjectName(namespace, name).String()) // The index exists.
	typed := make([]T, len(objects))
	for i, object := range objects {
		typed[i] = object.(T)
	}
	return typed
}

// awaited is a source that its controller waits for. Until a store has synced, everything in it looks absent.
type awaited struct{ *source.Informer }

// WaitForSync implements source.SyncingSource.
func (a awaited) WaitForSync(ctx context.Context) error {
	toolscache.WaitForCacheSync(ctx.Done(), a.Informer.Informer.HasSynced)
	return nil
}

func (s store[T]) awaited(handler handler.EventHandler, predicates ...predicate.Predicate) awaited {
	return awaited{&source.Informer{Informer: s.SharedIndexInformer, Handler: handler, Predicates: predicates}}
}

// addCache adds a cache that logs a missing role with its namespace, and keeps trying.
func addCache(mgr manager.Manager, namespace string, options cache.Options) (cache.Cache, error) {
	options.DefaultWatchErrorHandler = func(ctx context.Context, reflector *toolscache.Reflector, err error) {
		if namespace == "" || !apierrors.IsForbidden(err) {
			toolscache.DefaultWatchErrorHandler(ctx, reflector, err)
			return
		}
		mgr.GetLogger().Error(err, "the relay cannot serve this namespace; bind the ClusterRole slurmgate-relay in it, or remove it from --relay-namespaces", "namespace", namespace)
	}
	return kube.AddCache(mgr, namespace, options)
}

// The indexes of Pods.
const (
	// byConfigMap has the waiting Pods, for all of their ConfigMaps.
	byConfigMap = "configMap"
	// byConfig has every Pod, for the ConfigMaps that hold its Slurm configuration.
	byConfig = "config"
	byNode   = "node"
	// byNamespace has the Pods that have an address.
	byNamespace = "namespace"
	// byPinnedNode has the workers that need their Node pinned.
	byPinnedNode = "pinned"
	// byHold has the workers that declare GPUs, for their Node and for the ResourceClaims that they name.
	byHold = "hold"
)

// byNFD is an index of Nodes. Its one value has those that NFD has labelled.
const byNFD = "nfd"

func cachePods(ctx context.Context, mgr manager.Manager, namespace string) (store[*slurmPod], error) {
	hasRole, err := k8slabels.Parse(string(labels.Role))
	if err != nil {
		return store[*slurmPod]{}, err
	}
	pods, err := newStore(ctx, mgr, namespace, &corev1.Pod{}, condensePod,
		cache.Options{DefaultLabelSelector: hasRole, DefaultFieldSelector: fields.ParseSelectorOrDie("status.phase!=Succeeded,status.phase!=Failed")})
	if err != nil {
		return pods, err
	}
	return pods, pods.AddIndexers(toolscache.Indexers{
		byConfigMap: func(object any) ([]string, error) {
			pod := object.(*slurmPod)
			return keysOf(pod.Namespace, pod.configMaps), nil
		},
		byConfig: func(object any) ([]string, error) {
			pod := object.(*slurmPod)
			return keysOf(pod.Namespace, pod.config), nil
		},
		byNamespace: func(object any) ([]string, error) {
			if pod := object.(*slurmPod); pod.hostname != "" {
				return []string{pod.Namespace}, nil
			}
			return nil, nil
		},
		byPinnedNode: func(object any) ([]string, error) {
			if pod := object.(*slurmPod); pod.pins != "" {
				return []string{pod.pins}, nil
			}
			return nil, nil
		},
		byHold: func(object any) ([]string, error) {
			pod := object.(*slurmPod)
			return holdKeys(pod, pod.hold), nil
		},
		byNode: func(object any) ([]string, error) {
			if pod := object.(*slurmPod); pod.container != nil {
				return []string{pod.node}, nil
			}
			return nil, nil
		},
	})
}

func keysOf(namespace string, names []string) (keys []string) {
	for _, name := range names {
		keys = append(keys, toolscache.NewObjectName(namespace, name).String())
	}
	return keys
}

// node is as much of a Node as the relay reads.
type node struct {
	metav1.PartialObjectMetadata
	gres.Host
	labelling labelling
	pinned    [len(pins)]pinned
}

func cacheNodes(ctx context.Context, mgr manager.Manager, topologyLabels []string) (store[*node], error) {
	condense := func(n *corev1.Node) *node {
		return &node{identity(n), gres.HostOf(n, topologyLabels), labellingOf(n), pinnedOf(n)}
	}
	nodes, err := newStore(ctx, mgr, "", &corev1.Node{}, condense, cache.Options{})
	if err != nil {
		return nodes, err
	}
	return nodes, nodes.AddIndexers(toolscache.Indexers{byNFD: func(object any) ([]string, error) {
		if object.(*node).labelling.byNFD {
			return []string{byNFD}, nil
		}
		return nil, nil
	}})
}

// configMap is as much of a ConfigMap as the relay holds. It reads the content only to copy it.
type configMap struct {
	metav1.PartialObjectMetadata
	// ours is set if it has api.CopyLabel, and kept if it has api.KeptAnnotation, whose value is keptFor.
	ours, kept bool
	keptFor    types.UID
	release    string
}

func cacheConfigMaps(ctx context.Context, mgr manager.Manager, namespace string) (store[*configMap], error) {
	condense := func(m *metav1.PartialObjectMetadata) *configMap {
		c := &configMap{PartialObjectMetadata: identity(m)}
		c.CreationTimestamp, c.DeletionTimestamp = m.CreationTimestamp, m.DeletionTimestamp
		_, c.ours = m.Labels[api.CopyLabel]
		if _, c.kept = m.Annotations[api.KeptAnnotation]; c.kept {
			// Any tenant can write these, so their length is bounded.
			c.keptFor, c.release = types.UID(fmt.Sprintf("%.64s", m.Annotations[api.KeptAnnotation])), fmt.Sprintf("%.16s", m.Annotations[api.ReleaseAnnotation])
		}
		return c
	}
	// With this type, the API server sends only the metadata.
	kind := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}}
	return newStore(ctx, mgr, namespace, kind, condense, cache.Options{})
}

func identity(object metav1.Object) metav1.PartialObjectMetadata {
	return metav1.PartialObjectMetadata{ObjectMeta: kube.Identity(object)}
}
