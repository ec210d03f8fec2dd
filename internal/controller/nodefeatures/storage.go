package nodefeatures

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8slabels "k8s.io/apimachinery/pkg/labels"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/nodelabels"
)

// storageSource marks the nodes on which a namespace has a ready storage Pod.
func storageSource(a api, namespace string, selector k8slabels.Selector, skippy bool) *source {
	marks := nodelabels.Properties{Labels: map[string]string{string(labels.Object.Key()): labels.True}}
	if skippy {
		marks.Labels[string(labels.SkippyStorage)] = ""
	}
	return &source{id: idOf("storage", namespace), follow: func(ctx context.Context, s *source) {
		store := &mirror[*corev1.Pod, string]{value: servingNode, changed: func(nodeOfPod map[string]string) {
			described := byNode{}
			for _, node := range nodeOfPod {
				described[node] = marks
			}
			s.accept(func([]*corev1.Node, publications) byNode { return described })
		}}
		a.watch(ctx, "pods", namespace, metav1.ListOptions{LabelSelector: selector.String()}, &corev1.Pod{}, store,
			func(err error) { s.reject(err, time.Now()) })
	}}
}

// servingNode returns the node of a Pod that is ready.
func servingNode(pod *corev1.Pod) string {
	if !kube.IsReady(pod) {
		return ""
	}
	return pod.Spec.NodeName
}
