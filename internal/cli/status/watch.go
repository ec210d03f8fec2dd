package status

import (
	"context"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
)

const (
	// showInterval gathers changes, so that a storm of them costs no more than a few.
	showInterval = 250 * time.Millisecond
	// leaseInterval is how often the Leases and Events are read. No event tells that a Lease has run out.
	leaseInterval = 5 * time.Second
)

type watcher struct {
	client    kubernetes.Interface
	namespace string
	show      func([]Worker) error

	pods  map[types.NamespacedName]*corev1.Pod
	known map[string]surroundings
	// shown is nil until show has been called.
	shown map[types.NamespacedName]Worker
}

// Watch calls show with all workers, and then with those that have changed, until ctx ends.
// It returns an error if the API server is lost. An informer would hide that, and old states would look current.
func Watch(ctx context.Context, client kubernetes.Interface, namespace string, show func([]Worker) error) error {
	w := &watcher{client: client, namespace: namespace, show: show}
	for {
		if err := w.listAndWatch(ctx); ctx.Err() != nil {
			return nil //nolint:nilerr // The user has ended the watch.
		} else if err != nil {
			return err
		}
	}
}

// listAndWatch returns nil when the API server ends the watch, as it does from time to time.
func (w *watcher) listAndWatch(ctx context.Context) error {
	list, err := w.client.CoreV1().Pods(w.namespace).List(ctx, SlurmPods)
	if err != nil {
		return err
	}
	w.pods, w.known = map[types.NamespacedName]*corev1.Pod{}, map[string]surroundings{}
	for i := range list.Items {
		w.pods[nameOf(&list.Items[i])] = &list.Items[i]
	}
	options := SlurmPods
	options.ResourceVersion = list.ResourceVersion
	events, err := w.client.CoreV1().Pods(w.namespace).Watch(ctx, options)
	if err != nil {
		return err
	}
	defer events.Stop()
	results, showTicks, leaseTicks := events.ResultChan(), time.Tick(showInterval), time.Tick(leaseInterval)
	for changed := true; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-leaseTicks:
			clear(w.known)
			changed = true
		case event := <-results:
			pod, isPod := event.Object.(*corev1.Pod)
			switch {
			case !isPod:
				// The next tick paces the new list.
				results = nil
			case event.Type == watch.Deleted:
				delete(w.pods, nameOf(pod))
			default:
				w.pods[nameOf(pod)] = pod
				// The change may be the first by a controller that has just started.
				if WorkerOf(pod, w.known[pod.Namespace].controllers).Unknown == NoController {
					delete(w.known, pod.Namespace)
				}
			}
			changed = true
		case <-showTicks:
			if changed {
				err = w.showChanges(ctx)
			}
			if err != nil || results == nil {
				return err
			}
			changed = false
		}
	}
}

func (w *watcher) showChanges(ctx context.Context) error {
	groups := map[string][]*corev1.Pod{}
	for name, pod := range w.pods {
		groups[name.Namespace] = append(groups[name.Namespace], pod)
	}
	workers, err := workersOf(ctx, w.client, groups, w.known)
	if err != nil {
		return err
	}
	before := w.shown
	w.shown = make(map[types.NamespacedName]Worker, len(workers))
	var changes []Worker
	for _, worker := range workers {
		name := types.NamespacedName{Namespace: worker.Namespace, Name: worker.Pod}
		w.shown[name] = worker
		if !reflect.DeepEqual(before[name], worker) {
			changes = append(changes, worker)
		}
	}
	for name, old := range before {
		if _, exists := w.shown[name]; !exists {
			changes = append(changes, Worker{Namespace: old.Namespace, Pod: old.Pod, Node: old.Node, State: StateUnknown, Deleted: true})
		}
	}
	if len(changes) == 0 && before != nil {
		return nil
	}
	slices.SortFunc(changes, compare)
	return w.show(changes)
}

func nameOf(pod *corev1.Pod) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
}
