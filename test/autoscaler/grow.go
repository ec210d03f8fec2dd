package autoscaler

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// grow sends at most one order in a scan. It refuses Pods only in a scan that sends none.
func (a *Autoscaler) grow(ctx context.Context, c *cluster) error {
	slots := c.slots()
	for _, g := range a.groups {
		if err := a.dropFailedOrders(ctx, g); err != nil {
			return err
		}
		template := a.template(g, a.now)
		for range g.Target - len(slices.DeleteFunc(slices.Clone(g.nodes), isStarting)) {
			slots = append(slots, &slot{node: template})
		}
	}
	var waiting []*corev1.Pod
	for i := range c.pods {
		if pod := &c.pods[i]; isUnschedulable(pod) && !a.ignores(pod) && !place(pod, slots) {
			waiting = append(waiting, pod)
		}
	}
	for _, g := range a.groups {
		if helped, nodes := a.pack(g, waiting); nodes > 0 {
			return a.send(ctx, g, nodes, helped)
		}
	}
	var errs error
	for _, pod := range waiting {
		var causes []cause
		for _, g := range a.groups {
			causes = append(causes, a.causeOf(g, pod))
		}
		errs = errors.Join(errs, a.tell(ctx, pod, a.refusal, a.refused(causes)))
	}
	return errs
}

// isUnschedulable is false behind a scheduling gate, where the condition has another reason.
func isUnschedulable(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && pod.Status.NominatedNodeName == "" && ownerKind(pod) != "DaemonSet" &&
		slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable
		})
}

// causeOf names a group that cannot grow also to a Pod that would not fit it.
func (a *Autoscaler) causeOf(g *group, pod *corev1.Pod) cause {
	switch {
	case a.now.Before(g.retry):
		return backedOff
	case g.Target >= g.Max:
		return full
	}
	return (&slot{node: a.template(g, a.now)}).check(pod)
}

// pack returns the Pods that new Nodes of the group would take, and how many Nodes that is.
func (a *Autoscaler) pack(g *group, waiting []*corev1.Pod) (helped []*corev1.Pod, nodes int) {
	var slots []*slot
	for _, pod := range waiting {
		switch {
		case a.causeOf(g, pod) != fits:
		case place(pod, slots):
			helped = append(helped, pod)
		case g.Target+len(slots) < g.Max:
			helped, slots = append(helped, pod), append(slots, &slot{a.template(g, a.now), []*corev1.Pod{pod}})
		}
	}
	return helped, len(slots)
}

// send tells no Pod of the cloud's error.
func (a *Autoscaler) send(ctx context.Context, g *group, nodes int, helped []*corev1.Pod) (errs error) {
	accepted := g.Grow(ctx, nodes) == nil
	if accepted {
		a.grown, g.ordered = a.now, a.now
	} else {
		a.backOff(g)
	}
	if accepted || a.nominatesFirst {
		for _, pod := range helped {
			errs = errors.Join(errs, a.tell(ctx, pod, a.order, a.ordered(g, nodes)))
		}
	}
	return errs
}

func (a *Autoscaler) backOff(g *group) {
	g.backoff = a.pause(g.backoff)
	g.retry = a.now.Add(g.backoff)
}

// dropFailedOrders takes back those that the cloud has given up, and those that have not become a Node in time.
func (a *Autoscaler) dropFailedOrders(ctx context.Context, g *group) (errs error) {
	for _, id := range g.Failed {
		errs = errors.Join(errs, g.Remove(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: id}, Spec: corev1.NodeSpec{ProviderID: id}}))
	}
	dropped := len(g.Failed)
	if late := g.Target - dropped - len(g.nodes); late > 0 && !g.ordered.IsZero() && a.now.Sub(g.ordered) > ProvisionTime {
		errs, dropped = errors.Join(errs, g.Cancel(ctx, late)), dropped+late
	}
	if g.Target -= dropped; len(g.Failed) > 0 || dropped > 0 && !a.nominatesFirst {
		a.backOff(g)
	}
	return errs
}
