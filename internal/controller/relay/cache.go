package relay

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	k8slabels "k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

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
	byConfigMap = "configMap"
	byNode      = "node"
)

func cachePods(ctx context.Context, mgr manager.Manager, namespace string) (store[*slurmPod], error) {
	hasRole, err := k8slabels.Parse(string(labels.Role))
	if err != nil {
		return store[*slurmPod]{}, err
	}
	pods, err := newStore(ctx, mgr, namespace, &corev1.Pod{}, condensePod,
		cache.Options{DefaultLabelSelector: hasRole, DefaultFieldSelector: fields.ParseSelectorOrDie("status.phase=Pending,spec.nodeName!=")})
	if err != nil {
		return pods, err
	}
	return pods, pods.AddIndexers(toolscache.Indexers{
		byConfigMap: func(object any) (keys []string, _ error) {
			pod := object.(*slurmPod)
			for _, name := range pod.configMaps {
				keys = append(keys, toolscache.NewObjectName(pod.Namespace, name).String())
			}
			return keys, nil
		},
		byNode: func(object any) ([]string, error) {
			if pod := object.(*slurmPod); pod.container != nil {
				return []string{pod.node}, nil
			}
			return nil, nil
		},
	})
}

// node is as much of a Node as the relay reads.
type node struct {
	metav1.PartialObjectMetadata
	gres.Host
}

func cacheNodes(ctx context.Context, mgr manager.Manager, topologyLabels []string) (store[*node], error) {
	condense := func(n *corev1.Node) *node { return &node{identity(n), gres.HostOf(n, topologyLabels)} }
	return newStore(ctx, mgr, "", &corev1.Node{}, condense, cache.Options{})
}

// cacheConfigMaps drops even the annotations, in which kubectl keeps a copy of the content.
func cacheConfigMaps(mgr manager.Manager, namespace string) (cache.Cache, error) {
	return addCache(mgr, namespace, cache.Options{DefaultTransform: kube.Trimming(func(m *metav1.PartialObjectMetadata) { m.ObjectMeta = kube.Identity(m) })})
}

func identity(object metav1.Object) metav1.PartialObjectMetadata {
	return metav1.PartialObjectMetadata{ObjectMeta: kube.Identity(object)}
}

// configMapMetadata returns an empty object by which the client reads or writes only the metadata of a ConfigMap.
func configMapMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}}
}
