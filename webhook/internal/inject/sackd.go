package inject

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
)

// runsSackd reports whether a container's command or script names sackd.
func runsSackd(c *corev1.Container) bool {
	words := strings.FieldsFunc(strings.Join(slices.Concat(c.Command, c.Args), " "), func(r rune) bool { return strings.ContainsRune(" \t\r\n;&|()\"'", r) })
	return slices.ContainsFunc(words, func(word string) bool { return path.Base(word) == api.SackdName })
}

// addSackd adds the sidecar that signs for the Pod's commands. It has the
// Slurm container's mounts, for slurm.conf and for the users' names.
func addSackd(in *Input, plan *Plan, secret corev1.VolumeMount) {
	program, c := slurmClient(in, plan, annotations.AuthSecret)
	c.Name, c.RestartPolicy = api.SackdName, new(corev1.ContainerRestartPolicyAlways)
	c.Command = []string{program, "run-sackd"}
	if servers := plan.Config.Servers; len(servers) > 0 {
		c.Command = append(c.Command, serverOption+"="+serverList(servers))
	}
	c.Env = append(slices.DeleteFunc(c.Env, isKeyVariable), keyVariables()...)
	c.VolumeMounts = append(c.VolumeMounts, secret)
	// The hook holds the next container back as a start-up probe would, and a second less long.
	c.Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{program, "check-sackd"}}}}
	if mountsLaterFile(in, plan) {
		plan.Last = append(plan.Last, c)
	} else {
		plan.AfterGate = append(plan.AfterGate, c)
	}
}

// mountsLaterFile reports whether the Slurm container has a subPath that an init container after
// the gate may have yet to write, such as /etc/passwd. Mounted before that, it would become a directory.
func mountsLaterFile(in *Input, plan *Plan) bool {
	written := map[string]bool{}
	for _, c := range in.Pod.Spec.InitContainers[plan.GatePosition:] {
		for _, mount := range c.VolumeMounts {
			written[mount.Name] = written[mount.Name] || !mount.ReadOnly
		}
	}
	return slices.ContainsFunc(in.Main.VolumeMounts, func(m corev1.VolumeMount) bool { return written[m.Name] && m.SubPath+m.SubPathExpr != "" })
}
