package gres

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/labels"
)

// Facts describe a worker to Slurm. None is ever empty: Slurm takes the word
// after an empty "Key=" for its value.
type Facts struct {
	Features, Gres string
	// NodeConf is for slurmd's --conf.
	NodeConf string
	// GPUs is for run-slurmd.
	GPUs string
}

const (
	noFeatures = "unlabelled"
	noGPUs     = "gpu:0"
)

// Host is as much of a Node as facts depend on.
type Host struct {
	features, gpuType string
	// milliCPU and memory are what Pods can have; zero if that is not known.
	milliCPU, memory int64
}

// HostOf condenses a Node.
func HostOf(node *corev1.Node) Host {
	return Host{
		features: cmp.Or(strings.Join(Features(node.Labels), ","), noFeatures), gpuType: nodeLabels(node.Labels).gpuType(),
		milliCPU: node.Status.Allocatable.Cpu().MilliValue(), memory: node.Status.Allocatable.Memory().Value(),
	}
}

// Facts returns those of a container with these limits.
func (h Host) Facts(limits corev1.ResourceList) Facts {
	pairs := []string{"Feature=" + h.features}
	gres := gresOf(limits, h.gpuType)
	if gres != "" {
		pairs = append(pairs, "Gres="+gres)
	}
	if milliCPU := usable(limits.Cpu().MilliValue(), h.milliCPU); milliCPU > 0 {
		pairs = append(pairs, fmt.Sprint("CPUs=", max(1, milliCPU/1000)))
	}
	if memory := usable(limits.Memory().Value(), h.memory); memory > 0 {
		pairs = append(pairs, fmt.Sprint("RealMemory=", max(1, memory>>20)))
	}
	return Facts{Features: h.features, Gres: cmp.Or(gres, noGPUs), NodeConf: strings.Join(pairs, " ")}
}

// usable cuts a limit down to the Node, since Slurm drains a worker that has less than it declared.
func usable(limit, most int64) int64 { return min(limit, cmp.Or(most, limit)) }

// Variable is how one fact travels: the relay sets the Pod's annotation, and
// the kubelet reads it into the container's environment.
type Variable struct {
	Name       string
	Annotation string
	Value      func(Facts) string
}

// VariablePrefix begins the name of every Variable.
const VariablePrefix = "SLURMGATE_"

// Variables lists those of every container that takes facts.
var Variables = []Variable{
	{VariablePrefix + "FEATURES", labels.Prefix + "features", func(f Facts) string { return f.Features }},
	{VariablePrefix + "GRES", labels.Prefix + "gres", func(f Facts) string { return f.Gres }},
	{api.NodeConfVariable, labels.Prefix + "node-conf", func(f Facts) string { return f.NodeConf }},
}

// GPUsVariable is only for a container that runs run-slurmd.
var GPUsVariable = Variable{api.GPUsVariable, labels.Prefix + "gpus", func(f Facts) string { return f.GPUs }}

// UIDAnnotation holds the UID of the Pod that the facts were worked out for.
const UIDAnnotation = labels.Prefix + "facts-for"

// AnnotationField returns the downward API's reference to an annotation.
func AnnotationField(key string) *corev1.ObjectFieldSelector {
	return &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + key + "']"}
}

// Receives reports whether an entry of a container's environment takes a fact.
func Receives(entry corev1.EnvVar) bool {
	if entry.ValueFrom == nil || entry.ValueFrom.FieldRef == nil {
		return false
	}
	return slices.ContainsFunc(Variables, func(v Variable) bool {
		return entry.ValueFrom.FieldRef.FieldPath == AnnotationField(v.Annotation).FieldPath
	})
}
