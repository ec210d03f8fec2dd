package webhook

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/placement"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/webhook/internal/patch"
)

// preferenceWeight is the middle of the scale, so that a Pod's own preferences can outweigh ours or yield.
const preferenceWeight = 50

// place adds the role's tolerations and selector, and what the annotations ask of a node.
func (in *injection) place() error {
	podSpec, role := &in.pod.Spec, in.config.roles[in.request.Role]
	tolerations := slices.DeleteFunc(slices.Clone(role.Tolerations), func(wanted corev1.Toleration) bool {
		return slices.ContainsFunc(podSpec.Tolerations, func(own corev1.Toleration) bool { return own.MatchToleration(&wanted) })
	})
	if namespaces(role.TolerationNamespaces).include(in.scope.namespace) {
		patch.Append(&in.patch, spec.Key("tolerations"), podSpec.Tolerations, tolerations...)
	}

	all := append(placement.FromSelector(role.NodeSelector, "the role "+string(in.request.Role)), in.request.Placement...)
	hard := slices.DeleteFunc(slices.Clone(all), func(r placement.Requirement) bool { return r.Soft })
	if err := in.checkConflicts(hard); err != nil {
		return err
	}
	in.warnOfUnclaimedGPUs()
	if podSpec.NodeName != "" {
		// The kubelet would fail a Pod that does not match, and its owner re-create it for ever.
		if len(all) > 0 {
			in.warn("spec.nodeName has chosen the node, so no node selector or affinity is added")
		}
		return nil
	}
	in.required = hard
	if lacking := slices.DeleteFunc(slices.Clone(hard), in.hasAlready); len(lacking) > 0 && in.ownedBy("DaemonSet") {
		in.warn("a DaemonSet picks its nodes before injection, so its Pods stay Pending on those that lack %s; put that in its own template", slurm.JoinList(lacking))
	}

	selector := map[string]string{}
	var required []corev1.NodeSelectorRequirement
	var preferred []corev1.PreferredSchedulingTerm
	for _, r := range all {
		switch value, single := r.Single(); {
		case r.Soft:
			preferred = append(preferred, corev1.PreferredSchedulingTerm{Weight: preferenceWeight, Preference: termOf(r.NodeSelectorRequirement)})
		case single:
			selector[r.Key] = value
		default:
			required = append(required, r.NodeSelectorRequirement)
		}
	}
	patch.Merge(&in.patch, spec.Key("nodeSelector"), podSpec.NodeSelector, selector)
	in.addAffinity(required, preferred)
	return nil
}

// hasAlready reports whether the Pod's own selector or affinity demands as much as r.
func (in *injection) hasAlready(r placement.Requirement) bool {
	if _, selected := in.pod.Spec.NodeSelector[r.Key]; selected {
		return r.Matches(in.pod.Spec.NodeSelector)
	}
	required := in.ownAffinity().RequiredDuringSchedulingIgnoredDuringExecution
	return required != nil && !slices.ContainsFunc(required.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		return !slices.ContainsFunc(term.MatchExpressions, func(e corev1.NodeSelectorRequirement) bool {
			return e.Key == r.Key && e.Operator == r.Operator && slices.Equal(slices.Sorted(slices.Values(e.Values)), r.Values)
		})
	})
}

func termOf(expressions ...corev1.NodeSelectorRequirement) corev1.NodeSelectorTerm {
	return corev1.NodeSelectorTerm{MatchExpressions: expressions}
}

// isEmpty reports whether a term has no condition, which makes it match no node.
func isEmpty(term corev1.NodeSelectorTerm) bool {
	return len(term.MatchExpressions)+len(term.MatchFields) == 0
}

// ownAffinity returns the Pod's node affinity, which is empty if it has none.
func (in *injection) ownAffinity() *corev1.NodeAffinity {
	return cmp.Or(cmp.Or(in.pod.Spec.Affinity, &corev1.Affinity{}).NodeAffinity, &corev1.NodeAffinity{})
}

func (in *injection) addAffinity(required []corev1.NodeSelectorRequirement, preferred []corev1.PreferredSchedulingTerm) {
	if len(required)+len(preferred) == 0 {
		return
	}
	path := spec.Key("affinity").Key("nodeAffinity")
	if affinity := in.pod.Spec.Affinity; affinity == nil {
		patch.Set(&in.patch, spec.Key("affinity"), corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{}})
	} else if affinity.NodeAffinity == nil {
		patch.Set(&in.patch, path, corev1.NodeAffinity{})
	}
	own := in.ownAffinity()
	patch.Append(&in.patch, path.Key("preferredDuringSchedulingIgnoredDuringExecution"), own.PreferredDuringSchedulingIgnoredDuringExecution, preferred...)

	path = path.Key("requiredDuringSchedulingIgnoredDuringExecution")
	switch selector := own.RequiredDuringSchedulingIgnoredDuringExecution; {
	case len(required) == 0:
	case selector == nil:
		patch.Set(&in.patch, path, corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{termOf(required...)}})
	default:
		// Terms are alternatives, so each must get the requirements.
		for i, term := range selector.NodeSelectorTerms {
			if !isEmpty(term) {
				patch.Append(&in.patch, path.Key("nodeSelectorTerms").Index(i).Key("matchExpressions"), term.MatchExpressions, required...)
			}
		}
	}
}

// checkConflicts refuses a Pod that could never be scheduled.
func (in *injection) checkConflicts(hard []placement.Requirement) error {
	settled := placement.FromSelector(in.pod.Spec.NodeSelector, "the Pod's nodeSelector")
	var terms []corev1.NodeSelectorTerm
	if required := in.ownAffinity().RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		terms = slices.DeleteFunc(slices.Clone(required.NodeSelectorTerms), isEmpty)
	}
	for _, r := range hard {
		if i := slices.IndexFunc(settled, r.Excludes); i >= 0 {
			return fmt.Errorf("%s needs %s, but %s needs %s; remove one of them", r.Origin, r, settled[i].Origin, settled[i])
		}
		settled = append(settled, r)

		if len(terms) == 0 {
			continue
		}
		terms = slices.DeleteFunc(terms, func(term corev1.NodeSelectorTerm) bool { return !r.CompatibleWith(term.MatchExpressions...) })
		if len(terms) == 0 {
			return fmt.Errorf("%s needs %s, but the Pod's required node affinity rules that out; remove one of them", r.Origin, r)
		}
	}
	return nil
}

// warnOfUnclaimedGPUs warns of a worker that will stand beside GPUs without getting any.
func (in *injection) warnOfUnclaimedGPUs() {
	if in.request.Role != slurm.Worker || len(in.pod.Spec.ResourceClaims) > 0 ||
		!slices.ContainsFunc(in.request.Placement, placement.Requirement.NeedsGPU) {
		return
	}
	for _, c := range in.pod.Spec.Containers {
		for name, limit := range c.Resources.Limits {
			if isGPUResource(string(name)) && !limit.IsZero() {
				return
			}
		}
	}
	in.warn("the annotations choose a GPU node but allocate no GPU; give the container %s a GPU limit, such as nvidia.com/gpu: 1", in.main.Name)
}

// isGPUResource knows the device plugins' names, those of MIG slices and shares included.
func isGPUResource(name string) bool {
	return strings.Contains(name, "gpu") || strings.HasPrefix(name, "nvidia.com/") ||
		strings.HasPrefix(name, "amd.com/") || strings.HasPrefix(name, "habana.ai/")
}
