package relay

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/internal/kube"
)

// watched is a cache of objects, each condensed into a T as it arrives.
type watched[T metav1.Object] struct{ cache.SharedIndexInformer }

// watch tells changed of each change; before or after is nil if the object was not there.
func watch[Whole runtime.Object, T metav1.Object](source cache.ListerWatcher, kind Whole, condense func(Whole) T, indexers cache.Indexers, changed func(before, after T)) watched[T] {
	informer := cache.NewSharedIndexInformer(source, kind, 0, indexers)
	var none T
	// Neither call fails on an informer that has not started.
	_ = informer.SetTransform(func(object any) (any, error) {
		if whole, ok := object.(Whole); ok {
			return condense(whole), nil
		}
		return object, nil
	})
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(after any) { changed(none, after.(T)) },
		UpdateFunc: func(before, after any) { changed(before.(T), after.(T)) },
		DeleteFunc: func(before any) {
			if missed, ok := before.(cache.DeletedFinalStateUnknown); ok {
				before = missed.Obj
			}
			if last, ok := before.(T); ok {
				changed(last, none)
			}
		},
	})
	return watched[T]{informer}
}

func (w watched[T]) get(name cache.ObjectName) (T, bool) {
	object, _, _ := w.GetStore().GetByKey(name.String()) // A store in memory does not fail.
	typed, ok := object.(T)
	return typed, ok
}

// The indexes of Pods.
const (
	byConfigMap = "configMap"
	byNode      = "node"
)

func watchPods(core rest.Interface, namespace string, changed func(before, after *slurmPod)) watched[*slurmPod] {
	source := cache.NewFilteredListWatchFromClient(core, "pods", namespace, func(options *metav1.ListOptions) {
		options.LabelSelector, options.FieldSelector = string(labels.Role), "status.phase=Pending,spec.nodeName!="
	})
	return watch(source, &corev1.Pod{}, condensePod, cache.Indexers{
		byConfigMap: func(object any) (keys []string, _ error) {
			pod := object.(*slurmPod)
			for _, name := range pod.configMaps {
				keys = append(keys, cache.NewObjectName(pod.Namespace, name).String())
			}
			return keys, nil
		},
		byNode: func(object any) ([]string, error) {
			if pod := object.(*slurmPod); pod.limits != nil {
				return []string{pod.node}, nil
			}
			return nil, nil
		},
	}, changed)
}

// watchConfigMaps drops even the annotations, in which kubectl keeps a copy of the content.
func watchConfigMaps(client metadata.Interface, namespace string, changed func(before, after *metav1.ObjectMeta)) watched[*metav1.ObjectMeta] {
	configMaps := client.Resource(corev1.SchemeGroupVersion.WithResource("configmaps")).Namespace(namespace)
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return configMaps.List(ctx, options)
		},
		WatchFuncWithContext: configMaps.Watch,
	}
	return watch(source, &metav1.PartialObjectMetadata{}, func(m *metav1.PartialObjectMetadata) *metav1.ObjectMeta { return new(kube.Identity(m)) }, nil, changed)
}

type node struct {
	metav1.ObjectMeta
	gres.Host
}

func watchNodes(core rest.Interface, changed func(before, after *node)) watched[*node] {
	source := cache.NewFilteredListWatchFromClient(core, "nodes", "", func(*metav1.ListOptions) {})
	return watch(source, &corev1.Node{}, func(n *corev1.Node) *node { return &node{kube.Identity(n), gres.HostOf(n)} }, nil, changed)
}
