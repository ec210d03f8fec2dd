// Package autoscaler reads what Cluster Autoscaler and Karpenter report about a Pod that waits for a machine. It does no I/O.
//
// Neither tells the Pod that a cloud is out of stock or over quota. The Pod learns of it one step later:
//
//   - Cluster Autoscaler reports the cloud's error on its status ConfigMap, and leaves the node group alone for 5 to 30 minutes.
//     In its next loop, 10 s later, it tries another group or writes NotTriggerScaleUp with "in backoff after failed scale-up".
//     If the cloud accepts the order and reports no error, that happens only after --max-node-provision-time, 15 minutes.
//   - Karpenter writes InsufficientCapacityError on the NodeClaim, deletes the NodeClaim, and plans for the Pod again within about 10 s.
//     The Pod gets FailedScheduling once the cloud provider has marked every offering that fits as unavailable.
//     After other errors it tries again for ever, with a new NodeClaim every 5 or 15 minutes, and the Pod only gets Nominated.
//
// Both repeat a refusal every 5 minutes, and drop the Events in between.
package autoscaler

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// The reasons of the Events that the autoscalers write on a Pod.
const (
	TriggeredScaleUp  = "TriggeredScaleUp"
	NotTriggerScaleUp = "NotTriggerScaleUp"
	Nominated         = "Nominated"
	// FailedScheduling is also the scheduler's reason for every Pod that has to wait.
	FailedScheduling = "FailedScheduling"
)

// Reasons are the reasons of the Events that Refusal reads.
var Reasons = []string{TriggeredScaleUp, NotTriggerScaleUp, Nominated, FailedScheduling}

// dialect is how one autoscaler reports on a Pod.
type dialect struct {
	// name is the source of the Events.
	name string
	// order and refusal are reasons of Events.
	order, refusal string
	// opening starts a refusal's message. It identifies the managed variants, which have other names.
	opening string
	// causes splits the rest of a refusal's message.
	causes func(message string) []string
	// failure is in a refusal that says that an order has failed. Empty means that every refusal says so.
	failure string
}

var dialects = []dialect{
	{
		name: "cluster-autoscaler", order: TriggeredScaleUp, refusal: NotTriggerScaleUp,
		opening: "pod didn't trigger scale-up", causes: groupCauses, failure: "backoff",
	},
	{name: "karpenter", order: Nominated, refusal: FailedScheduling, opening: "Failed to schedule pod,", causes: poolCauses},
}

// Refusal says whether an autoscaler has given up on finding a machine for an unscheduled Pod now, and why, in one short line.
// The events are those of that Pod, in any order. Where both autoscalers run, the Pod waits for an order by either.
func Refusal(pod *corev1.Pod, events []corev1.Event) (why string, refused bool) {
	if pod.Spec.NodeName != "" || pod.Status.NominatedNodeName != "" || len(pod.Spec.SchedulingGates) > 0 {
		return "", false
	}
	for _, d := range dialects {
		refusal, ordered := d.verdict(events)
		if ordered {
			return "", false
		}
		if refusal != nil && !refused {
			why, refused = d.explain(refusal.Message), true
		}
	}
	return why, refused
}

// verdict returns the refusal that stands, or says that an order stands. An autoscaler that is silent has neither.
func (d dialect) verdict(events []corev1.Event) (refusal *corev1.Event, ordered bool) {
	var orderedAt time.Time
	for _, event := range events {
		if event.Reason == d.order {
			ordered, orderedAt = true, latest(orderedAt, lastSeen(event))
		}
	}
	refusals := 0
	for i, event := range events {
		// Events are dated in whole seconds. In doubt the order is the later one.
		if !d.refuses(event) || ordered && !lastSeen(event).After(orderedAt) {
			continue
		}
		refusals++
		if first := firstSeen(event); first.After(orderedAt) && lastSeen(event).After(first) {
			refusals++
		}
		if refusal == nil || lastSeen(event).After(lastSeen(*refusal)) {
			refusal = &events[i]
		}
	}
	if refusal == nil {
		return nil, ordered
	}
	// A new Node is Ready before it has its labels and GPUs. Meanwhile Cluster Autoscaler takes the order as filled,
	// and may report that the group is full. So that report counts only when it is repeated.
	if ordered && refusals == 1 && !strings.Contains(refusal.Message, d.failure) {
		return nil, true
	}
	return refusal, false
}

func (d dialect) refuses(event corev1.Event) bool {
	return event.Reason == d.refusal &&
		(event.Source.Component == d.name || event.ReportingController == d.name || strings.Contains(event.Message, d.opening))
}

func firstSeen(event corev1.Event) time.Time {
	return latest(event.FirstTimestamp.Time, event.EventTime.Time)
}

// lastSeen reads the dates of both Event APIs.
func lastSeen(event corev1.Event) time.Time {
	last := latest(firstSeen(event), event.LastTimestamp.Time)
	if event.Series != nil {
		last = latest(last, event.Series.LastObservedTime.Time)
	}
	if last.IsZero() {
		return event.CreationTimestamp.Time
	}
	return last
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
