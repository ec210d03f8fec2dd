package inject

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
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
// The result is nil if the container's hook must stay as it is.
func chain(plan *Plan, command []string, c *corev1.Container, own *corev1.LifecycleHandler) *corev1.LifecycleHandler {
	switch {
	case own == nil, own.TCPSocket != nil:
	case own.Exec != nil:
		command = append(append(command, "--"), own.Exec.Command...)
	case own.Sleep != nil:
		command = append(command, fmt.Sprintf("--then-sleep=%ds", min(max(0, own.Sleep.Seconds), 1<<31)))
	case own.HTTPGet != nil:
		address := urlOf(own.HTTPGet, c)
		// The kubelet could not get it either, and the agent's command would refuse its flags.
		if _, err := url.Parse(address); err != nil {
			break
		}
		command = append(command, "--then-get="+address)
		for _, header := range own.HTTPGet.HTTPHeaders {
			command = append(command, "--header="+header.Name+": "+header.Value)
		}
	default:
		plan.warn("the container %s has a hook of a kind that slurmgate does not know, so it does not get the hook %s; make it exec, sleep or httpGet", c.Name, command[1])
		return nil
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
	// As for the kubelet, the path may have a query, and is plain text if it is no URL.
	address, err := url.Parse(get.Path)
	if err != nil || address.Opaque != "" {
		address = &url.URL{Path: get.Path}
	}
	address.Scheme, address.Host = strings.ToLower(string(cmp.Or(get.Scheme, corev1.URISchemeHTTP))), net.JoinHostPort(get.Host, strconv.Itoa(port))
	return address.String()
}

// outliveDrain fits the Pod's other containers to the long grace period.
//
// The kubelet stops all ordinary containers at once, but jobs may need munged, sssd or a proxy until they end. And it would
// wait for the whole grace period before it kills a container that ignores SIGTERM, as a shell or sleep does as process 1.
func outliveDrain(in *Input, plan *Plan, s agentSetup) {
	state := s.state
	state.ReadOnly = true
	for i, c := range in.Pod.Containers(0) {
		position := i - len(in.Pod.Spec.Containers)
		// A container before the gate starts without the gate's program, but has it by the time of its hook.
		early, runsOnce := position >= 0 && position < plan.GatePosition, position >= 0 && !podspec.IsSidecar(*c)
		wrapped := canWrap(c) && !early
		if c == in.Main || runsOnce && !wrapped {
			continue
		}
		if !runsOnce {
			plan.Changes[c.Name] = ContainerChange{ProbeGracePeriod: max(1, s.grace)}
		}
		// The kubelet stops a sidecar last, and a mesh's proxy then ends by itself.
		if early && podspec.IsMeshProxy(c) {
			continue
		}
		if err := addAgentMounts(plan, c, agentNeededBy, s.programMount, state); err != nil {
			plan.warn("%v; until then, it stops before the worker's jobs have ended", err)
			continue
		}
		if wrapped {
			plan.Wrappers[c.Name] = append(s.command(api.InitCommand, wrapped), "--")
		}
		if runsOnce {
			continue
		}
		own := lifecycleOf(c).PreStop
		if own != nil && own.HTTPGet != nil {
			plan.Env[c.Name] = append(plan.Env[c.Name], fieldVariable(api.IPVariable, "status.podIP"))
		}
		plan.Changes[c.Name] = ContainerChange{PreStop: chain(plan, s.command(api.OutliveCommand, wrapped), c, own), ProbeGracePeriod: max(1, s.grace)}
	}
}
