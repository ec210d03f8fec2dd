package gres

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/labels"
)

// Variable is how one fact travels: the relay sets the Pod's annotation, and
// the kubelet reads it into the container's environment.
type Variable struct {
	Name       string
	Annotation string
	Value      func(Facts) string
}

// VariablePrefix begins the name of every Variable.
const VariablePrefix = "SLURMGATE_"

const gresAnnotation, nodeConfAnnotation = labels.Prefix + "gres", labels.Prefix + "node-conf"

// Variables lists those of every container that takes facts.
var Variables = []Variable{
	{VariablePrefix + "FEATURES", labels.Prefix + "features", func(f Facts) string { return f.Features }},
	{VariablePrefix + "GRES", gresAnnotation, func(f Facts) string { return f.Gres }},
	{api.NodeConfVariable, nodeConfAnnotation, func(f Facts) string { return f.NodeConf }},
}

// GPUsVariable is only for a container that runs run-slurmd.
var GPUsVariable = Variable{api.GPUsVariable, labels.Prefix + "gpus", func(f Facts) string { return f.GPUs }}

// UIDAnnotation holds the UID of the Pod that the facts were worked out for.
const UIDAnnotation = labels.Prefix + "facts-for"

// ProblemAnnotation says why the relay cannot work out a Pod's facts or a sleeping worker's GPUs, for as long as that is so.
const ProblemAnnotation = labels.Prefix + "facts-problem"

// AnnotationField returns the downward API's reference to an annotation.
func AnnotationField(key string) *corev1.ObjectFieldSelector {
	return &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + key + "']"}
}

// TakenBy reports whether a container's environment takes the fact.
func (v Variable) TakenBy(c *corev1.Container) bool {
	path := AnnotationField(v.Annotation).FieldPath
	return slices.ContainsFunc(c.Env, func(entry corev1.EnvVar) bool {
		return entry.ValueFrom != nil && entry.ValueFrom.FieldRef != nil && entry.ValueFrom.FieldRef.FieldPath == path
	})
}

// TakesFacts reports whether a container's environment takes any fact.
func TakesFacts(c *corev1.Container) bool {
	return GPUsVariable.TakenBy(c) || slices.ContainsFunc(Variables, func(v Variable) bool { return v.TakenBy(c) })
}
