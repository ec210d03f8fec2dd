package scontrol

import (
	"context"
	"fmt"
	"strings"
)

// Loaded is what the running slurmctld says of its configuration.
type Loaded struct {
	// Version is slurmctld's, such as 24.11.5.
	Version string
	// Matches is set if slurmctld has read the same slurm.conf and includes as scontrol just did. Slurm's hash covers no other file.
	Matches bool
}

// Loaded asks the controller.
func (c Cluster) Loaded(ctx context.Context) (l Loaded, err error) {
	output, err := c(ctx, "scontrol", "show", "config")
	hash := ""
	for line := range strings.Lines(output) {
		key, value, _ := strings.Cut(line, "=")
		switch value = strings.TrimSpace(value); strings.TrimSpace(key) {
		case "SLURM_VERSION":
			l.Version = value
		case "HASH_VAL":
			hash = value
		}
	}
	if err == nil && (l.Version == "" || hash == "") {
		return l, fmt.Errorf("scontrol shows no SLURM_VERSION or HASH_VAL: %.200q", output)
	}
	l.Matches = hash == "Match"
	return l, err
}

// Reconfigure has slurmctld and every slurmd read their files again. From 23.11 a slurmctld
// in the foreground answers before it has read them, so no error does not mean that it lives.
func (c Cluster) Reconfigure(ctx context.Context) error {
	_, err := c(ctx, "scontrol", "reconfigure")
	return err
}
