package relay

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/internal/kube/refresh"
)

// nudgeAnnotation is what the relay changes to have a waiting Pod's volumes refreshed. refresh.Next gives its values.
const nudgeAnnotation = labels.Prefix + "config-seen"

// reconciler annotates the Pods of one namespace, or of all.
type reconciler struct {
	client     client.Client
	clock      clock.PassiveClock
	pods       store[*slurmPod]
	nodes      store[*node]
	configMaps store[*configMap]
	claims     claims
	holds      *holds
	election   *election
	limiter    writeLimiter
}

// Reconcile writes only what has changed. It reads only from memory, but for resource claims.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (result reconcile.Result, _ error) {
	pod, ok := r.pods.get(request.Namespace, request.Name)
	if !ok || !pod.isWaiting() && pod.sleeper == nil || !r.election.mayWrite() {
		return result, nil
	}
	changes := map[string]string{}
	if node, ok := r.nodes.get("", pod.node); ok && pod.container != nil {
		changes, result.RequeueAfter = r.factsChanges(ctx, pod, node)
	} else if pod.sleeper != nil {
		changes, result.RequeueAfter = r.requestChanges(ctx, pod)
	}
	if len(pod.configMaps) > 0 {
		nudge, again := refresh.Next(pod.nudge, r.configDigest(pod), r.clock.Now())
		if again > 0 && (result.RequeueAfter == 0 || again < result.RequeueAfter) {
			result.RequeueAfter = again
		}
		if nudge != pod.nudge {
			changes[nudgeAnnotation] = nudge
		}
	}
	if len(changes) == 0 {
		return result, nil
	}
	if !r.limiter.allow(string(pod.UID)) {
		return reconcile.Result{RequeueAfter: writeInterval}, nil
	}
	if problem := changes[gres.ProblemAnnotation]; problem != "" {
		log.FromContext(ctx).Info("the Pod waits, because its facts are not known", "reason", problem)
	}
	if len(pod.configMaps) == api.MaxCopies {
		log.FromContext(ctx).Info("the Pod has reached the limit of ConfigMaps that the relay follows; changes of any others take up to 90 s to reach it", "limit", api.MaxCopies)
	}
	// The write comes back as an event, which schedules the nudge's repeat and the next look at the claims.
	return reconcile.Result{}, r.annotate(ctx, pod, changes)
}

// configDigest changes whenever one of the Pod's ConfigMaps is created, changed or deleted.
func (r *reconciler) configDigest(pod *slurmPod) string {
	versions := make([]string, len(pod.configMaps))
	for i, name := range pod.configMaps {
		if configMap, exists := r.configMaps.get(pod.Namespace, name); exists {
			versions[i] = configMap.ResourceVersion
		}
	}
	return fmt.Sprintf("%016x", digest(versions))
}

// annotate writes only if the Pod is still as the cache has it.
func (r *reconciler) annotate(ctx context.Context, pod *slurmPod, annotations map[string]string) error {
	err := refresh.Pod(ctx, r.client, refresh.Target{Namespace: pod.Namespace, Name: pod.Name, ResourceVersion: pod.ResourceVersion}, annotations)
	// After a conflict the newer Pod is on its way to the cache, and may have stopped waiting.
	if apierrors.IsConflict(err) {
		return nil
	}
	return err
}
