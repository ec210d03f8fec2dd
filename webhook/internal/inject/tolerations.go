package inject

import (
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
)

// defaultTolerationSeconds is for how long the API server's DefaultTolerationSeconds plugin lets a Pod stay on a lost node.
const defaultTolerationSeconds = 300

// addTolerations adds the role's tolerations. Where the Pod has the same one, its
// own time stands, unless that is only the API server's default.
func addTolerations(in *Input, plan *Plan) error {
	role, own := in.Config.Roles[in.Request.Role], in.Pod.Spec.Tolerations
	if !role.TolerationNamespaces.Include(in.Namespace) {
		return nil
	}
	// Backward, because the first toleration of a taint is the one that counts.
	for _, wanted := range slices.Backward(role.Tolerations) {
		for i, t := range own {
			if isDefault(t) && wanted.ToleratesTaint(logr.Discard(), &corev1.Taint{Key: t.Key, Effect: t.Effect}, false) {
				plan.TolerationSeconds[i] = wanted.TolerationSeconds
			}
		}
	}
	plan.Tolerations = slices.DeleteFunc(slices.Clone(role.Tolerations), func(wanted corev1.Toleration) bool {
		return slices.ContainsFunc(own, func(t corev1.Toleration) bool { return t.MatchToleration(&wanted) })
	})
	return nil
}

func isDefault(t corev1.Toleration) bool {
	return (t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable) &&
		t.Operator == corev1.TolerationOpExists && t.Effect == corev1.TaintEffectNoExecute &&
		t.TolerationSeconds != nil && *t.TolerationSeconds == defaultTolerationSeconds
}
