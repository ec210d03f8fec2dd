package relay

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/handoff"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/labels"
	"github.com/slurmgate/slurmgate/internal/nodefacts"
)

// rootCA is mounted by every Pod that has a token, and no gate waits for it.
const rootCA = "kube-root-ca.crt"

// isWaiting reports whether a kubelet has the Pod, and its gate has yet to open.
func isWaiting(pod *corev1.Pod) bool {
	return pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil && !hasOpened(pod)
}

func hasOpened(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.InitContainerStatuses, func(s corev1.ContainerStatus) bool {
		return s.Name == handoff.GateName && s.State.Terminated != nil && s.State.Terminated.ExitCode == 0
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
func factsLimits(pod *corev1.Pod) (limits corev1.ResourceList, wanted bool) {
	i := slices.IndexFunc(pod.Spec.Containers, takesFacts)
	if i < 0 {
		return nil, false
	}
	limits = corev1.ResourceList{}
	if pod.Spec.Resources != nil {
		maps.Copy(limits, pod.Spec.Resources.Limits)
	}
	maps.Copy(limits, pod.Spec.Containers[i].Resources.Limits)
	return limits, true
}

func takesFacts(c corev1.Container) bool { return slices.ContainsFunc(c.Env, nodefacts.Receives) }

// trimPod leaves only what this package reads.
func trimPod(pod *corev1.Pod) {
	trimmed := corev1.Pod{ObjectMeta: kube.Identity(pod)}
	if hasOpened(pod) {
		trimmed.Status.InitContainerStatuses = openMarker
	}
	if isWaiting(pod) {
		trimmed.Spec.NodeName, trimmed.CreationTimestamp = pod.Spec.NodeName, pod.CreationTimestamp
		trimmed.Labels = map[string]string{string(labels.Role): pod.Labels[string(labels.Role)]}
		trimmed.Annotations = map[string]string{}
		for key, value := range pod.Annotations {
			if strings.HasPrefix(key, labels.Prefix) {
				trimmed.Annotations[key] = value
			}
		}
		for _, name := range configMapsOf(pod) {
			source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}
			trimmed.Spec.Volumes = append(trimmed.Spec.Volumes, corev1.Volume{VolumeSource: corev1.VolumeSource{ConfigMap: source}})
		}
		if limits, wanted := factsLimits(pod); wanted {
			trimmed.Spec.Containers = []corev1.Container{{Env: factsMarker, Resources: corev1.ResourceRequirements{Limits: limits}}}
		}
	}
	*pod = trimmed
}

// factsMarker stands for the environment of a container that takes facts.
var factsMarker = []corev1.EnvVar{{ValueFrom: &corev1.EnvVarSource{FieldRef: nodefacts.AnnotationField(nodefacts.Variables[0].Annotation)}}}

// openMarker stands for the statuses of a Pod whose gate has opened.
var openMarker = []corev1.ContainerStatus{{Name: handoff.GateName, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}}}
