package autoscaler

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// rules are what the two autoscalers differ in.
type rules struct {
	// name is the source of its Events.
	name string
	// template returns what it expects of a group's next Node.
	template func(*group, time.Time) *corev1.Node
	// ignores reports whether it neither adds a Node for a Pod, nor keeps one.
	ignores func(*corev1.Pod) bool
	// pause returns how long a group gets no order after one has failed.
	pause func(last time.Duration) time.Duration

	order, refusal eventRule
	// nominatesFirst is set if Pods hear of an order before the cloud does, and if an order that is late is just sent again.
	nominatesFirst bool
	// ordered and refused make the messages of those Events.
	ordered func(g *group, by int) string
	refused func(causes []cause) string

	// holdAnnotation keeps a Node that has it with the value "true".
	holdAnnotation string
	// holds says why a Pod keeps its Node, if it does.
	holds func(*corev1.Pod, *cluster, time.Time) string
	// mostUsed is the highest share of a Node that Pods may request for it to be removed.
	mostUsed float64
	// unneededTime is how long a Node must be unneeded, and restTime how long ago a group must have grown.
	unneededTime, restTime time.Duration
	// taint is on a Node while it is removed.
	taint corev1.Taint
	// awaits reports whether it evicts a Pod, and waits for its end, before it gives the machine back.
	awaits func(*corev1.Pod) bool
	// mostGrace cuts a Pod's grace period short. Nil is no limit.
	mostGrace *int64
}

func ownerKind(pod *corev1.Pod) string {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.Kind
	}
	return ""
}

func isMirror(pod *corev1.Pod) bool {
	_, is := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return is
}

// budgetOf reports whether a PodDisruptionBudget covers the Pod, and whether one forbids its eviction.
func (c *cluster) budgetOf(pod *corev1.Pod) (covered, spent bool) {
	for _, budget := range c.budgets {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err == nil && budget.Namespace == pod.Namespace && selector.Matches(labels.Set(pod.Labels)) {
			covered, spent = true, spent || budget.Status.DisruptionsAllowed < 1
		}
	}
	return covered, spent
}

func hasTaint(node *corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
}
