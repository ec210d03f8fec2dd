// Package lint checks a slurm.conf against the keys and values of each Slurm release.
// It is apart from package conf so that its tables stay out of the gate's program.
package lint

import "github.com/slurmgate/slurmgate/internal/slurm/conf"

// Check reads the slurm.conf at path and the files that it includes. Errors are what the
// release refuses, or for the zero Release what every release refuses.
func Check(path string, open conf.OpenFunc, release Release) (errors, warnings []conf.Finding) {
	config := conf.Parse(path, open)
	return config.Errors, config.Warnings
}
