package health

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/lifecycle"
)

// Karpenter's repair deletes a Node's Pods with a grace period of 1 s, and announces nothing. So its rules are followed here.
const (
	nodePoolLabel = "karpenter.sh/nodepool"
	// repairPercent of a NodePool, rounded up, may be unhealthy. With more, Karpenter repairs none.
	repairPercent = 20
	// repairNotice is how long before the repair a machine counts as ending.
	repairNotice = 10 * time.Minute
)

// patience is how long Karpenter on AWS bears a bad condition.
var patience = map[corev1.NodeConditionType]time.Duration{
	"AcceleratedHardwareReady": 10 * time.Minute,
	corev1.NodeReady:           30 * time.Minute, "ContainerRuntimeReady": 30 * time.Minute, "KernelReady": 30 * time.Minute,
	"NetworkingReady": 30 * time.Minute, "StorageReady": 30 * time.Minute,
}

func needsRepair(c corev1.NodeCondition) bool {
	return patience[c.Type] > 0 && (c.Status == corev1.ConditionFalse || c.Type == corev1.NodeReady && c.Status == corev1.ConditionUnknown)
}

// poolsInRepair returns the NodePools whose unhealthy Nodes Karpenter would replace.
func poolsInRepair(nodes []corev1.Node) map[string]bool {
	all, unhealthy, repairing := map[string]int{}, map[string]int{}, map[string]bool{}
	for i := range nodes {
		pool := nodes[i].Labels[nodePoolLabel]
		if all[pool]++; slices.ContainsFunc(nodes[i].Status.Conditions, needsRepair) {
			unhealthy[pool]++
		}
	}
	for pool, n := range unhealthy {
		repairing[pool] = pool != "" && n <= (all[pool]*repairPercent+99)/100
	}
	return repairing
}

// addRepair goes by lastTransitionTime, as Karpenter does.
func addRepair(h *lifecycle.Health, node *corev1.Node, now time.Time) {
	for _, c := range node.Status.Conditions {
		deadline := c.LastTransitionTime.Add(patience[c.Type])
		if needsRepair(c) && !h.Ignores(string(c.Type)) && (patience[c.Type] <= repairNotice || deadline.Sub(now) <= repairNotice) {
			h.Ending = lifecycle.NewSignal(string(c.Type), c.Reason, "Karpenter's repair can remove the Node at "+deadline.UTC().Format(time.RFC3339)+": "+c.Message)
		}
	}
}
