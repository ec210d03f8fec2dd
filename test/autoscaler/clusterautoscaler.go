package autoscaler

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
)

// UnneededTime is how long Cluster Autoscaler leaves an unneeded Node, and how long it removes none after a group has grown.
const UnneededTime = 10 * time.Minute

const prefix = "cluster-autoscaler.kubernetes.io/"

// NewClusterAutoscaler returns a stand-in for Cluster Autoscaler.
func NewClusterAutoscaler(client kubernetes.Interface, groups ...Group) *Autoscaler {
	return newAutoscaler(rules{
		name: "cluster-autoscaler", template: learnTemplate,
		ignores: func(pod *corev1.Pod) bool { return pod.Spec.Priority != nil && *pod.Spec.Priority < -10 },
		pause:   func(last time.Duration) time.Duration { return min(max(5*time.Minute, 2*last), 30*time.Minute) },
		order:   eventRule{corev1.EventTypeNormal, "TriggeredScaleUp", 5 * time.Minute},
		refusal: eventRule{corev1.EventTypeNormal, "NotTriggerScaleUp", 5 * time.Minute},
		ordered: func(g *group, by int) string {
			return fmt.Sprintf("pod triggered scale-up: [{%s %d->%d (max: %d)}]", g.Name, g.Target, g.Target+by, g.Max)
		},
		refused:        countCauses,
		holdAnnotation: prefix + "scale-down-disabled", holds: blocksScaleDown,
		mostUsed: 0.5, unneededTime: UnneededTime, restTime: UnneededTime,
		taint:  corev1.Taint{Key: "ToBeDeletedByClusterAutoscaler", Effect: corev1.TaintEffectNoSchedule},
		awaits: func(pod *corev1.Pod) bool { return !isDaemon(pod) && !isMirror(pod) }, mostGrace: new(int64(600)),
	}, client, groups)
}

// learnTemplate prefers a real Node that has been Ready for a minute, then the last such Node, and then the provider's word.
func learnTemplate(g *group, now time.Time) *corev1.Node {
	for _, node := range g.nodes {
		if since, ready := readySince(node); ready && !isStarting(node) && !node.Spec.Unschedulable && now.Sub(since) >= time.Minute {
			g.learnt = node
		}
	}
	template := g.Template.DeepCopy()
	if g.learnt != nil {
		template = g.learnt.DeepCopy()
	}
	template.Name = "template-node-for-" + g.Name
	template.Labels[corev1.LabelHostname] = template.Name
	template.Spec.Taints = slices.DeleteFunc(template.Spec.Taints, func(taint corev1.Taint) bool {
		return isStartupTaint(taint) || taint.Key == "ToBeDeletedByClusterAutoscaler" || strings.HasPrefix(taint.Key, "node.kubernetes.io/")
	})
	return template
}

func countCauses(causes []cause) string {
	texts := map[cause]string{
		backedOff: "in backoff after failed scale-up", full: "max node group size reached", tooSmall: "Insufficient resources",
		otherLabels: "node(s) didn't match Pod's node affinity/selector", tainted: "node(s) had untolerated taint(s)",
	}
	counts := map[cause]int{}
	for _, each := range causes {
		counts[each]++
	}
	var items []string
	// The order is random, as in the real message.
	for each := range maps.Keys(counts) {
		items = append(items, fmt.Sprint(counts[each], " ", texts[each]))
	}
	return "pod didn't trigger scale-up: " + strings.Join(items, ", ")
}

func isDaemon(pod *corev1.Pod) bool {
	return ownerKind(pod) == "DaemonSet" || pod.Annotations[prefix+"daemonset-pod"] == "true"
}

// blocksScaleDown has the rules in their real order. The first that applies counts.
func blocksScaleDown(pod *corev1.Pod, c *cluster, now time.Time) string {
	mark := pod.Annotations[prefix+"safe-to-evict"]
	covered, spent := c.budgetOf(pod)
	switch {
	case isMirror(pod), isOverdue(pod, now), isDaemon(pod), mark == "true":
		return ""
	case mark == "on-completion":
		return "has not completed"
	case !slices.Contains([]string{"ReplicationController", "ReplicaSet", "StatefulSet", "Job"}, ownerKind(pod)):
		return "is not replicated"
	case pod.Namespace == "kube-system" && !covered && now.Sub(pod.CreationTimestamp.Time) < time.Hour:
		return "is a system Pod"
	case mark == "false":
		return "is not safe to evict"
	}
	disposable := strings.Split(pod.Annotations[prefix+"safe-to-evict-local-volumes"], ",")
	for _, volume := range pod.Spec.Volumes {
		onDisk := volume.HostPath != nil || volume.EmptyDir != nil && volume.EmptyDir.Medium != corev1.StorageMediumMemory
		if onDisk && !slices.Contains(disposable, volume.Name) {
			return "has the local storage " + volume.Name
		}
	}
	if spent {
		return "has no disruption budget left"
	}
	return ""
}

// isOverdue adds the grace period to a deletion time that already includes it, as the real rule does.
func isOverdue(pod *corev1.Pod, now time.Time) bool {
	return pod.DeletionTimestamp != nil && now.Sub(pod.DeletionTimestamp.Time) > time.Duration(graceOf(pod)+30)*time.Second
}

func graceOf(pod *corev1.Pod) int64 {
	if own := pod.Spec.TerminationGracePeriodSeconds; own != nil {
		return *own
	}
	return corev1.DefaultTerminationGracePeriodSeconds
}
