package launch

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm/upgrade"
)

// countShards returns how many shards the node has, which Slurm spreads evenly over its GPUs.
func (l *Launcher) countShards(config configuration, node nodeConf, gpus []gpu, allocations []api.GPUAllocation) (int, error) {
	var each int
	if text := l.Getenv(api.ShardsVariable); text != "" {
		var err error
		if each, err = api.ParseShards(text); err != nil {
			return 0, fmt.Errorf("%s: %w", api.ShardsVariable, err)
		}
	}
	shards := api.Shards(each, len(gpus), allocations)
	switch {
	case each == 0 && strings.Contains(strings.ToLower(node.get("Gres")), "shard:"):
		// The user's own --conf and gres.conf count before the replicas.
		return 0, nil
	case each > 0 && len(gpus) == 0:
		l.warn("slurm.shards has no effect, because this worker has no GPU")
	case shards > 0 && l.isBefore2311():
		l.warn("a dynamic node's shards need Slurm 23.11 or later, so this Pod's %s are not declared", plural(shards, "shard"))
		return 0, nil
	case shards > 0 && config.path != "" && !slices.Contains(config.GresTypes, "shard"):
		l.warn("%s lacks GresTypes=gpu,shard, so no job can ask for this Pod's %s", config.path, plural(shards, "shard"))
		return 0, nil
	}
	return shards, nil
}

// isBefore2311 is for the releases that may start a job for a whole GPU while its shards are in use. Slurm 22.05 does.
func (l *Launcher) isBefore2311() bool {
	version, _ := l.SlurmdVersion() // A slurmd that cannot tell will not start either.
	release := upgrade.In(version)
	return release != 0 && release.String() < "23.11"
}
