package inject

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
)

// addNodeAgent adds the two containers that keep a dynamic worker's record
// true, if the Pod asks for them. Clearing is an init container of its own, so
// that the kubelet runs it once for each start of the Pod, and not at a sidecar's restart.
func addNodeAgent(in *Input, plan *Plan) error {
	if !annotations.IsOn(in.Request.ManageNode) {
		return nil
	}
	program, base := slurmClient(in, plan, annotations.ManageNode)
	state := nodeState(in, plan)
	// With slurm.drain-timeout, the Slurm container has these already.
	if in.Request.DrainTimeout == 0 {
		base.VolumeMounts, base.Env = append(base.VolumeMounts, state), append(base.Env, podVariables()...)
	}
	flags := []string{"--state-dir=" + state.MountPath}
	if name := slurmdOptions(in)["-N"]; name != "" {
		flags = append(flags, "--name="+name)
	}
	clearer, keeper := base, base
	clearer.Name, clearer.Command = api.ClearNodeName, slices.Concat([]string{program, "clear-node"}, flags)
	if timeout := gateTimeout(in); timeout > 0 {
		clearer.Command = append(clearer.Command, "--timeout="+timeout.String())
	}
	keeper.Name, keeper.Command = api.KeepNodeName, slices.Concat([]string{program, "keep-node"}, flags)
	keeper.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	addSigningDir(in, plan, &clearer)
	addSigningDir(in, plan, &keeper)
	pair := []corev1.Container{clearer, keeper}
	if in.Request.DrainTimeout > 0 {
		// The keeper then runs whenever the old record is gone, and passes on its hold if the Pod is deleted just then.
		slices.Reverse(pair)
	}
	plan.Last = append(plan.Last, pair...)
	return nil
}

// nodeState returns the mount of the directory that the node agent's commands share.
func nodeState(in *Input, plan *Plan) corev1.VolumeMount {
	if plan.NodeState == nil {
		plan.NodeState = new(plan.addScratch(in.Pod, "node"))
	}
	return *plan.NodeState
}

// podVariables tell the node agent which Pod it is in.
func podVariables() (variables []corev1.EnvVar) {
	for _, v := range [][2]string{
		{api.NamespaceVariable, "metadata.namespace"}, {api.PodVariable, "metadata.name"}, {api.UIDVariable, "metadata.uid"},
		{api.IPVariable, "status.podIP"}, {api.MachineVariable, "spec.nodeName"},
	} {
		variables = append(variables, corev1.EnvVar{Name: v[0], ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: v[1]}}})
	}
	return variables
}
