package inject

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/webhook/internal/podspec"
)

// These tell Slurm's programs where the configuration is.
const (
	confVariable   = "SLURM_CONF"
	serverVariable = "SLURM_CONF_SERVER"
	serverOption   = "--conf-server"
)

// fetch is how a Pod asks for its configuration from a controller. It is zero if it does not.
type fetch struct {
	// by is serverOption, which wins over a slurm.conf, or serverVariable, which yields to one.
	by string
	// servers is empty if the Pod does not spell them out.
	servers []slurm.Endpoint
}

func findFetch(in *Input) (f fetch) {
	role := in.Request.Role
	if !role.NeedsController() {
		return f
	}
	containers := []*corev1.Container{in.Main}
	if role != slurm.Worker {
		containers = append(containers, in.Pod.Containers(0)...)
	}
	daemon, asker, value := slurm.Sackd, in.Main, ""
	if role == slurm.Worker {
		daemon = slurm.Slurmd
	}
	for _, c := range containers {
		if option, given := podspec.Option(c, daemon, serverOption); given {
			f.by, asker, value = serverOption, c, option
			break
		}
	}
	// For the download itself, Slurm prefers the variable to the option.
	variable, set := podspec.Variable(asker, serverVariable)
	if set && f.by == "" && !namesConfig(in, asker) {
		f.by = serverVariable
	}
	if set {
		value = variable
	}
	// Each server becomes part of an argument of the gate, and of a variable in every container.
	const longest = 4096
	if f.by != "" && len(value) <= longest {
		f.servers, _ = slurm.ParseEndpoints(value) // warnOfDefault says so if there are none.
	}
	return f
}

// namesConfig reports whether a container names a slurm.conf, whatever its path.
func namesConfig(in *Input, c *corev1.Container) bool {
	_, given := podspec.Option(c, in.Request.Role.Daemon(), "-f")
	_, set := podspec.Variable(c, confVariable)
	return given || set
}

// useServers makes the Pod configless, if it asks for that. The commands in all its containers then fetch from the same servers.
func useServers(in *Input, plan *Plan, f fetch) {
	if f.by == "" {
		return
	}
	plan.Config.Servers = f.servers
	if len(f.servers) == 0 {
		plan.Config.Servers = in.Request.Controllers
		return
	}
	for _, c := range afterGate(in, plan) {
		if _, has := podspec.Written(c, serverVariable); !has {
			plan.Env[c.Name] = append(plan.Env[c.Name], corev1.EnvVar{Name: serverVariable, Value: serverList(f.servers)})
		}
	}
}

// serverList returns a value for serverOption or serverVariable, where an IPv6 address needs the brackets that come with a port.
func serverList(servers []slurm.Endpoint) string {
	servers = slices.Clone(servers)
	for i, server := range servers {
		if strings.Contains(server.Host, ":") {
			servers[i] = server.WithDefaultPort(slurm.ControllerPort)
		}
	}
	return slurm.JoinList(servers)
}

// controllers returns those that the gate is told to wait for. With none, it takes those in slurm.conf.
func controllers(in *Input, plan *Plan) []slurm.Endpoint {
	if len(in.Request.Controllers) > 0 {
		return in.Request.Controllers
	}
	return plan.Config.Servers
}
