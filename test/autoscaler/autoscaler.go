// Package autoscaler is a stand-in for Cluster Autoscaler and Karpenter. It follows the rules and the default settings in their
// source of August 2026: which Pods hold a Node, what a group's template has, which Events a Pod gets, and how long each waits.
//
// It has a clock of its own, which only Run advances, so a test passes ten minutes in a moment.
// It leaves out Pod affinity, volumes, resource claims, the requests of DaemonSets on a new Node, and groups' minimum sizes.
// Its Karpenter has one instance type for each NodePool, and replaces no Node with a cheaper one.
package autoscaler

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// The times that both autoscalers share.
const (
	// ScanInterval is how often the Pods and Nodes are looked at.
	ScanInterval = 10 * time.Second
	// ProvisionTime is how long an order may take to become a Node.
	ProvisionTime = 15 * time.Minute
)

// Autoscaler grows and shrinks node groups. It is not safe for concurrent use.
type Autoscaler struct {
	rules
	client kubernetes.Interface
	groups []*group
	now    time.Time
	// grown is when a group last grew.
	grown time.Time
	// unneeded has, by name, since when a Node could have been removed.
	unneeded map[string]time.Time
	// kept has, by name, why a Node is not removed.
	kept   map[string]string
	events map[eventKey]time.Time
}

// group is what the autoscaler knows of a Group.
type group struct {
	Group
	Description
	nodes []*corev1.Node
	// learnt is the template that was made from a real Node.
	learnt *corev1.Node
	// ordered is when the group last grew. No order is sent before retry, and backoff is the last pause.
	ordered, retry time.Time
	backoff        time.Duration
}

// cluster is Kubernetes at one scan.
type cluster struct {
	nodes   []corev1.Node
	pods    []corev1.Pod
	budgets []policyv1.PodDisruptionBudget
}

func newAutoscaler(r rules, client kubernetes.Interface, groups []Group) *Autoscaler {
	a := &Autoscaler{rules: r, client: client, now: time.Now(), unneeded: map[string]time.Time{}, events: map[eventKey]time.Time{}}
	for _, each := range groups {
		a.groups = append(a.groups, &group{Group: each})
	}
	return a
}

// Run scans as often as the autoscaler would in that time.
func (a *Autoscaler) Run(ctx context.Context, d time.Duration) error {
	for end := a.now.Add(d); a.now.Before(end); {
		a.now = a.now.Add(ScanInterval)
		c, err := a.read(ctx)
		if err != nil {
			return err
		}
		if err := errors.Join(a.grow(ctx, c), a.shrink(ctx, c)); err != nil {
			return err
		}
	}
	return nil
}

// Keeps says why the last scan left a Node of a group alone. It is empty if the Node is unneeded, or is being removed.
func (a *Autoscaler) Keeps(node string) string { return a.kept[node] }

func (a *Autoscaler) read(ctx context.Context) (*cluster, error) {
	all := metav1.ListOptions{}
	nodes, nodesErr := a.client.CoreV1().Nodes().List(ctx, all)
	pods, podsErr := a.client.CoreV1().Pods("").List(ctx, all)
	budgets, budgetsErr := a.client.PolicyV1().PodDisruptionBudgets("").List(ctx, all)
	if err := errors.Join(nodesErr, podsErr, budgetsErr); err != nil {
		return nil, err
	}
	c := &cluster{nodes.Items, pods.Items, budgets.Items}
	for _, g := range a.groups {
		var err error
		if g.Description, err = g.Describe(ctx); err != nil {
			return nil, err
		}
		g.nodes = nil
		for i := range c.nodes {
			if owns, err := g.Owns(ctx, &c.nodes[i]); err != nil {
				return nil, err
			} else if owns {
				g.nodes = append(g.nodes, &c.nodes[i])
			}
		}
	}
	return c, nil
}

// on returns the Pods of a Node that have not ended.
func (c *cluster) on(node *corev1.Node) (pods []*corev1.Pod) {
	for i, pod := range c.pods {
		if pod.Spec.NodeName == node.Name && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			pods = append(pods, &c.pods[i])
		}
	}
	return pods
}
