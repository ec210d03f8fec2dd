package inject

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/webhook/internal/podspec"
)

// slurmClient returns a container in which scontrol works as it does in the Slurm container, whose
// image, environment and mounts it has. It also has the gate's program, at the path that is returned.
func slurmClient(in *Input, plan *Plan, neededBy string) (program string, c corev1.Container) {
	main := in.Main
	if in.Request.MungeSecret == "" && in.Request.AuthSecret == "" && !bringsOwnKey(in) && !slices.ContainsFunc(in.Pod.Spec.InitContainers, podspec.IsSidecar) {
		plan.warn("%s runs scontrol before the container %s starts, so munged must be up by then; set %s, or %s for auth/slurm", neededBy, main.Name, annotations.MungeSecret, annotations.AuthSecret)
	}
	program, programMount := gateProgram(in, plan, neededBy)
	c = corev1.Container{
		Image: main.Image, ImagePullPolicy: main.ImagePullPolicy, EnvFrom: main.EnvFrom,
		Env: slices.Concat(plan.Env[main.Name], main.Env), VolumeMounts: slices.Concat(main.VolumeMounts, plan.Mounts[main.Name]),
	}
	if podspec.MountAt(&c, programMount.MountPath) == nil {
		c.VolumeMounts = append(c.VolumeMounts, programMount)
	}
	for i := range c.VolumeMounts {
		c.VolumeMounts[i].MountPropagation = nil // Bidirectional is only for privileged containers.
	}
	options := slurmdOptions(in)
	for _, option := range [][2]string{{"-f", "SLURM_CONF"}, {"--conf-server", "SLURM_CONF_SERVER"}} {
		if value := options[option[0]]; value != "" {
			c.Env = slices.DeleteFunc(c.Env, func(own corev1.EnvVar) bool { return own.Name == option[1] })
			c.Env = append(c.Env, corev1.EnvVar{Name: option[1], Value: value})
		}
	}
	return program, c
}

// slurmdOptions has none for another role, whose arguments are not slurmd's.
func slurmdOptions(in *Input) map[string]string {
	if in.Request.Role != slurm.Worker {
		return nil
	}
	return podspec.Options(in.Main, slurm.Slurmd)
}
