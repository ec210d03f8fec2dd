package webhook

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// The containers that service meshes inject: Istio, Linkerd, Kuma and Consul.
var (
	meshProxies = []string{"istio-proxy", "linkerd-proxy", "kuma-sidecar", "consul-dataplane"}
	meshSetup   = []string{
		"istio-init", "istio-validation", "linkerd-init", "linkerd-network-validator",
		"kuma-init", "kuma-validation", "consul-connect-inject-init",
	}
)

func isMeshProxy(c *corev1.Container) bool { return slices.Contains(meshProxies, c.Name) }

// gatePosition returns the gate's place among the init containers: after those
// that give it a network or write its configuration, and before all others,
// which may need Slurm.
func (in *injection) gatePosition(config []corev1.VolumeMount) int {
	writesConfig := func(mount corev1.VolumeMount) bool {
		source, _ := in.volume(mount.Name)
		return !mount.ReadOnly && !isProjection(source) &&
			slices.ContainsFunc(config, func(m corev1.VolumeMount) bool { return m.Name == mount.Name })
	}
	for i, c := range slices.Backward(in.pod.Spec.InitContainers) {
		if isMeshProxy(&c) || slices.Contains(meshSetup, c.Name) || slices.ContainsFunc(c.VolumeMounts, writesConfig) {
			return i + 1
		}
	}
	return 0
}

// warnOfMesh warns of a proxy that starts only after the gate, whose traffic already goes to it.
func (in *injection) warnOfMesh() {
	request := in.request
	if !request.Role.NeedsController() && request.WaitFor.String() == "" {
		return
	}
	for _, c := range in.pod.Spec.Containers {
		if isMeshProxy(&c) {
			in.warn("%s starts after the gate, which may then reach nothing; run it as a native sidecar, or keep Slurm's ports out of the mesh", c.Name)
		}
	}
}
