package inject

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/webhook/internal/podspec"
)

// addCommands adds the container that copies slurm.commands-dir out of
// its image, if the Pod asks for one. That image may have neither a shell nor
// cp, so the gate leaves a copy of itself to do the work.
func addCommands(in *Input, plan *Plan) error {
	dir := in.Request.CommandsDir
	if dir == "" {
		return nil
	}
	program, programMount := gateProgram(in, plan, annotations.CommandsImage)
	target := plan.addScratch(in.Pod, "commands")
	for _, c := range afterGate(in, plan) {
		if podspec.MountAt(c, dir) != nil {
			return fmt.Errorf("%s: the container %s has a mount of its own at %s; use another directory", annotations.CommandsDir, c.Name, dir)
		}
		plan.addMount(c, corev1.VolumeMount{Name: target.Name, MountPath: dir})
	}
	plan.AfterGate = append(plan.AfterGate, corev1.Container{
		Name:         api.CommandsName,
		Image:        in.Request.CommandsImage,
		Command:      []string{program, "copy", dir, target.MountPath},
		VolumeMounts: []corev1.VolumeMount{programMount, target},
	})
	return nil
}
