package relay

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/slurmgate/slurmgate/internal/nodefacts"
)

// factsInterval is how often a Pod that goes on waiting has its facts worked out again.
const factsInterval = time.Minute

type reconciler struct {
	// client reads from the cache. Nodes are not in it: there are many, and few are asked for.
	client client.Client
	nodes  client.Reader
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (result reconcile.Result, err error) {
	pod := &corev1.Pod{}
	if err := r.client.Get(ctx, request.NamespacedName, pod); err != nil || !isWaiting(pod) {
		return result, client.IgnoreNotFound(err)
	}
	wanted := map[string]string{}
	if names := configMapsOf(pod); len(names) > 0 {
		digest, err := r.digest(ctx, pod.Namespace, names)
		if err != nil {
			return result, err
		}
		wanted[nudgeAnnotation], result.RequeueAfter = nextNudge(pod.Annotations[nudgeAnnotation], digest, time.Now())
	}
	if limits, ok := factsLimits(pod); ok {
		node := &corev1.Node{}
		if err := r.nodes.Get(ctx, client.ObjectKey{Name: pod.Spec.NodeName}, node); err != nil {
			return reconcile.Result{}, err
		}
		facts := nodefacts.Of(node, limits)
		for _, variable := range nodefacts.Variables {
			wanted[variable.Annotation] = variable.Value(facts)
		}
		wanted[nodefacts.UIDAnnotation] = string(pod.UID)
		result.RequeueAfter = cmp.Or(result.RequeueAfter, factsInterval)
	}
	if err := r.annotate(ctx, pod, wanted); err != nil {
		return reconcile.Result{}, err
	}
	return result, nil
}

// digest changes whenever one of the ConfigMaps appears, changes or goes.
func (r *reconciler) digest(ctx context.Context, namespace string, names []string) (string, error) {
	hash := fnv.New64a()
	for _, name := range names {
		configMap := newConfigMap()
		if err := r.client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, configMap); client.IgnoreNotFound(err) != nil {
			return "", err
		}
		fmt.Fprintln(hash, configMap.ResourceVersion)
	}
	return fmt.Sprintf("%016x", hash.Sum64()), nil
}

// annotate goes through pods/status, which cannot change a Pod's images.
func (r *reconciler) annotate(ctx context.Context, pod *corev1.Pod, wanted map[string]string) error {
	maps.DeleteFunc(wanted, func(key, value string) bool { return pod.Annotations[key] == value })
	if len(wanted) == 0 {
		return nil
	}
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: pod.ResourceVersion, Annotations: wanted}})
	if err != nil {
		return err
	}
	err = r.client.Status().Patch(ctx, pod, client.RawPatch(types.MergePatchType, patch))
	if apierrors.IsConflict(err) {
		return nil // The newer Pod is on its way here, and may have stopped waiting.
	}
	return client.IgnoreNotFound(err)
}

const byConfigMap = "configMaps"

func indexConfigMaps(object client.Object) []string {
	if pod, ok := object.(*corev1.Pod); ok {
		return configMapsOf(pod)
	}
	return nil
}

func (r *reconciler) podsMounting(ctx context.Context, configMap client.Object) []reconcile.Request {
	var pods corev1.PodList
	err := r.client.List(ctx, &pods, client.InNamespace(configMap.GetNamespace()), client.MatchingFields{byConfigMap: configMap.GetName()}, client.UnsafeDisableDeepCopy)
	if err != nil {
		ctrllog.FromContext(ctx).Error(err, "cannot find the Pods of a ConfigMap", "configMap", client.ObjectKeyFromObject(configMap))
	}
	requests := make([]reconcile.Request, len(pods.Items))
	for i := range pods.Items {
		requests[i].NamespacedName = client.ObjectKeyFromObject(&pods.Items[i])
	}
	return requests
}
