package autoscaler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Ordered reports whether a machine, or room on one, is on its way for a Pod. The events are as for Refusal.
func Ordered(pod *corev1.Pod, events []corev1.Event) bool {
	return pod.Status.NominatedNodeName != "" || slices.ContainsFunc(dialects, func(d dialect) bool {
		_, ordered := d.verdict(events)
		return ordered
	})
}
