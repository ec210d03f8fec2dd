package relay

import (
	"context"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/slurmgate/slurmgate/internal/gres"
)

// reconciler annotates the Pods of one namespace, or of all.
type reconciler struct {
	client     client.Client
	clock      clock.PassiveClock
	pods       store[*slurmPod]
	nodes      store[*node]
	configMaps cache.Cache
	election   *election
	limiter    writeLimiter
}

// Reconcile reads only from memory, and writes only what has changed.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (result reconcile.Result, err error) {
	pod, ok := r.pods.get(request.Namespace, request.Name)
	if !ok || !pod.isWaiting() || !r.election.mayWrite() {
		return result, nil
	}
	changes := map[string]string{}
	if node, ok := r.nodes.get("", pod.node); ok {
		changes = pod.newFacts(node.Host)
	}
	if len(pod.configMaps) > 0 {
		versions, err := r.configDigest(ctx, pod)
		if err != nil {
			return result, err
		}
		var nudge string
		nudge, result.RequeueAfter = nextNudge(pod.nudge, versions, r.clock.Now())
		if nudge != pod.nudge {
			changes[nudgeAnnotation] = nudge
		}
	}
	if len(changes) == 0 {
		return result, nil
	}
	if !r.limiter.allow(pod.UID) {
		return reconcile.Result{RequeueAfter: writeInterval}, nil
	}
	if len(pod.configMaps) == maxConfigMaps {
		log.FromContext(ctx).Info("the Pod has reached the limit of ConfigMaps that the relay follows; changes of any others take up to 90 s to reach it", "limit", maxConfigMaps)
	}
	// The write comes back as an event, which schedules the nudge's repeat.
	return reconcile.Result{}, r.annotate(ctx, pod, changes)
}

// newFacts returns the annotations that carry the Pod's facts on a host; none if it has those, or takes none.
func (p *slurmPod) newFacts(host gres.Host) map[string]string {
	if p.limits == nil {
		return map[string]string{}
	}
	facts, annotations := host.Facts(p.limits), map[string]string{gres.UIDAnnotation: string(p.UID)}
	for _, variable := range gres.Variables {
		annotations[variable.Annotation] = variable.Value(facts)
	}
	if factsDigest(annotations) == p.delivered {
		clear(annotations)
	}
	return annotations
}

// configDigest changes whenever one of the Pod's ConfigMaps is created, changed or deleted.
func (r *reconciler) configDigest(ctx context.Context, pod *slurmPod) (string, error) {
	versions := make([]string, len(pod.configMaps))
	for i, name := range pod.configMaps {
		configMap := metadataOf("ConfigMap")
		if err := r.configMaps.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: name}, configMap); client.IgnoreNotFound(err) != nil {
			return "", err
		}
		versions[i] = configMap.ResourceVersion
	}
	return fmt.Sprintf("%016x", digest(versions)), nil
}

// annotate goes through pods/status, which cannot change a Pod's images.
func (r *reconciler) annotate(ctx context.Context, pod *slurmPod, annotations map[string]string) error {
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: pod.ResourceVersion, Annotations: annotations}})
	if err != nil {
		return err
	}
	target := metadataOf("Pod")
	target.Namespace, target.Name = pod.Namespace, pod.Name
	err = r.client.Status().Patch(ctx, target, client.RawPatch(types.MergePatchType, patch))
	// After a conflict the newer Pod is on its way to the cache, and may have stopped waiting.
	if apierrors.IsConflict(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}
