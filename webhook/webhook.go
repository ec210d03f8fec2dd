// Package webhook turns a Pod's slurm.* annotations into an init container,
// its volumes and a placement.
//
// Inject decides, from nothing but the Pod and a Config. Serve puts it behind
// the API server.
package webhook

import (
	"gomodules.xyz/jsonpatch/v2"

	"github.com/slurmgate/slurmgate/webhook/internal/config"
	"github.com/slurmgate/slurmgate/webhook/internal/inject"
)

// Config is a checked configuration. It never changes, so goroutines can share it.
type Config struct{ checked *config.Config }

// ParseConfig reads a configuration, refusing unknown keys. Empty content gives the defaults.
func ParseConfig(content []byte) (*Config, error) { return opaque(config.Parse(content)) }

// LoadConfig reads a configuration file, and the gpus.txt beside it if there
// is one. With no path it gives the defaults.
func LoadConfig(path string) (*Config, error) { return opaque(config.Load(path).Current()) }

func opaque(checked *config.Config, err error) (*Config, error) {
	if err != nil {
		return nil, err
	}
	return &Config{checked}, nil
}

// Result is what to do to a Pod, and what to tell its author.
type Result struct {
	// Patch holds only add operations. It is empty for a Pod that is left alone.
	Patch    []jsonpatch.Operation
	Warnings []string
}

// Inject works out the change to a Pod or a Pod template, given as JSON. An
// error is the reason to refuse the Pod; there may be warnings with it, but never a patch.
func Inject(pod []byte, config *Config) (Result, error) {
	result, err := inject.Inject(pod, config.checked, inject.Scope{})
	return Result{Patch: result.Patch.Operations, Warnings: result.Warnings}, err
}
