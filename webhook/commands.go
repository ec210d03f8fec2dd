package webhook

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
)

// commandsContainer returns the container that copies slurm.commands-dir out of
// its image, if the Pod asks for one. That image may have neither a shell nor
// cp, so the gate leaves a copy of itself to do the work.
func (in *injection) commandsContainer(g *gate) ([]corev1.Container, error) {
	dir := in.request.CommandsDir
	if dir == "" {
		return nil, nil
	}
	program, programMount := in.gateProgram(g, annotations.CommandsImage)
	target := in.addScratch("commands")
	for _, c := range in.followers(g) {
		if mountAt(c, dir) != nil {
			return nil, fmt.Errorf("%s: the container %s has a mount of its own at %s; use another folder", annotations.CommandsDir, c.Name, dir)
		}
		in.addMount(c, corev1.VolumeMount{Name: target.Name, MountPath: dir})
	}
	return []corev1.Container{{
		Name:         api.CommandsName,
		Image:        in.request.CommandsImage,
		Command:      []string{program, "copy", dir, target.MountPath},
		VolumeMounts: []corev1.VolumeMount{programMount, target},
	}}, nil
}
