package inject

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/webhook/internal/podspec"
)

// addNodeAgent adds the two containers that keep a dynamic worker's record
// true, if the Pod asks for them. Clearing is an init container of its own, so
// that the kubelet runs it once for each start of the Pod, and not at a sidecar's restart.
//
// They run scontrol, so they get the Slurm container's image, environment and
// mounts.
func addNodeAgent(in *Input, plan *Plan) error {
	if manage := in.Request.ManageNode; manage == nil || !*manage {
		return nil
	}
	if in.Request.MungeSecret == "" && !slices.ContainsFunc(in.Pod.Spec.InitContainers, podspec.IsSidecar) {
		plan.warn("%s runs scontrol before the container %s starts, so munged must be up by then; set %s", annotations.ManageNode, in.Main.Name, annotations.MungeSecret)
	}
	program, programMount := gateProgram(in, plan, annotations.ManageNode)
	state := plan.addScratch(in.Pod, "node")
	mounts := slices.Concat(in.Main.VolumeMounts, plan.Mounts[in.Main.Name], []corev1.VolumeMount{programMount, state})
	for i := range mounts {
		mounts[i].MountPropagation = nil // Bidirectional is only for privileged containers.
	}
	env := slices.Concat(plan.Env[in.Main.Name], in.Main.Env)
	options := podspec.Slurmd.Options(in.Main)
	for _, option := range [][2]string{{"-f", "SLURM_CONF"}, {"--conf-server", "SLURM_CONF_SERVER"}} {
		if value := options[option[0]]; value != "" {
			env = slices.DeleteFunc(env, func(own corev1.EnvVar) bool { return own.Name == option[1] })
			env = append(env, corev1.EnvVar{Name: option[1], Value: value})
		}
	}
	flags := []string{"--state-dir=" + state.MountPath}
	if name := options["-N"]; name != "" {
		flags = append(flags, "--name="+name)
	}
	container := func(name, command string) corev1.Container {
		return corev1.Container{
			Name: name, Image: in.Main.Image, ImagePullPolicy: in.Main.ImagePullPolicy,
			Command: append([]string{program, command}, flags...), Env: env, EnvFrom: in.Main.EnvFrom, VolumeMounts: mounts,
		}
	}
	clearer, keeper := container(api.ClearNodeName, "clear-node"), container(api.KeepNodeName, "keep-node")
	if timeout := gateTimeout(in); timeout > 0 {
		clearer.Command = append(clearer.Command, "--timeout="+timeout.String())
	}
	keeper.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	plan.Last = append(plan.Last, clearer, keeper)
	return nil
}
