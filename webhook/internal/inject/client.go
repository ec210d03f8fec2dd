package inject

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/webhook/internal/podspec"
)

// slurmClient returns a container in which scontrol works as it does in the Slurm container, whose
// image, environment and mounts it has. It also has the gate's program, at the path that is returned.
func slurmClient(in *Input, plan *Plan, neededBy string) (program string, c corev1.Container) {
	warnOfNoKey(in, plan, neededBy)
	program, programMount := gateProgram(in, plan, neededBy)
	if c = besideMain(in, plan); podspec.MountAt(&c, programMount.MountPath) == nil {
		c.VolumeMounts = append(c.VolumeMounts, programMount)
	}
	return program, c
}

// besideMain returns a container with the Slurm container's image, environment and mounts.
func besideMain(in *Input, plan *Plan) corev1.Container {
	main := in.Main
	c := corev1.Container{
		Image: main.Image, ImagePullPolicy: main.ImagePullPolicy, EnvFrom: main.EnvFrom,
		Env: slices.Concat(plan.Env[main.Name], main.Env), VolumeMounts: slices.Concat(main.VolumeMounts, plan.Mounts[main.Name]),
	}
	for i := range c.VolumeMounts {
		c.VolumeMounts[i].MountPropagation = nil // Bidirectional is only for privileged containers.
	}
	pointAtConfig(in, plan, &c)
	return c
}

// warnOfNoKey is for what runs scontrol before the Slurm container's own command.
func warnOfNoKey(in *Input, plan *Plan, neededBy string) {
	if in.Request.MungeSecret == "" && !signs(in) && !slices.ContainsFunc(in.Pod.Spec.InitContainers, podspec.IsSidecar) {
		plan.warn("%s runs scontrol before the container %s starts, so munged must be up by then; set %s, or %s for auth/slurm", neededBy, in.Main.Name, annotations.MungeSecret, annotations.AuthSecret)
	}
}

// pointAtConfig has the commands in another container find the configuration that the daemon's options name.
func pointAtConfig(in *Input, plan *Plan, c *corev1.Container) {
	unset := func(name string) {
		c.Env = slices.DeleteFunc(c.Env, func(own corev1.EnvVar) bool { return own.Name == name })
	}
	set := func(name, value string) {
		if value != "" {
			unset(name)
			c.Env = append(c.Env, corev1.EnvVar{Name: name, Value: value})
		}
	}
	options := slurmdOptions(in)
	if len(plan.Config.Servers) > 0 {
		// It can only name the daemon's cache, which is in the daemon's container.
		unset(confVariable)
		if _, has := podspec.Written(c, serverVariable); !has {
			set(serverVariable, serverList(plan.Config.Servers))
		}
	} else {
		set(confVariable, cmp.Or(options["-f"], plan.Config.byOption))
	}
	set(serverVariable, options[serverOption])
}

// slurmdOptions has none for another role, whose arguments are not slurmd's.
func slurmdOptions(in *Input) map[string]string {
	if in.Request.Role != slurm.Worker {
		return nil
	}
	return podspec.Options(in.Main, slurm.Slurmd)
}
