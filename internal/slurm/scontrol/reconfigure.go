package scontrol

import (
	"context"
	"errors"
	"strings"
	"time"
)

// Loaded is what the running slurmctld says of its configuration.
type Loaded struct {
	// Version is slurmctld's, such as 24.11.5.
	Version string
	// Matches is set if slurmctld has read the same slurm.conf and includes as scontrol just did. Slurm's hash covers no other file.
	Matches bool
	// Boot is when slurmctld started. From 23.11, each reconfigure starts it anew.
	Boot time.Time
	// KeepsPartitions is set if a reconfigure leaves the partitions' states as they are.
	KeepsPartitions bool
}

// Loaded asks the controller.
func (c Cluster) Loaded(ctx context.Context) (l Loaded, err error) {
	config, err := c.config(ctx)
	if err == nil && (config["SLURM_VERSION"] == "" || config["HASH_VAL"] == "") {
		return l, errors.New("scontrol shows no SLURM_VERSION or HASH_VAL")
	}
	return Loaded{
		Version: config["SLURM_VERSION"], Matches: config["HASH_VAL"] == "Match", Boot: parseTime(config["BOOT_TIME"]),
		KeepsPartitions: strings.Contains(config["ReconfigFlags"], "KeepPart"),
	}, err
}

// Reconfigure has slurmctld and every slurmd read their files again. From 23.11 a slurmctld
// in the foreground answers before it has read them, so no error does not mean that it lives.
func (c Cluster) Reconfigure(ctx context.Context) error {
	_, err := c(ctx, "scontrol", "reconfigure")
	return err
}

type configKey struct{}

// WithConfig returns a Cluster whose commands read another slurm.conf.
func (c Cluster) WithConfig(file string) Cluster {
	return func(ctx context.Context, program string, args ...string) (string, error) {
		return c(context.WithValue(ctx, configKey{}, file), program, args...)
	}
}

// ConfigIn returns the slurm.conf that a Cluster must give its command; empty for the usual one.
func ConfigIn(ctx context.Context) string {
	file, _ := ctx.Value(configKey{}).(string)
	return file
}

// ReadsConfig reports whether the commands can parse slurm.conf and load its plugins. It does not ask slurmctld.
func (c Cluster) ReadsConfig(ctx context.Context) error {
	_, err := c(ctx, "scontrol", "show", "hostlist", "a")
	return err
}
