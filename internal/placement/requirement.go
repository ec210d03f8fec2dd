package placement

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/hardware"
)

// Requirement is one condition on a node's labels.
type Requirement struct {
	corev1.NodeSelectorRequirement
	// Origin names who asked for it, for messages.
	Origin string
	// Soft marks a preference.
	Soft bool
}

// FromSelector returns the requirements of a node selector, sorted by key.
func FromSelector(selector map[string]string, origin string) []Requirement {
	var requirements []Requirement
	for _, key := range slices.Sorted(maps.Keys(selector)) {
		requirements = append(requirements, Requirement{NodeSelectorRequirement: oneOf(labels.Key(key), selector[key])[0], Origin: origin})
	}
	return requirements
}

// Single returns the one value that the requirement allows, if it is of that kind.
func (r Requirement) Single() (value string, ok bool) {
	if r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1 {
		return r.Values[0], true
	}
	return "", false
}

// Matches reports whether a node with these labels meets the requirement.
func (r Requirement) Matches(nodeLabels map[string]string) bool {
	selector, err := selectorOf(r.NodeSelectorRequirement)
	return err == nil && selector.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: nodeLabels}})
}

// selectorOf returns the scheduler's own matcher for the nodes that meet all the expressions.
func selectorOf(all ...expression) (*nodeaffinity.NodeSelector, error) {
	return nodeaffinity.NewNodeSelector(&corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: all}}})
}

// NeedsGPU reports whether only a node with a GPU can meet the requirement.
func (r Requirement) NeedsGPU() bool {
	needed := []labels.Key{labels.GPUPresent, labels.GPUVendor, labels.GPUModel, labels.GPUCount, labels.GPUMemory, labels.CUDACode}
	return r.Operator != corev1.NodeSelectorOpDoesNotExist && slices.Contains(needed, labels.Key(r.Key))
}

// String returns the requirement as kubectl's --selector takes it.
func (r Requirement) String() string {
	values := strings.Join(r.Values, ",")
	switch _, single := r.Single(); {
	case single:
		return r.Key + "=" + values
	case r.Operator == corev1.NodeSelectorOpGt:
		return r.Key + ">" + values
	case r.Operator == corev1.NodeSelectorOpDoesNotExist:
		return "!" + r.Key
	}
	return fmt.Sprintf("%s %s (%s)", r.Key, strings.ToLower(string(r.Operator)), values)
}

// Excludes reports whether no node can meet both requirements.
func (r Requirement) Excludes(other Requirement) bool {
	return !r.CompatibleWith(other.NodeSelectorRequirement) || r.rulesOutHardwareOf(other) || other.rulesOutHardwareOf(r)
}

// rulesOutHardwareOf finds the contradictions between different labels.
func (r Requirement) rulesOutHardwareOf(other Requirement) bool {
	switch labels.Key(r.Key) {
	case labels.GPUPresent:
		return r.Operator == corev1.NodeSelectorOpDoesNotExist && other.NeedsGPU()
	case labels.GPUVendor:
		return !slices.Contains(r.Values, string(hardware.NVIDIA)) && other.Key == string(labels.CUDACode)
	}
	return false
}

// CompatibleWith reports whether some state of the requirement's label meets it and all of others.
func (r Requirement) CompatibleWith(others ...corev1.NodeSelectorRequirement) bool {
	var all []expression
	for _, e := range others {
		if e.Key == r.Key {
			all = append(all, e)
		}
	}
	if len(all) == 0 {
		return true
	}
	all = append(all, r.NodeSelectorRequirement)
	selector, err := selectorOf(all...)
	if err != nil {
		return true // The API server has the better message for an invalid expression.
	}
	// If any value will do, then one will that is named, or that is just above a named one.
	candidates := []map[string]string{nil}
	for _, e := range all {
		for _, value := range e.Values {
			candidates = append(candidates, map[string]string{r.Key: value})
			if n, err := strconv.ParseInt(value, 10, 64); err == nil {
				candidates = append(candidates, map[string]string{r.Key: strconv.FormatInt(n+1, 10)})
			}
		}
	}
	return slices.ContainsFunc(candidates, func(nodeLabels map[string]string) bool {
		return selector.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: nodeLabels}})
	})
}
