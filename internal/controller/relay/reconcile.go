package relay

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/slurmgate/slurmgate/internal/gres"
)

// reconcile reads only from memory, and writes only what has changed.
func (r *relay) reconcile(ctx context.Context, name cache.ObjectName) error {
	s := cmp.Or(r.scopes[name.Namespace], r.scopes[metav1.NamespaceAll])
	pod, ok := s.pods.get(name)
	if !ok || !pod.isWaiting() {
		return nil
	}
	changes := map[string]string{}
	if node, ok := r.nodes.get(cache.ObjectName{Name: pod.node}); ok {
		changes = pod.newFacts(node.Host)
	}
	if len(pod.configMaps) > 0 {
		nudge, again := nextNudge(pod.nudge, s.configDigest(pod), time.Now())
		if nudge != pod.nudge {
			changes[nudgeAnnotation] = nudge
		}
		if again > 0 {
			r.queue.AddAfter(name, again)
		}
	}
	if len(changes) == 0 {
		return nil
	}
	return r.annotate(ctx, pod, changes)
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

// configDigest changes whenever one of the Pod's ConfigMaps appears, changes or goes.
func (s *scope) configDigest(pod *slurmPod) string {
	versions := make([]string, len(pod.configMaps))
	for i, name := range pod.configMaps {
		if configMap, ok := s.configMaps.get(cache.NewObjectName(pod.Namespace, name)); ok {
			versions[i] = configMap.ResourceVersion
		}
	}
	return fmt.Sprintf("%016x", digest(versions))
}

// annotate goes through pods/status, which cannot change a Pod's images.
func (r *relay) annotate(ctx context.Context, pod *slurmPod, annotations map[string]string) error {
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{ResourceVersion: pod.ResourceVersion, Annotations: annotations}})
	if err != nil {
		return err
	}
	_, err = r.client.Resource(corev1.SchemeGroupVersion.WithResource("pods")).Namespace(pod.Namespace).
		Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	// After a conflict the newer Pod is on its way here, and may have stopped waiting.
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
