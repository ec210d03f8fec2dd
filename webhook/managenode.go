package webhook

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
)

// nodeContainers returns the two containers that keep a dynamic worker's record
// true, if the Pod asks for them. Clearing is an init container of its own, so
// that the kubelet runs it once for each start of the Pod, and not at a sidecar's restart.
//
// They run scontrol, so they get the Slurm container's image, environment and
// mounts. Call this once that container has gained all of its own.
func (in *injection) nodeContainers(g *gate) []corev1.Container {
	if manage := in.request.ManageNode; manage == nil || !*manage {
		return nil
	}
	if in.request.MungeSecret == "" && !slices.ContainsFunc(in.pod.Spec.InitContainers, isSidecar) {
		in.warn("%s runs scontrol before the container %s starts, so munged must be up by then; set %s", annotations.ManageNode, in.main.Name, annotations.MungeSecret)
	}
	program, programMount := in.gateProgram(g, annotations.ManageNode)
	state := in.addScratch("node")
	mounts := slices.Concat(in.main.VolumeMounts, in.mounts[in.main], []corev1.VolumeMount{programMount, state})
	for i := range mounts {
		mounts[i].MountPropagation = nil // Bidirectional is only for privileged containers.
	}
	env := slices.Concat(in.facts, in.main.Env)
	for _, option := range [][2]string{{"-f", "SLURM_CONF"}, {"--conf-server", "SLURM_CONF_SERVER"}} {
		if value := in.slurmdOption(option[0]); value != "" {
			env = slices.DeleteFunc(env, func(own corev1.EnvVar) bool { return own.Name == option[1] })
			env = append(env, corev1.EnvVar{Name: option[1], Value: value})
		}
	}
	flags := []string{"--state-dir=" + state.MountPath}
	if name := in.slurmdOption("-N"); name != "" {
		flags = append(flags, "--name="+name)
	}
	container := func(name, command string) corev1.Container {
		return corev1.Container{
			Name: name, Image: in.main.Image, ImagePullPolicy: in.main.ImagePullPolicy,
			Command: append([]string{program, command}, flags...), Env: env, EnvFrom: in.main.EnvFrom, VolumeMounts: mounts,
		}
	}
	clearer, keeper := container(api.ClearNodeName, "clear-node"), container(api.KeepNodeName, "keep-node")
	if timeout := in.timeout(); timeout > 0 {
		clearer.Command = append(clearer.Command, "--timeout="+timeout.String())
	}
	keeper.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	return []corev1.Container{clearer, keeper}
}

// slurmdOption returns the value of one of slurmd's options, if the Pod spells out a command line for slurmd.
func (in *injection) slurmdOption(option string) (value string) {
	words := slices.Concat(in.main.Command, in.main.Args)
	if len(in.main.Command) > 0 {
		// What comes before slurmd are the options of a wrapper.
		start := slices.IndexFunc(words, func(word string) bool { return strings.HasSuffix("/"+word, "/slurmd") })
		if start < 0 {
			return ""
		}
		words = words[start:]
	}
	attached := option
	if strings.HasPrefix(option, "--") {
		attached += "="
	}
	for i, word := range words {
		if rest, ok := strings.CutPrefix(word, attached); ok && rest != "" {
			value = rest
		} else if word == option && i+1 < len(words) {
			value = words[i+1]
		}
	}
	return value
}

func isSidecar(c corev1.Container) bool {
	return c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways
}
