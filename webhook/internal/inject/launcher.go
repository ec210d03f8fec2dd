package inject

import (
	"path"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/webhook/internal/podspec"
)

// addLauncher gives run-slurmd, and a directory for it, to each container that names it.
func addLauncher(in *Input, plan *Plan) error {
	var scratch *corev1.VolumeMount
	for _, c := range afterGate(in, plan) {
		if !podspec.Launches(c) {
			continue
		}
		if scratch == nil {
			scratch = new(plan.addScratch(in.Pod, path.Base(api.LaunchDir)))
		}
		_, program := gateProgram(in, plan, api.RunSlurmdPath)
		if err := plan.addOwnMounts(c, api.RunSlurmd, program, *scratch); err != nil {
			return err
		}
		if c.Name != in.Main.Name {
			plan.warn("the container %s runs %s, but node facts go to %s; set %s", c.Name, api.RunSlurmd, in.Main.Name, annotations.Container)
		}
	}
	if scratch != nil && in.Request.Role != slurm.Worker {
		plan.warn("%s starts a worker, and this Pod's role is %s", api.RunSlurmd, in.Request.Role)
	}
	return nil
}

// warnOfTopology is for a container in which the agent cannot keep Topology= from a slurmd that would not start with it.
func warnOfTopology(in *Input, plan *Plan) error {
	if main := in.Main; annotations.IsOn(in.Request.Topology) && !podspec.Launches(main) && !canWrap(main) {
		plan.warn("%s: a slurmd before 25.05 does not start with Topology= in %s; to have that checked, give the container %s a command, such as %s",
			annotations.Topology, api.NodeConfVariable, main.Name, api.RunSlurmdPath)
	}
	return nil
}
