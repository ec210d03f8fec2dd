package inject

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/webhook/internal/podspec"
)

// gatePosition returns the gate's place among the init containers: after those
// that give it a network or write its configuration, and before all others,
// which may need Slurm.
func gatePosition(pod *podspec.Pod, config []corev1.VolumeMount) int {
	writable := map[string]bool{}
	for _, mount := range config {
		source, _ := pod.Volume(mount.Name)
		writable[mount.Name] = !podspec.IsProjection(source)
	}
	writesConfig := func(mount corev1.VolumeMount) bool { return !mount.ReadOnly && writable[mount.Name] }
	for i, c := range slices.Backward(pod.Spec.InitContainers) {
		if podspec.IsMeshProxy(&c) || podspec.IsMeshSetup(&c) || slices.ContainsFunc(c.VolumeMounts, writesConfig) {
			return i + 1
		}
	}
	return 0
}

// afterGate returns the Pod's own containers that start after the gate, but for a mesh's.
func afterGate(in *Input, plan *Plan) []*corev1.Container {
	return slices.DeleteFunc(in.Pod.Containers(plan.GatePosition), func(c *corev1.Container) bool { return c != in.Main && podspec.IsMeshProxy(c) })
}

// warnOfMesh warns of a proxy that starts only after the gate, whose traffic already goes to it.
func warnOfMesh(in *Input, plan *Plan) error {
	dials := in.Request.Role.NeedsController() || in.Request.WaitFor.String() != ""
	for _, c := range in.Pod.Spec.Containers {
		if dials && podspec.IsMeshProxy(&c) {
			plan.warn("%s starts after the gate, which may then reach nothing; run it as a native sidecar, or keep Slurm's ports out of the mesh", c.Name)
		}
	}
	return nil
}
