package podspec

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// Options returns those of a daemon, if the container spells out its command line.
func Options(c *corev1.Container, daemon slurm.Daemon) map[string]string {
	words := slices.Concat(c.Command, c.Args)
	if len(c.Command) > 0 {
		// What comes before the program are the options of a wrapper.
		start := slices.IndexFunc(words, func(word string) bool {
			return path.Base(word) == daemon.Program || word == api.RunSlurmdPath && daemon.Program == slurm.Slurmd.Program
		})
		if start < 0 {
			return nil
		}
		words = words[start:]
	}
	return daemon.Options(words)
}

// Mentions reports whether a container's command, arguments or environment have a text.
func Mentions(c *corev1.Container, text string) bool {
	has := func(word string) bool { return strings.Contains(word, text) }
	return slices.ContainsFunc(c.Command, has) || slices.ContainsFunc(c.Args, has) ||
		slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return has(v.Name) || has(v.Value) })
}

// Launches reports whether a container names run-slurmd.
func Launches(c *corev1.Container) bool { return Mentions(c, api.RunSlurmdPath) }

// ConfigFromEnv returns the container's SLURM_CONF, if the Pod spells it out.
func ConfigFromEnv(c *corev1.Container) string {
	for _, variable := range slices.Backward(c.Env) {
		if variable.Name == "SLURM_CONF" {
			if path.IsAbs(variable.Value) {
				return path.Clean(variable.Value)
			}
			break
		}
	}
	return ""
}
