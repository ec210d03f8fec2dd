package nodefeatures

import (
	"context"
	"fmt"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
)

// api is the sources' way to the API server.
type api struct {
	core   rest.Interface
	events events.EventRecorder
}

// mirror keeps a value for each object that one watch yields. Every input has
// its own, so that a namespace which may not be read holds up no other source.
type mirror[O metav1.Object, V comparable] struct {
	// value reduces an object to what matters. The zero one drops it.
	value func(O) V
	// changed gets all values by name. It must not keep the map.
	changed func(map[string]V)
	values  map[string]V
}

func (m *mirror[O, V]) set(name string, value V) {
	var none V
	if m.values[name] == value {
		return
	}
	if m.values[name] = value; value == none {
		delete(m.values, name)
	}
	m.changed(m.values)
}

// These four make a mirror a reflector's store. A reflector passes only objects of its type.

func (m *mirror[O, V]) Add(object any) error { return m.Update(object) }

func (m *mirror[O, V]) Update(object any) error {
	m.set(object.(O).GetName(), m.value(object.(O)))
	return nil
}

func (m *mirror[O, V]) Delete(object any) error {
	m.set(object.(O).GetName(), *new(V))
	return nil
}

func (m *mirror[O, V]) Replace(objects []any, _ string) error {
	m.values = map[string]V{}
	for _, object := range objects {
		if value := m.value(object.(O)); value != *new(V) {
			m.values[object.(O).GetName()] = value
		}
	}
	m.changed(m.values)
	return nil
}

func (*mirror[O, V]) Resync() error { return nil }

// watch fills a store until ctx ends, and tells failed why it cannot.
func (a api) watch(ctx context.Context, resource, namespace string, selector metav1.ListOptions, example runtime.Object, store cache.ReflectorStore, failed func(error)) {
	lister := cache.NewFilteredListWatchFromClient(a.core, resource, namespace, func(options *metav1.ListOptions) {
		options.LabelSelector, options.FieldSelector = selector.LabelSelector, selector.FieldSelector
	})
	// The usual back-off grows to a minute, which a role that is bound later would have to wait out.
	backoff := wait.Backoff{Duration: time.Second, Jitter: 1, Steps: math.MaxInt}
	reflector := cache.NewReflectorWithOptions(lister, example, store, cache.ReflectorOptions{Name: resource + " in " + namespace, Backoff: &backoff})
	wait.JitterUntilWithContext(ctx, func(ctx context.Context) {
		if err := reflector.ListAndWatchWithContext(ctx); err != nil && ctx.Err() == nil {
			failed(fmt.Errorf("cannot watch %s in the namespace %s: %w", resource, namespace, err))
		}
	}, backoff.Duration, backoff.Jitter, true)
}

// followConfigMap calls read with each state of a ConfigMap, which is nil while
// there is none. If that fails, the ConfigMap gets an Event, where its editor will look.
func (a api) followConfigMap(ctx context.Context, name types.NamespacedName, read func(*corev1.ConfigMap) error, failed func(error)) {
	reported := ""
	store := &mirror[*corev1.ConfigMap, *corev1.ConfigMap]{
		value: func(configMap *corev1.ConfigMap) *corev1.ConfigMap { return configMap },
		changed: func(all map[string]*corev1.ConfigMap) {
			configMap := all[name.Name]
			err := read(configMap)
			if err == nil {
				return
			}
			failed(fmt.Errorf("the ConfigMap %s: %w", name, err))
			if configMap != nil && configMap.ResourceVersion != reported {
				reported = configMap.ResourceVersion
				a.events.Eventf(configMap, nil, corev1.EventTypeWarning, "InvalidConfig", "Read", "%.240s; the nodes' labels stay as they are", err.Error())
			}
		},
	}
	selector := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name.Name).String()}
	a.watch(ctx, "configmaps", name.Namespace, selector, &corev1.ConfigMap{}, store, failed)
}

// filesOf returns a ConfigMap's keys. kubectl puts a file that is not UTF-8 among the binary ones.
func filesOf(configMap *corev1.ConfigMap) map[string][]byte {
	files := map[string][]byte{}
	if configMap != nil {
		for name, text := range configMap.Data {
			files[name] = []byte(text)
		}
		for name, content := range configMap.BinaryData {
			files[name] = content
		}
	}
	return files
}
