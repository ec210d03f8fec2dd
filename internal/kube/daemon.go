package kube

import (
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// CommandLine returns a daemon's program and arguments, without a wrapper's. It is nil unless the container spells them out.
func CommandLine(c *corev1.Container, daemon slurm.Daemon) []string {
	words := slices.Concat(c.Command, c.Args)
	start := slices.IndexFunc(words, func(word string) bool {
		return path.Base(word) == daemon.Program || word == api.RunSlurmdPath && daemon.Program == slurm.Slurmd.Program
	})
	if start < 0 {
		return nil
	}
	return words[start:]
}
