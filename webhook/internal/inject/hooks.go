package inject

import (
	"cmp"
	"fmt"
	"net"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/webhook/internal/podspec"
)

func lifecycleOf(c *corev1.Container) *corev1.Lifecycle {
	return cmp.Or(c.Lifecycle, &corev1.Lifecycle{})
}

// chain returns a hook that runs a command of the agent's, and then the container's own hook. The kubelet does not run a tcpSocket hook.
func chain(command []string, c *corev1.Container, own *corev1.LifecycleHandler) *corev1.LifecycleHandler {
	switch {
	case own == nil:
	case own.Exec != nil:
		command = append(append(command, "--"), own.Exec.Command...)
	case own.Sleep != nil:
		command = append(command, fmt.Sprintf("--then-sleep=%ds", min(max(0, own.Sleep.Seconds), 1<<31)))
	case own.HTTPGet != nil:
		command = append(command, "--then-get="+urlOf(own.HTTPGet, c))
		for _, header := range own.HTTPGet.HTTPHeaders {
			command = append(command, "--header="+header.Name+": "+header.Value)
		}
	}
	return &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: command}}
}

// urlOf has no host if that is the Pod's own address.
func urlOf(get *corev1.HTTPGetAction, c *corev1.Container) string {
	port := get.Port.IntValue()
	for _, named := range c.Ports {
		if named.Name != "" && named.Name == get.Port.StrVal {
			port = int(named.ContainerPort)
		}
	}
	scheme := strings.ToLower(string(cmp.Or(get.Scheme, corev1.URISchemeHTTP)))
	return scheme + "://" + net.JoinHostPort(get.Host, strconv.Itoa(port)) + "/" + strings.TrimPrefix(get.Path, "/")
}

// outliveDrain fits the Pod's other containers to the long grace period.
//
// The kubelet stops all ordinary containers at once, but jobs may need munged, sssd or a proxy until they end. And it would
// wait for the whole grace period before it kills a container that ignores SIGTERM, as a shell or sleep does as process 1.
func outliveDrain(in *Input, plan *Plan, s agentSetup) {
	state := s.state
	state.ReadOnly = true
	// A container before the gate cannot run the gate's program.
	for i, c := range in.Pod.Containers(plan.GatePosition) {
		runsOnce := i >= len(in.Pod.Spec.Containers) && !podspec.IsSidecar(*c)
		if c == in.Main || runsOnce && !canWrap(c) {
			continue
		}
		if err := plan.addOwnMounts(c, agentNeededBy, s.programMount, state); err != nil {
			plan.warn("%v; until then, it stops before the worker's jobs have ended", err)
			continue
		}
		if canWrap(c) {
			plan.Wrappers[c.Name] = append(s.command(api.InitCommand, c), "--")
		}
		if runsOnce {
			continue
		}
		own := lifecycleOf(c).PreStop
		if own != nil && own.HTTPGet != nil {
			plan.Env[c.Name] = append(plan.Env[c.Name], fieldVariable(api.IPVariable, "status.podIP"))
		}
		plan.Changes[c.Name] = ContainerChange{PreStop: chain(s.command(api.OutliveCommand, c), c, own), ProbeGracePeriod: max(1, s.grace)}
	}
}
