package scontrol

import (
	"context"
	"strconv"
)

// MaxNodes returns how many nodes slurmctld has room for. Without MaxNodeCount, that is the nodes of slurm.conf.
func (c Cluster) MaxNodes(ctx context.Context) (int, error) {
	config, err := c.config(ctx)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(config["MaxNodeCount"])
}
