package inject

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/webhook/internal/patch"
	"github.com/slurmgate/slurmgate/webhook/internal/podspec"
)

const spec patch.Path = "/spec"

// preferenceWeight is the middle of the scale, so that a Pod's own preferences can outweigh ours or yield.
const preferenceWeight = 50

// patchFor turns a plan into operations.
func patchFor(pod *podspec.Pod, plan *Plan) (p patch.Patch) {
	own := &pod.Spec
	patch.Merge(&p, "/metadata/labels", pod.Labels, plan.Labels)
	patch.Merge(&p, "/metadata/annotations", pod.Annotations, plan.Annotations)
	for _, key := range slices.Sorted(maps.Keys(plan.SetAnnotations)) {
		patch.Set(&p, patch.Path("/metadata/annotations").Key(key), plan.SetAnnotations[key]) // A Pod with a role has annotations.
	}
	for _, name := range plan.OptionalVolumes {
		_, i := pod.Volume(name)
		patch.Set(&p, spec.Key("volumes").Index(i).Key("configMap").Key("optional"), true)
	}
	patchCopies(&p, own.Volumes, plan.Copies)
	// These go by the positions that the containers have before any is inserted.
	patchContainers(&p, spec.Key("initContainers"), own.InitContainers, plan)
	patchContainers(&p, spec.Key("containers"), own.Containers, plan)

	first := slices.Concat(plan.BeforeGate, plan.Gate, plan.AfterGate)
	patch.Insert(&p, spec.Key("initContainers"), own.InitContainers, plan.GatePosition, first...)
	patch.Append(&p, spec.Key("initContainers"), slices.Concat(own.InitContainers, first), plan.Last...)
	patch.Append(&p, spec.Key("volumes"), own.Volumes, plan.Volumes...)
	patch.Append(&p, spec.Key("imagePullSecrets"), own.ImagePullSecrets, plan.PullSecrets...)
	for _, i := range slices.Sorted(maps.Keys(plan.TolerationSeconds)) {
		patch.Set(&p, spec.Key("tolerations").Index(i).Key("tolerationSeconds"), plan.TolerationSeconds[i])
	}
	patch.Append(&p, spec.Key("tolerations"), own.Tolerations, plan.Tolerations...)
	patch.Append(&p, spec.Key("schedulingGates"), own.SchedulingGates, plan.SchedulingGates...)
	if plan.GracePeriod != nil {
		patch.Set(&p, spec.Key("terminationGracePeriodSeconds"), plan.GracePeriod)
	}
	if plan.FSGroup != nil {
		if own.SecurityContext == nil {
			patch.Set(&p, spec.Key("securityContext"), corev1.PodSecurityContext{})
		}
		patch.Set(&p, spec.Key("securityContext").Key("fsGroup"), plan.FSGroup)
	}
	if plan.SearchDomain != "" {
		if own.DNSConfig == nil {
			patch.Set(&p, spec.Key("dnsConfig"), corev1.PodDNSConfig{Searches: []string{plan.SearchDomain}})
		} else {
			patch.Append(&p, spec.Key("dnsConfig").Key("searches"), own.DNSConfig.Searches, plan.SearchDomain)
		}
	}
	patchPlacement(&p, pod, plan)
	return p
}

func patchCopies(p *patch.Patch, volumes []corev1.Volume, copies map[string]string) {
	for i, volume := range volumes {
		if source := volume.ConfigMap; source != nil && copies[source.Name] != "" {
			patch.Set(p, spec.Key("volumes").Index(i).Key("configMap").Key("name"), copies[source.Name])
		}
		if volume.Projected == nil {
			continue
		}
		for j, part := range volume.Projected.Sources {
			if source := part.ConfigMap; source != nil && copies[source.Name] != "" {
				patch.Set(p, spec.Key("volumes").Index(i).Key("projected").Key("sources").Index(j).Key("configMap").Key("name"), copies[source.Name])
			}
		}
	}
}

func patchContainers(p *patch.Patch, list patch.Path, containers []corev1.Container, plan *Plan) {
	for i, c := range containers {
		path := list.Index(i)
		patch.Append(p, path.Key("volumeMounts"), c.VolumeMounts, plan.Mounts[c.Name]...)
		// In front, so that the container's own variables can refer to them.
		patch.Insert(p, path.Key("env"), c.Env, 0, plan.Env[c.Name]...)
		patch.Insert(p, path.Key("command"), c.Command, 0, plan.Wrappers[c.Name]...)
		if change, ok := plan.Changes[c.Name]; ok {
			patchHooks(p, path, &containers[i], change)
			if change.TerminationMessagePolicy != "" {
				patch.Set(p, path.Key("terminationMessagePolicy"), change.TerminationMessagePolicy)
			}
		}
	}
}

func patchHooks(p *patch.Patch, path patch.Path, c *corev1.Container, change ContainerChange) {
	if c.Lifecycle == nil && (change.PostStart != nil || change.PreStop != nil) {
		patch.Set(p, path.Key("lifecycle"), corev1.Lifecycle{})
	}
	if change.PostStart != nil {
		patch.Set(p, path.Key("lifecycle").Key("postStart"), change.PostStart)
	}
	if change.PreStop != nil {
		patch.Set(p, path.Key("lifecycle").Key("preStop"), change.PreStop)
	}
	for _, probe := range []struct {
		key        string
		own, added *corev1.Probe
	}{{"startupProbe", c.StartupProbe, change.StartupProbe}, {"livenessProbe", c.LivenessProbe, nil}, {"readinessProbe", nil, change.ReadinessProbe}} {
		if probe.added != nil {
			patch.Set(p, path.Key(probe.key), probe.added)
		} else if probe.own != nil && probe.own.TerminationGracePeriodSeconds == nil && change.ProbeGracePeriod > 0 {
			patch.Set(p, path.Key(probe.key).Key("terminationGracePeriodSeconds"), change.ProbeGracePeriod)
		}
	}
}

func patchPlacement(p *patch.Patch, pod *podspec.Pod, plan *Plan) {
	selector := map[string]string{}
	var required []corev1.NodeSelectorRequirement
	for _, r := range plan.Required {
		if value, single := r.Single(); single && len(plan.Otherwise) == 0 {
			selector[r.Key] = value
		} else {
			required = append(required, r.NodeSelectorRequirement)
		}
	}
	var preferred []corev1.PreferredSchedulingTerm
	for _, r := range plan.Preferred {
		preferred = append(preferred, corev1.PreferredSchedulingTerm{Weight: preferenceWeight, Preference: termOf(r.NodeSelectorRequirement)})
	}
	patch.Merge(p, spec.Key("nodeSelector"), pod.Spec.NodeSelector, selector)
	if len(required)+len(preferred) == 0 {
		return
	}

	path, own := spec.Key("affinity").Key("nodeAffinity"), pod.NodeAffinity()
	if affinity := pod.Spec.Affinity; affinity == nil {
		patch.Set(p, spec.Key("affinity"), corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{}})
	} else if affinity.NodeAffinity == nil {
		patch.Set(p, path, corev1.NodeAffinity{})
	}
	patch.Append(p, path.Key("preferredDuringSchedulingIgnoredDuringExecution"), own.PreferredDuringSchedulingIgnoredDuringExecution, preferred...)

	path = path.Key("requiredDuringSchedulingIgnoredDuringExecution")
	switch selector := own.RequiredDuringSchedulingIgnoredDuringExecution; {
	case len(required) == 0:
	case selector == nil:
		patch.Set(p, path, corev1.NodeSelector{NodeSelectorTerms: append([]corev1.NodeSelectorTerm{termOf(required...)}, otherwise(termOf(), plan)...)})
	default:
		// Terms are alternatives, so each must get the requirements.
		var more []corev1.NodeSelectorTerm
		for i, term := range selector.NodeSelectorTerms {
			if !isEmpty(term) && p.Err == nil {
				patch.Append(p, path.Key("nodeSelectorTerms").Index(i).Key("matchExpressions"), term.MatchExpressions, required...)
				more = append(more, otherwise(term, plan)...)
			}
		}
		patch.Append(p, path.Key("nodeSelectorTerms"), selector.NodeSelectorTerms, more...)
	}
}

// otherwise returns a copy of one of the Pod's own terms with the plan's alternative, if the plan has one.
func otherwise(own corev1.NodeSelectorTerm, plan *Plan) []corev1.NodeSelectorTerm {
	if len(plan.Otherwise) == 0 {
		return nil
	}
	own.MatchExpressions = slices.Concat(own.MatchExpressions, plan.Otherwise)
	return []corev1.NodeSelectorTerm{own}
}

func termOf(expressions ...corev1.NodeSelectorRequirement) corev1.NodeSelectorTerm {
	return corev1.NodeSelectorTerm{MatchExpressions: expressions}
}

// isEmpty reports whether a term has no condition, which makes it match no node.
func isEmpty(term corev1.NodeSelectorTerm) bool {
	return len(term.MatchExpressions)+len(term.MatchFields) == 0
}
