package autoscaler

import (
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// cause is why a Node or a group is of no use to a Pod.
type cause int

const (
	fits cause = iota
	otherLabels
	tainted
	tooSmall
	full
	backedOff
)

// slot is a Node, real or expected, with the Pods that it has or will get.
type slot struct {
	node *corev1.Node
	pods []*corev1.Pod
}

func (s *slot) check(pod *corev1.Pod) cause {
	if matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(s.node); !matches {
		return otherLabels
	}
	for _, taint := range s.node.Spec.Taints {
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && !tolerates(pod, taint) {
			return tainted
		}
	}
	total := requests(append(slices.Clip(s.pods), pod))
	for name := range requests([]*corev1.Pod{pod}) {
		if amount := total[name]; amount.Cmp(s.node.Status.Allocatable[name]) > 0 {
			return tooSmall
		}
	}
	return fits
}

// place puts the Pod into the first slot that takes it.
func place(pod *corev1.Pod, slots []*slot) bool {
	i := slices.IndexFunc(slots, func(s *slot) bool { return s.check(pod) == fits })
	if i >= 0 {
		slots[i].pods = append(slots[i].pods, pod)
	}
	return i >= 0
}

// slots returns the Nodes that take Pods.
func (c *cluster) slots() (slots []*slot) {
	for i := range c.nodes {
		if node := &c.nodes[i]; !isStarting(node) && !node.Spec.Unschedulable {
			slots = append(slots, &slot{node, c.on(node)})
		}
	}
	return slots
}

func tolerates(pod *corev1.Pod, taint corev1.Taint) bool {
	return slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(logr.Discard(), &taint, false) })
}

func requests(pods []*corev1.Pod) corev1.ResourceList {
	total := corev1.ResourceList{}
	for _, pod := range pods {
		for name, amount := range resource.PodRequests(pod, resource.PodResourcesOptions{}) {
			amount.Add(total[name])
			total[name] = amount
		}
	}
	return total
}

func readySince(node *corev1.Node) (since time.Time, ready bool) {
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			return c.LastTransitionTime.Time, c.Status == corev1.ConditionTrue
		}
	}
	return since, false
}

func isStartupTaint(taint corev1.Taint) bool {
	return strings.HasPrefix(taint.Key, "startup-taint."+prefix)
}

// isStarting reports whether a Node still counts as an order.
func isStarting(node *corev1.Node) bool {
	_, ready := readySince(node)
	return !ready || hasTaint(node, corev1.TaintNodeNotReady) || slices.ContainsFunc(node.Spec.Taints, isStartupTaint)
}
