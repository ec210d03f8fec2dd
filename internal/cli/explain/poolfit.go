package explain

import (
	"fmt"
	"maps"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/placement"
)

// misfits returns all that keeps a Pod off a pool's template, by the scheduler's own rules.
// annotated are the requirements of the Pod's annotations, which give its selectors their names.
func misfits(pod *corev1.Pod, annotated []placement.Requirement, template *corev1.Node) (reasons []string) {
	unmet := slices.DeleteFunc(placement.FromSelector(pod.Spec.NodeSelector, "the nodeSelector"), func(r placement.Requirement) bool { return r.Matches(template.Labels) })
	term, byName := closestTerm(pod, template)
	for _, r := range append(unmet, term...) {
		origin := r.Origin + " " + r.String()
		if i := slices.IndexFunc(annotated, func(a placement.Requirement) bool { return !a.Soft && a.String() == r.String() }); i >= 0 {
			origin = annotated[i].Origin
		}
		reasons = append(reasons, fmt.Sprintf("%s (its nodes have %s)", origin, labelOf(template, r.Key)))
	}
	if byName {
		reasons = append(reasons, "the node affinity, which names a node")
	}
	for _, taint := range template.Spec.Taints {
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && !schedulinghelper.TolerationsTolerateTaint(logr.Discard(), pod.Spec.Tolerations, &taint, true) {
			reasons = append(reasons, "the taint "+taint.ToString()+", which the Pod does not tolerate")
		}
	}
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		if wanted, has := requests[name], template.Status.Allocatable[name]; wanted.Cmp(has) > 0 {
			reasons = append(reasons, fmt.Sprintf("the request %s=%s (its nodes have %s)", name, &wanted, &has))
		}
	}
	return reasons
}

// closestTerm returns what a node lacks for the term of the required node affinity that it misses by least. Any one term will do.
func closestTerm(pod *corev1.Pod, node *corev1.Node) (unmet []placement.Requirement, byName bool) {
	affinity := pod.Spec.Affinity
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return nil, false
	}
	required := affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	if matches, _ := schedulinghelper.MatchNodeSelectorTerms(node, required); matches { // An invalid term matches nothing.
		return nil, false
	}
	for _, term := range required.NodeSelectorTerms {
		var lacks []placement.Requirement
		for _, expression := range term.MatchExpressions {
			if r := (placement.Requirement{NodeSelectorRequirement: expression, Origin: "the node affinity"}); !r.Matches(node.Labels) {
				lacks = append(lacks, r)
			}
		}
		if len(lacks) > 0 && (unmet == nil || len(lacks) < len(unmet)) {
			unmet = lacks
		}
	}
	return unmet, unmet == nil
}

func labelOf(node *corev1.Node, key string) string {
	if labels.Key(key) == labels.CUDACode {
		key = string(labels.CUDAVersion)
	}
	if value, has := node.Labels[key]; has {
		return key + "=" + value
	}
	return "no label " + key
}
