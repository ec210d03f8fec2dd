package autoscaler

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// shrink taints a Node that has been unneeded for long enough. Later scans evict its Pods, and give the machine back.
func (a *Autoscaler) shrink(ctx context.Context, c *cluster) (errs error) {
	a.kept = map[string]string{}
	for _, g := range a.groups {
		for _, node := range g.nodes {
			if hasTaint(node, a.taint.Key) {
				errs = errors.Join(errs, a.drain(ctx, c, g, node))
				continue
			}
			if a.kept[node.Name] = a.whyNeeded(c, node); a.kept[node.Name] != "" {
				delete(a.unneeded, node.Name)
				continue
			}
			if _, known := a.unneeded[node.Name]; !known {
				a.unneeded[node.Name] = a.now
			}
			if a.now.Sub(a.unneeded[node.Name]) >= a.unneededTime && a.now.Sub(a.grown) >= a.restTime {
				errs = errors.Join(errs, a.setTaint(ctx, node.Name))
			}
		}
	}
	return errs
}

func (a *Autoscaler) whyNeeded(c *cluster, node *corev1.Node) string {
	pods := slices.DeleteFunc(c.on(node), a.ignores)
	if node.Annotations[a.holdAnnotation] == "true" {
		return "the Node has " + a.holdAnnotation
	} else if isStarting(node) {
		return "the Node is starting"
	}
	for _, pod := range pods {
		if why := a.holds(pod, c, a.now); why != "" {
			return pod.Name + " " + why
		}
	}
	if used := usage(node, pods); used > a.mostUsed {
		return fmt.Sprintf("%.0f%% of the Node is requested", 100*used)
	}
	others := slices.DeleteFunc(c.slots(), func(s *slot) bool { return s.node.Name == node.Name })
	for _, pod := range pods {
		if pod.DeletionTimestamp == nil && !isDaemon(pod) && !isMirror(pod) && !place(pod, others) {
			return pod.Name + " fits on no other Node"
		}
	}
	return ""
}

// usage counts only the GPUs of a Node that has any.
func usage(node *corev1.Node, pods []*corev1.Pod) (most float64) {
	const gpu = "nvidia.com/gpu"
	names, requested := []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}, requests(pods)
	if !node.Status.Allocatable.Name(gpu, "").IsZero() {
		names = []corev1.ResourceName{gpu}
	}
	for _, name := range names {
		most = max(most, requested.Name(name, "").AsApproximateFloat64()/node.Status.Allocatable.Name(name, "").AsApproximateFloat64())
	}
	return most
}

func (a *Autoscaler) setTaint(ctx context.Context, name string) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := a.client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			node.Spec.Taints = append(node.Spec.Taints, a.taint)
			_, err = a.client.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{})
		}
		return err
	})
}

// drain does not call the removal off for a Pod that has become busy since the taint, as the real autoscalers may.
func (a *Autoscaler) drain(ctx context.Context, c *cluster, g *group, node *corev1.Node) (errs error) {
	awaited := slices.DeleteFunc(c.on(node), func(pod *corev1.Pod) bool { return !a.awaits(pod) || a.ignores(pod) })
	if _, removing := a.unneeded[node.Name]; len(awaited) == 0 && removing {
		delete(a.unneeded, node.Name)
		return g.Remove(ctx, node)
	}
	for _, pod := range awaited {
		if pod.DeletionTimestamp != nil {
			continue
		}
		eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
		if a.mostGrace != nil {
			eviction.DeleteOptions = metav1.NewDeleteOptions(min(*a.mostGrace, graceOf(pod)))
		}
		errs = errors.Join(errs, client.IgnoreNotFound(a.client.CoreV1().Pods(pod.Namespace).EvictV1(ctx, eviction)))
	}
	return errs
}
