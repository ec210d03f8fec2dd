package podspec

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// Options returns those of a daemon, if the container spells out its command line.
func Options(c *corev1.Container, daemon slurm.Daemon) map[string]string {
	if len(c.Command) == 0 {
		return daemon.Options(c.Args) // The image's entrypoint is taken for the daemon.
	}
	return daemon.Options(kube.CommandLine(c, daemon))
}

// Runs reports whether the container's command line, or the script in it, starts a daemon.
func Runs(c *corev1.Container, daemon slurm.Daemon) bool {
	_, found := daemon.Arguments(slices.Concat(c.Command, c.Args))
	return found
}

// Option returns the value of a daemon's option, which may also be in a script. It is empty if it depends on a variable that the Pod does not spell out.
func Option(c *corev1.Container, daemon slurm.Daemon, name string) (value string, given bool) {
	options := Options(c, daemon)
	if arguments, found := daemon.Arguments(slices.Concat(c.Command, c.Args)); found {
		options = daemon.Options(arguments)
	} else if name == "-f" && !strings.HasSuffix(options[name], "slurm.conf") {
		return "", false // The image's entrypoint may be any program.
	}
	value, given = options[name]
	return expand(c, value), given
}

// Mentions reports whether a container's command, arguments or environment have a text.
func Mentions(c *corev1.Container, text string) bool {
	has := func(word string) bool { return strings.Contains(word, text) }
	return slices.ContainsFunc(c.Command, has) || slices.ContainsFunc(c.Args, has) ||
		slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return has(v.Name) || has(v.Value) })
}

// Launches reports whether a container names run-slurmd.
func Launches(c *corev1.Container) bool { return Mentions(c, api.RunSlurmdPath) }
