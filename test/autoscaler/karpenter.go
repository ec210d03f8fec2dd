package autoscaler

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
)

const doNotDisrupt = "karpenter.sh/do-not-disrupt"

var disrupted = corev1.Taint{Key: "karpenter.sh/disrupted", Effect: corev1.TaintEffectNoSchedule}

// NewKarpenter returns a stand-in for Karpenter. Each group is a NodePool.
func NewKarpenter(client kubernetes.Interface, groups ...Group) *Autoscaler {
	return newAutoscaler(rules{
		name: "karpenter", template: declaredTemplate,
		ignores: func(*corev1.Pod) bool { return false },
		// Each cloud provider chooses for how long an offering counts as unavailable.
		pause:          func(time.Duration) time.Duration { return 3 * time.Minute },
		order:          eventRule{corev1.EventTypeNormal, "Nominated", 2 * time.Minute},
		refusal:        eventRule{corev1.EventTypeWarning, "FailedScheduling", 5 * time.Minute},
		ordered:        func(g *group, _ int) string { return "Pod should schedule on: nodeclaim/" + g.Name + "-x7k2p" },
		refused:        listCauses,
		nominatesFirst: true,
		holdAnnotation: doNotDisrupt, holds: blocksDisruption, mostUsed: 1, taint: disrupted,
		awaits: func(pod *corev1.Pod) bool { return !isMirror(pod) && !tolerates(pod, disrupted) },
	}, client, groups)
}

// declaredTemplate has only what the NodePool declares. Karpenter learns nothing from real Nodes.
func declaredTemplate(g *group, _ time.Time) *corev1.Node {
	template := g.Template.DeepCopy()
	template.Name, template.Labels["karpenter.sh/nodepool"] = "nodeclaim-"+g.Name, g.Name
	return template
}

func listCauses(causes []cause) string {
	texts := map[cause]string{
		backedOff: "no instance type has the required offering, requirements=, resources={}", full: "all available instance types exceed limits for nodepool",
		tooSmall: "no instance type has enough resources, requirements=, resources={}", otherLabels: "incompatible requirements", tainted: "did not tolerate taint",
	}
	var items []string
	for _, each := range causes {
		items = append(items, texts[each])
	}
	return "Failed to schedule pod, " + strings.Join(slices.Compact(items), "; ")
}

// blocksDisruption knows no local storage and no owner. A DaemonSet's Pod counts, and a deleted Pod does not.
func blocksDisruption(pod *corev1.Pod, c *cluster, _ time.Time) string {
	switch _, spent := c.budgetOf(pod); {
	case pod.DeletionTimestamp != nil:
		return ""
	case pod.Annotations[doNotDisrupt] == "true":
		return "must not be disrupted"
	case spent && !isMirror(pod) && !tolerates(pod, disrupted):
		return "has no disruption budget left"
	}
	return ""
}
