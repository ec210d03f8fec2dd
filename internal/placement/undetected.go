package placement

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api/labels"
)

// karpenterPool is a label of every Node that Karpenter makes.
const karpenterPool = "karpenter.sh/nodepool"

// Undetected returns the alternative to the requirements: a Node whose hardware is not known yet.
// The template of a cloud's own node group looks like that to an autoscaler.
//
// Cluster Autoscaler learns a group's labels from its first Node, so it orders a wrong machine only once.
// Karpenter never learns, and would order wrong ones for ever. So its Nodes count only if any hardware will do.
func Undetected(required []Requirement) []corev1.NodeSelectorRequirement {
	all := []expression{{Key: string(labels.Detected), Operator: corev1.NodeSelectorOpDoesNotExist}}
	if slices.ContainsFunc(required, func(r Requirement) bool { return r.Key != string(labels.Detected) }) {
		all = append(all, expression{Key: karpenterPool, Operator: corev1.NodeSelectorOpDoesNotExist})
	}
	return all
}

// IsUndetected reports whether a term is for the Nodes whose hardware is not known yet.
func IsUndetected(term corev1.NodeSelectorTerm) bool {
	return slices.ContainsFunc(term.MatchExpressions, func(e expression) bool {
		return e.Key == string(labels.Detected) && e.Operator == corev1.NodeSelectorOpDoesNotExist
	})
}

// OnDetected returns the Pod without the terms for undetected Nodes. It starts only on a Node that meets the others.
func OnDetected(pod *corev1.Pod) *corev1.Pod {
	if required := RequiredOf(pod); required == nil || !slices.ContainsFunc(required.NodeSelectorTerms, IsUndetected) {
		return pod
	}
	strict := *pod
	strict.Spec.Affinity = pod.Spec.Affinity.DeepCopy()
	required := RequiredOf(&strict)
	if required.NodeSelectorTerms = slices.DeleteFunc(required.NodeSelectorTerms, IsUndetected); len(required.NodeSelectorTerms) == 0 {
		return pod
	}
	return &strict
}

// RequiredOf returns a Pod's required node affinity, or nil.
func RequiredOf(pod *corev1.Pod) *corev1.NodeSelector {
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		return affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

// IsOurs reports whether a Node label is one of slurmgate's. Those of partitions have a subdomain.
func IsOurs(key string) bool {
	return strings.HasPrefix(key, labels.Prefix) || strings.Contains(key, "."+labels.Prefix)
}

// Selector returns the requirements on slurmgate's own labels, as kubectl's --selector takes them.
func Selector(required []Requirement) string {
	var all []string
	for _, r := range required {
		if IsOurs(r.Key) {
			all = append(all, r.String())
		}
	}
	return strings.Join(all, ",")
}
