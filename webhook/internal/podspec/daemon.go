package podspec

import (
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

// Options returns those of a daemon, if the container spells out its command line.
func Options(c *corev1.Container, daemon slurm.Daemon) map[string]string {
	words := slices.Concat(c.Command, c.Args)
	if len(c.Command) > 0 {
		// What comes before the program are the options of a wrapper.
		start := slices.IndexFunc(words, func(word string) bool { return path.Base(word) == daemon.Program })
		if start < 0 {
			return nil
		}
		words = words[start:]
	}
	return daemon.Options(words)
}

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
