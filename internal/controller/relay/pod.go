package relay

import (
	"fmt"
	"hash/fnv"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// rootCA is mounted by every Pod that has a token, and no gate waits for it.
const rootCA = "kube-root-ca.crt"

// slurmPod is as much of a Pod as the relay reads. It holds thousands.
type slurmPod struct {
	metav1.ObjectMeta
	opened bool
	// node is set only while a kubelet has the Pod and its gate has yet to open, as is all that follows.
	node string
	// role is empty for a label that is none.
	role       slurm.Role
	configMaps []string
	nudge      string
	// limits is nil unless a container takes facts. delivered is the digest of those that it has.
	limits    corev1.ResourceList
	delivered uint64
}

func (p *slurmPod) isWaiting() bool { return p.node != "" }

func condensePod(pod *corev1.Pod) *slurmPod {
	p := &slurmPod{ObjectMeta: kube.Identity(pod), opened: hasOpened(pod)}
	if p.opened || pod.DeletionTimestamp != nil {
		return p
	}
	p.node, p.CreationTimestamp = pod.Spec.NodeName, pod.CreationTimestamp
	p.role, _ = slurm.ParseRole(pod.Labels[string(labels.Role)])
	p.configMaps, p.nudge = configMapsOf(pod), pod.Annotations[nudgeAnnotation]
	p.limits, p.delivered = factsLimits(pod), factsDigest(pod.Annotations)
	return p
}

// factsDigest changes with any of the annotations that carry facts.
func factsDigest(annotations map[string]string) uint64 {
	texts := []string{annotations[gres.UIDAnnotation]}
	for _, variable := range gres.Variables {
		texts = append(texts, annotations[variable.Annotation])
	}
	return digest(texts)
}

// digest is the same in every replica.
func digest(texts []string) uint64 {
	hash := fnv.New64a()
	for _, text := range texts {
		fmt.Fprintln(hash, text)
	}
	return hash.Sum64()
}

func hasOpened(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.InitContainerStatuses, func(s corev1.ContainerStatus) bool {
		return s.Name == api.GateName && s.State.Terminated != nil && s.State.Terminated.ExitCode == 0
	})
}

// configMapsOf returns the names of the ConfigMaps in a Pod's volumes, sorted.
func configMapsOf(pod *corev1.Pod) []string {
	var names []string
	for _, volume := range pod.Spec.Volumes {
		if volume.ConfigMap != nil {
			names = append(names, volume.ConfigMap.Name)
		}
		if volume.Projected == nil {
			continue
		}
		for _, source := range volume.Projected.Sources {
			if source.ConfigMap != nil && source.ConfigMap.Name != rootCA {
				names = append(names, source.ConfigMap.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// factsLimits returns the limits of the container that takes facts, if one does.
// Where it has none of its own, the Pod's hold.
func factsLimits(pod *corev1.Pod) corev1.ResourceList {
	i := slices.IndexFunc(pod.Spec.Containers, takesFacts)
	if i < 0 {
		return nil
	}
	limits := corev1.ResourceList{}
	if pod.Spec.Resources != nil {
		maps.Copy(limits, pod.Spec.Resources.Limits)
	}
	maps.Copy(limits, pod.Spec.Containers[i].Resources.Limits)
	return limits
}

func takesFacts(c corev1.Container) bool { return slices.ContainsFunc(c.Env, gres.Receives) }
