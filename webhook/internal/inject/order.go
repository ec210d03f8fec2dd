package inject

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/suggest"
	"github.com/slurmgate/slurmgate/webhook/internal/podspec"
)

// gatePosition returns the gate's place among the init containers: after those
// that give it a network or its configuration, those that it waits for and those
// of slurm.after, and before all others, which may need Slurm.
func gatePosition(in *Input, config []corev1.VolumeMount) int {
	writable, after := map[string]bool{}, sets.New(in.Request.After...)
	for _, mount := range config {
		source, _ := in.Pod.Volume(mount.Name)
		writable[mount.Name] = !podspec.IsProjection(source)
		if source.CSI != nil && source.CSI.Driver == podspec.GCSFuseDriver {
			after.Insert(podspec.GCSFuseSidecar)
		}
	}
	writesConfig := func(mount corev1.VolumeMount) bool { return !mount.ReadOnly && writable[mount.Name] }
	for i, c := range slices.Backward(in.Pod.Spec.InitContainers) {
		if after.Has(c.Name) || podspec.IsMeshProxy(&c) || podspec.IsMeshSetup(&c) || slices.ContainsFunc(c.VolumeMounts, writesConfig) {
			return afterOwnPorts(in, i+1)
		}
	}
	return afterOwnPorts(in, 0)
}

// afterGate returns the Pod's own containers that start after the gate, but for a mesh's.
func afterGate(in *Input, plan *Plan) []*corev1.Container {
	return slices.DeleteFunc(in.Pod.Containers(plan.GatePosition), func(c *corev1.Container) bool { return c != in.Main && podspec.IsMeshProxy(c) })
}

// dials reports whether the gate needs the network.
func dials(in *Input) bool {
	return in.Request.Role.NeedsController() || in.Request.WaitFor.String() != ""
}

// warnOfMesh warns of a proxy that starts only after the gate, whose traffic already goes to it.
func warnOfMesh(in *Input, plan *Plan) error {
	for _, c := range in.Pod.Spec.Containers {
		if dials(in) && podspec.IsMeshProxy(&c) {
			plan.warn("%s starts after the gate, which may then reach nothing; run it as a native sidecar, or keep Slurm's ports out of the mesh", c.Name)
		}
	}
	return nil
}

// checkAfter checks the names in slurm.after. One that the Pod lacks is no error: a workload's template has none that other webhooks add.
func checkAfter(in *Input, plan *Plan) error {
	var names, unknown []string
	for _, c := range in.Pod.Spec.InitContainers {
		names = append(names, c.Name)
	}
	for _, name := range in.Request.After {
		if slices.ContainsFunc(in.Pod.Spec.Containers, podspec.Named(name)) {
			return fmt.Errorf("%s: %s is no init container, so it starts only after the gate; move it to initContainers, with restartPolicy: Always", annotations.After, name)
		}
		if !slices.Contains(names, name) {
			unknown = append(unknown, name)
		}
	}
	if len(unknown) > 0 {
		plan.warn("%s: the Pod has no init container %.200s%s; that is right only if another webhook adds it", annotations.After, strings.Join(unknown, ", "), suggest.Hint(unknown[0], names))
	}
	return nil
}

// warnOfLateHelpers warns of containers that look like a VPN or a FUSE driver which the gate needs. It does not
// move the gate, since they may just as well need Slurm. With slurm.after, the author has decided.
func warnOfLateHelpers(in *Input, plan *Plan) error {
	if len(in.Request.After) > 0 {
		return nil
	}
	mayBeFuse := slices.ContainsFunc(plan.Config.mounts, func(mount corev1.VolumeMount) bool {
		source, _ := in.Pod.Volume(mount.Name)
		isOurs := slices.ContainsFunc(plan.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
		return !isOurs && !podspec.IsProjection(source) && source.NFS == nil
	})
	for i, c := range in.Pod.Containers(plan.GatePosition) {
		if c == in.Main || podspec.IsMeshProxy(c) {
			continue
		}
		context, isInit := cmp.Or(c.SecurityContext, &corev1.SecurityContext{}), i >= len(in.Pod.Spec.Containers)
		// A privileged container that runs once mostly sets sysctls.
		privileged := podspec.IsSidecar(*c) && *cmp.Or(context.Privileged, new(false))
		administersNetwork := slices.ContainsFunc(cmp.Or(context.Capabilities, &corev1.Capabilities{}).Add, func(name corev1.Capability) bool {
			return strings.HasSuffix(strings.ToUpper(string(name)), "NET_ADMIN")
		})
		var needs []string
		if dials(in) && (privileged || administersNetwork) {
			needs = append(needs, "to reach the network")
		}
		if mayBeFuse && (privileged || strings.Contains(c.Name, "fuse")) {
			needs = append(needs, "to read slurm.conf")
		}
		if len(needs) == 0 {
			continue
		}
		first := ""
		if !isInit {
			first = "move it to initContainers, with restartPolicy: Always, and "
		}
		plan.warn("%s starts after the gate; if the gate needs it %s, %sset %s: %[1]s", c.Name, strings.Join(needs, " or "), first, annotations.After)
	}
	return nil
}
