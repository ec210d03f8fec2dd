package nodefeatures

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/nodelabels"
)

// storageSource labels the Nodes on which a namespace has a ready storage Pod.
func (s settings) storageSource(ctx context.Context, mgr manager.Manager, namespace string) (*source, error) {
	marks := nodelabels.Properties{Labels: map[string]string{string(labels.Object.Key()): labels.True}}
	if s.Skippy {
		marks.Labels[string(labels.SkippyStorage)] = ""
	}
	storage := newSource(idOf("storage", namespace), nodelabels.ConfigQuota())
	cached, err := storage.watch(ctx, mgr, namespace, &corev1.Pod{}, cache.Options{DefaultLabelSelector: s.selector, DefaultTransform: kube.Trimming(trimPod)})
	storage.read = func(ctx context.Context) (reading, error) {
		// A cache would hide that the Pods may not be read.
		if err := mgr.GetAPIReader().List(ctx, &corev1.PodList{}, client.InNamespace(namespace), client.Limit(1)); err != nil {
			return reading{}, refusal{ReasonUnreadable, fmt.Errorf("cannot read the Pods of the namespace %s: %w", namespace, err)}
		}
		var pods corev1.PodList
		err := cached.List(ctx, &pods)
		byNode := map[string]nodelabels.Properties{}
		for i := range pods.Items {
			if pod := &pods.Items[i]; kube.IsReady(pod) {
				byNode[pod.Spec.NodeName] = marks
			}
		}
		return reading{describe: func(node *corev1.Node) nodelabels.Properties { return byNode[node.Name] }}, err
	}
	return storage, err
}

func trimPod(pod *corev1.Pod) {
	trimmed := corev1.Pod{ObjectMeta: kube.Identity(pod), Spec: corev1.PodSpec{NodeName: pod.Spec.NodeName}}
	if kube.IsReady(pod) {
		trimmed.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	*pod = trimmed
}
