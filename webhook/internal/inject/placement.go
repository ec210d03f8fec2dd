package inject

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/internal/placement"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/webhook/internal/podspec"
)

// maxComparedValues bounds the search for conflicts, which compares each value with every other on its label.
const maxComparedValues = 1000

// addPlacement adds the role's node selector, and what the annotations ask of a node.
func addPlacement(in *Input, plan *Plan) error {
	var required, preferred []placement.Requirement
	role := in.Request.Role
	for _, r := range append(placement.FromSelector(in.Config.Roles[role].NodeSelector, "the role "+string(role)), in.Request.Placement...) {
		if r.Soft {
			preferred = append(preferred, r)
		} else {
			required = append(required, r)
		}
	}
	if err := checkConflicts(in.Pod, required); err != nil {
		return err
	}
	warnOfUnclaimedGPUs(in, plan)
	if in.Pod.Spec.NodeName != "" {
		// The kubelet would fail a Pod that does not match, and its owner re-create it for ever.
		if len(required)+len(preferred) > 0 {
			plan.warn("spec.nodeName has chosen the node, so no node selector or affinity is added")
		}
		return nil
	}
	plan.Required, plan.Preferred = required, preferred
	lacking := slices.DeleteFunc(slices.Clone(required), func(r placement.Requirement) bool { return demands(in.Pod, r) })
	if len(lacking) > 0 && in.ownedBy("DaemonSet") {
		plan.warn("a DaemonSet picks its nodes before injection, so its Pods stay Pending on those that lack %s; put that in its own template", slurm.JoinList(lacking))
	}
	return nil
}

// demands reports whether the Pod's own selector or affinity demands as much as r.
func demands(pod *podspec.Pod, r placement.Requirement) bool {
	if _, selected := pod.Spec.NodeSelector[r.Key]; selected {
		return r.Matches(pod.Spec.NodeSelector)
	}
	required := pod.NodeAffinity().RequiredDuringSchedulingIgnoredDuringExecution
	return required != nil && !slices.ContainsFunc(required.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		return !slices.ContainsFunc(term.MatchExpressions, func(e corev1.NodeSelectorRequirement) bool {
			return e.Key == r.Key && e.Operator == r.Operator && slices.Equal(slices.Sorted(slices.Values(e.Values)), r.Values)
		})
	})
}

// checkConflicts refuses a Pod that could never be scheduled.
func checkConflicts(pod *podspec.Pod, required []placement.Requirement) error {
	settled := placement.FromSelector(pod.Spec.NodeSelector, "the Pod's nodeSelector")
	var terms []corev1.NodeSelectorTerm
	if own := pod.NodeAffinity().RequiredDuringSchedulingIgnoredDuringExecution; own != nil {
		terms = slices.DeleteFunc(slices.Clone(own.NodeSelectorTerms), isEmpty)
	}
	compared := 0
	for _, r := range required {
		if i := slices.IndexFunc(settled, r.Excludes); i >= 0 {
			return fmt.Errorf("%s needs %s, but %s needs %s; remove one of them", r.Origin, r, settled[i].Origin, settled[i])
		}
		settled = append(settled, r)
		if len(terms) == 0 {
			continue
		}
		compared += valuesOn(r.Key, terms)
		if compared > maxComparedValues {
			return fmt.Errorf("the Pod's required node affinity lists over %d values for %s and the other labels that slurmgate selects on, which is the limit", maxComparedValues, r.Key)
		}
		terms = slices.DeleteFunc(terms, func(term corev1.NodeSelectorTerm) bool { return !r.CompatibleWith(term.MatchExpressions...) })
		if len(terms) == 0 {
			return fmt.Errorf("%s needs %s, but the Pod's required node affinity rules that out; remove one of them", r.Origin, r)
		}
	}
	return nil
}

// valuesOn counts the values that terms list for a label. An expression with none counts as one.
func valuesOn(key string, terms []corev1.NodeSelectorTerm) (count int) {
	for _, term := range terms {
		for _, e := range term.MatchExpressions {
			if e.Key == key {
				count += max(1, len(e.Values))
			}
		}
	}
	return count
}

// warnOfUnclaimedGPUs warns of a worker that will run on a GPU node without getting a GPU.
func warnOfUnclaimedGPUs(in *Input, plan *Plan) {
	if in.Request.Role == slurm.Worker && len(in.Pod.Spec.ResourceClaims) == 0 &&
		slices.ContainsFunc(in.Request.Placement, placement.Requirement.NeedsGPU) &&
		!slices.ContainsFunc(in.Pod.Spec.Containers, func(c corev1.Container) bool { return gres.HasGPUShare(c.Resources.Limits) }) {
		plan.warn("the annotations choose a GPU node but allocate no GPU; give the container %s a GPU limit, such as nvidia.com/gpu: 1", in.Main.Name)
	}
}
