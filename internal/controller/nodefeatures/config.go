package nodefeatures

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/slurmgate/slurmgate/internal/nodelabels"
)

const (
	configID sourceID = "config"
	// configKey is wlm-operator's. A ConfigMap with one key may call it anything.
	configKey = "config"
)

// configSource reads the node config. No ConfigMap is an empty one.
func (s settings) configSource(ctx context.Context, mgr manager.Manager) (*source, error) {
	config := newSource(configID, nodelabels.ConfigQuota())
	return config, config.followConfigMap(ctx, mgr, s.nodeConfig, func(_ context.Context, all files) (reading, error) {
		return readNodeConfig(all, s.prefix)
	})
}

func readNodeConfig(all files, prefix nodelabels.Prefix) (reading, error) {
	key, keys := configKey, slices.Sorted(maps.Keys(all))
	if len(keys) == 1 {
		key = keys[0]
	} else if len(keys) > 1 && !slices.Contains(keys, key) {
		return reading{}, fmt.Errorf("it has the keys %.150s; name the node config %s", strings.Join(keys, ", "), configKey)
	}
	config, err := nodelabels.ParseConfig(all[key], prefix)
	if err != nil {
		return reading{}, fmt.Errorf("%s: %w", key, err)
	}
	return reading{describe: config.For}, nil
}
