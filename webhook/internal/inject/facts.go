package inject

import (
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/webhook/internal/podspec"
)

// factsFlag has the gate wait for the facts.
const factsFlag = "node-facts"

// addNodeFacts gives the Slurm container its node's facts, if it wants them. No
// node is known yet, so they come from annotations that the relay sets while the gate waits.
func addNodeFacts(in *Input, plan *Plan) error {
	if !takesFacts(in) {
		return nil
	}
	variables := gres.Variables
	if podspec.Launches(in.Main) {
		variables = append(slices.Clip(variables), gres.GPUsVariable)
	}
	before := len(plan.Env[in.Main.Name])
	for _, variable := range variables {
		if slices.ContainsFunc(in.Main.Env, func(own corev1.EnvVar) bool { return own.Name == variable.Name }) {
			plan.warn("the container %s sets %s itself, so that is not the node's", in.Main.Name, variable.Name)
			continue
		}
		plan.Env[in.Main.Name] = append(plan.Env[in.Main.Name], corev1.EnvVar{
			Name: variable.Name, ValueFrom: &corev1.EnvVarSource{FieldRef: gres.AnnotationField(variable.Annotation)},
		})
	}
	if len(plan.Env[in.Main.Name]) == before {
		return nil
	}
	if in.Unrelayed {
		return fmt.Errorf("the container %s takes its node's facts, but the relay does not serve this namespace; add it to --relay-namespaces, or set %s: \"false\"", in.Main.Name, annotations.NodeFacts)
	}
	volume := plan.addVolume(in.Pod, "facts", corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{Items: []corev1.DownwardAPIVolumeFile{
		{Path: api.PodUID, FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.uid"}},
		{Path: api.FactsUID, FieldRef: gres.AnnotationField(gres.UIDAnnotation)},
	}}})
	mount := corev1.VolumeMount{Name: volume, MountPath: path.Join(scratchDir, "facts"), ReadOnly: true}
	plan.GateTasks = append(plan.GateTasks, gateTask{factsFlag, mount, annotations.NodeFacts})
	return nil
}

func takesFacts(in *Input) bool {
	if wanted := in.Request.NodeFacts; wanted != nil {
		return *wanted
	}
	return podspec.Mentions(in.Main, gres.VariablePrefix) || podspec.Launches(in.Main) || annotations.IsOn(in.Request.Topology)
}
