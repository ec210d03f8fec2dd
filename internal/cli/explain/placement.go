package explain

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/installation"
	"github.com/slurmgate/slurmgate/internal/placement"
)

func (e *Explainer) unscheduled(ctx context.Context, pod *corev1.Pod) Finding {
	return e.withPools(ctx, pod, e.amongNodes(ctx, pod))
}

func (e *Explainer) amongNodes(ctx context.Context, pod *corev1.Pod) Finding {
	i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled })
	if i < 0 {
		return Finding{Reason: Starting, Message: "the scheduler " + pod.Spec.SchedulerName + " has not looked at it yet"}
	}
	scheduler := "the scheduler says: " + pod.Status.Conditions[i].Message
	if e.nodes == nil {
		nodes, err := e.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		if err != nil {
			return Finding{Reason: Unschedulable, Message: scheduler, Details: []string{err.Error()}, Fix: "ask somebody who may list nodes to run this command"}
		}
		e.nodes, e.catalog = nodes, installation.Catalog(ctx, e.Client)
	}
	// An annotation that does not parse was changed after the Pod's creation, and has no effect.
	request, _ := annotations.Parse(pod.Annotations, e.catalog)
	required := slices.DeleteFunc(request.Placement, func(r placement.Requirement) bool { return r.Soft })
	for _, own := range placement.FromSelector(pod.Spec.NodeSelector, "") {
		if !slices.ContainsFunc(required, func(r placement.Requirement) bool { return r.Key == own.Key }) {
			own.Origin = "the nodeSelector " + own.String()
			required = append(required, own)
		}
	}
	return explainPlacement(required, e.nodes.Items, scheduler)
}

func explainPlacement(required []placement.Requirement, nodes []corev1.Node, scheduler string) Finding {
	f, left := Finding{Reason: Unschedulable}, slices.Clone(nodes)
	var blocking []placement.Requirement
	for _, r := range required {
		fails := func(node corev1.Node) bool { return !r.Matches(node.Labels) }
		left = slices.DeleteFunc(left, fails)
		out := len(nodes) - len(slices.DeleteFunc(slices.Clone(nodes), fails))
		if out > 0 {
			f.Details = append(f.Details, fmt.Sprintf("%s rules out %d of %d nodes; %s", r.Origin, out, len(nodes), inventory(labels.Key(r.Key), nodes)))
		}
		if out > 0 && out == len(nodes) {
			blocking = append(blocking, r)
		}
	}
	switch {
	case len(left) > 0 || len(nodes) == 0:
		f.Message = fmt.Sprintf("%d of %d nodes have the labels that it asks for, but %s", len(left), len(nodes), scheduler)
		f.Fix = "free or add capacity on those nodes, or change the Pod's requests, tolerations or affinity"
	case len(blocking) == 0:
		f.Message, f.Fix = "each thing that it asks for is on some node, but no node has them all", "drop one of them, or make it a preference with slurm.prefer"
	case slices.ContainsFunc(blocking, func(r placement.Requirement) bool { return r.Key == string(labels.Detected) }):
		f.Message, f.Fix = "no node has slurmgate's labels", "slurmgate doctor"
	default:
		f.Message, f.Fix = "no node meets "+blocking[0].Origin, "ask for what slurmgate nodes shows, make it a preference with slurm.prefer, or add such a node"
		if strings.Contains(blocking[0].Key, "partition.") {
			f.Fix = "check the name, and that the Slurm cluster is among the cluster source's clusters"
		}
	}
	return f
}

// inventory says what the nodes have in the place of a label.
func inventory(key labels.Key, nodes []corev1.Node) string {
	if key == labels.CUDACode {
		key = labels.CUDAVersion
	}
	// Some labels are one of a family, and the name is what matters.
	family := ""
	domain, name, _ := strings.Cut(string(key), "/")
	if group, _, _ := strings.Cut(name, "."); domain+"/" == labels.Prefix && (group == "storage" || group == "network") {
		family = labels.Prefix + group + "."
	} else if strings.HasSuffix(domain+"/", "partition."+labels.Prefix) {
		family = domain + "/"
	}
	counts := map[string]int{}
	for _, node := range nodes {
		if family != "" {
			for _, member := range labels.Members(node.Labels, family) {
				counts[member]++
			}
		} else if value, ok := node.Labels[string(key)]; ok {
			counts[name+"="+value]++
		}
	}
	if len(counts) == 0 {
		return "the cluster has no label " + string(key)
	}
	const most = 10
	var items []string
	for _, item := range slices.Sorted(maps.Keys(counts)) {
		items = append(items, fmt.Sprintf("%s (%d)", item, counts[item]))
	}
	if len(items) > most {
		items = append(items[:most], "and more")
	}
	return "the cluster has " + strings.Join(items, ", ")
}
