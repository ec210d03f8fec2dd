package nodefeatures

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slurmgate/slurmgate/internal/nodelabels"
)

const (
	configID sourceID = "config"
	// configKey is wlm-operator's. A ConfigMap with one key may call it anything.
	configKey = "config"
)

// configSource publishes the node config. No ConfigMap is an empty one.
func configSource(a api, name types.NamespacedName, prefix nodelabels.Prefix) *source {
	return &source{id: configID, follow: func(ctx context.Context, s *source) {
		a.followConfigMap(ctx, name, func(configMap *corev1.ConfigMap) error {
			describe, err := readNodeConfig(filesOf(configMap), prefix)
			if err == nil {
				s.accept(describe)
			}
			return err
		}, func(err error) { s.reject(err, time.Now()) })
	}}
}

func readNodeConfig(files map[string][]byte, prefix nodelabels.Prefix) (describer, error) {
	key, keys := configKey, slices.Sorted(maps.Keys(files))
	if len(keys) == 1 {
		key = keys[0]
	} else if len(keys) > 1 && !slices.Contains(keys, key) {
		return nil, fmt.Errorf("it has the keys %s; name the node config %s", strings.Join(keys, ", "), configKey)
	}
	config, err := nodelabels.ParseConfig(files[key], prefix)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	return func(nodes []*corev1.Node, _ publications) byNode {
		described := byNode{}
		for _, node := range nodes {
			if properties, listed := config.For(node); listed {
				described[node.Name] = properties
			}
		}
		return described
	}, nil
}
