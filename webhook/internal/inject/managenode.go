package inject

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/slurm/sack"
	"github.com/slurmgate/slurmgate/webhook/internal/podspec"
)

// addNodeAgent keeps a dynamic worker's record true, if the Pod asks for that.
func addNodeAgent(in *Input, plan *Plan) error {
	switch command := in.Main.Command; {
	case !annotations.IsOn(in.Request.ManageNode):
	case len(command) > 0 && command[0] == api.RunSlurmdPath:
		return wrapLauncher(in, plan)
	default:
		addNodeContainers(in, plan)
	}
	return nil
}

// wrapLauncher runs the agent in the Slurm container, which saves two containers and a second of the kubelet's for each.
// Any other command might prepare what scontrol needs, or go on after slurmd has ended.
func wrapLauncher(in *Input, plan *Plan) error {
	main, state := in.Main, nodeState(in, plan)
	program, _ := gateProgram(in, plan, annotations.ManageNode)
	plan.Wrappers[main.Name] = slices.Concat([]string{program, api.ManageNode, "--state-dir=" + state.MountPath}, timeoutFlag(in))
	if in.Request.DrainTimeout == 0 {
		plan.Env[main.Name] = append(plan.Env[main.Name], podVariables()...)
	}
	warnOfNoKey(in, plan, annotations.ManageNode)
	if signs(in) && podspec.MountAt(main, sack.AccountingDir) == nil {
		plan.addMount(main, corev1.VolumeMount{Name: plan.addVolume(in.Pod, api.ManageNode, inMemory()), MountPath: sack.AccountingDir})
	}
	return plan.addOwnMounts(main, annotations.ManageNode, state)
}

func timeoutFlag(in *Input) []string {
	if timeout := gateTimeout(in); timeout > 0 {
		return []string{"--timeout=" + timeout.String()}
	}
	return nil
}

// addNodeContainers runs the agent in two containers. Clearing is an init container of its
// own, so that the kubelet runs it once for each start of the Pod, and not at a sidecar's restart.
func addNodeContainers(in *Input, plan *Plan) {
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
	clearer.Name, clearer.Command = api.ClearNodeName, slices.Concat([]string{program, "clear-node"}, flags, timeoutFlag(in))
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
