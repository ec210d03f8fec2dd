package launch

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/api"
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
	case shards > 0 && config.path != "" && !slices.Contains(config.GresTypes, "shard"):
		l.warn("%s lacks GresTypes=gpu,shard, so no job can ask for this Pod's %s", config.path, plural(shards, "shard"))
		return 0, nil
	}
	return shards, nil
}
