package inject

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/webhook/internal/podspec"
)

// ownPort is a port of the Pod itself that the gate waits for. Only a native sidecar before the gate can open it in time.
type ownPort struct {
	slurm.Endpoint
	annotation string
}

func ownPorts(in *Input) (ports []ownPort) {
	for _, endpoint := range in.Request.WaitFor.Endpoints {
		ports = append(ports, ownPort{endpoint, annotations.WaitFor})
	}
	// Of several controllers, any one opens the gate.
	if named := in.Request.Controllers; len(named) == 1 && in.Request.Role.NeedsController() {
		ports = append(ports, ownPort{named[0].WithDefaultPort(slurm.ControllerPort), annotations.Controller})
	}
	return slices.DeleteFunc(ports, func(p ownPort) bool { return !isOwnHost(in, p.Host) })
}

func isOwnHost(in *Input, host string) bool {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.IsLoopback() || address.IsUnspecified()
	}
	// The kubelet puts the Pod's host name into /etc/hosts. A workload gives its Pods other names than their template's.
	isHostname := in.Owner == "" && !in.Pod.Spec.HostNetwork && strings.EqualFold(host, cmp.Or(in.Pod.Spec.Hostname, in.Pod.Name))
	return isHostname || strings.EqualFold(strings.TrimSuffix(host, "."), "localhost")
}

func (p ownPort) isListedBy(c corev1.Container) bool {
	return slices.ContainsFunc(c.Ports, func(listed corev1.ContainerPort) bool {
		return listed.ContainerPort == int32(p.Port) && cmp.Or(listed.Protocol, corev1.ProtocolTCP) == corev1.ProtocolTCP
	})
}

// afterOwnPorts moves the gate's position past the native sidecars that open such ports.
func afterOwnPorts(in *Input, position int) int {
	afterLast := func(matches func(corev1.Container) bool) int {
		for i, c := range slices.Backward(in.Pod.Spec.InitContainers) {
			if podspec.IsSidecar(c) && matches(c) {
				return i + 1
			}
		}
		return 0
	}
	// A sidecar that is before the gate already may be the right one, and the later ones may need Slurm.
	hasEarlier := slices.ContainsFunc(in.Pod.Spec.InitContainers[:position], podspec.IsSidecar)
	for _, port := range ownPorts(in) {
		needed := afterLast(port.isListedBy)
		if needed == 0 && !mayOpenElsewhere(in) {
			needed = afterLast(func(c corev1.Container) bool { return podspec.Mentions(&c, strconv.Itoa(int(port.Port))) })
			if needed == 0 && !hasEarlier {
				needed = afterLast(func(corev1.Container) bool { return true })
			}
		}
		position = max(position, needed)
	}
	return position
}

// mayOpenElsewhere reports whether a port may be the Node's, or that of a container which the author has put before the gate.
func mayOpenElsewhere(in *Input) bool { return in.Pod.Spec.HostNetwork || len(in.Request.After) > 0 }

// checkOwnPorts denies a Pod whose gate would certainly wait for ever. A port that no container
// lists only gets a warning, because another webhook may add the sidecar that opens it.
func checkOwnPorts(in *Input, plan *Plan) error {
	const wayOut = "to initContainers, with restartPolicy: Always"
	earlier := in.Pod.Spec.InitContainers[:plan.GatePosition]
	hasEarlier := slices.ContainsFunc(earlier, func(c corev1.Container) bool { return podspec.IsSidecar(c) && !podspec.IsHelper(&c) })
	for _, port := range ownPorts(in) {
		// A template need not pass the gate its arguments.
		waits := slices.ContainsFunc(plan.Gate, func(c corev1.Container) bool {
			return podspec.Mentions(&c, "--"+strings.TrimPrefix(port.annotation, annotations.Prefix)+"=")
		})
		switch i := slices.IndexFunc(in.Pod.Spec.Containers, port.isListedBy); {
		case !waits || slices.ContainsFunc(earlier, port.isListedBy):
		case i >= 0 && !in.Pod.Spec.HostNetwork:
			return fmt.Errorf("%s: %s is a port of the container %s, which starts only after the gate, so the gate would wait for ever; move that container %s, or do not wait for it",
				port.annotation, port.Endpoint, in.Pod.Spec.Containers[i].Name, wayOut)
		case i >= 0 || !hasEarlier && !mayOpenElsewhere(in):
			plan.warn("%s: %s is in the Pod itself, so the gate may wait for ever; move the container that opens it %s, and name it in %s",
				port.annotation, port.Endpoint, wayOut, annotations.After)
		}
	}
	return nil
}
