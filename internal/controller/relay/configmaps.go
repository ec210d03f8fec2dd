package relay

import (
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/configcheck"
)

// ConfigMaps lets admission look into the relay's caches, which every replica has.
// Its methods neither call the API server nor wait for it. The zero value knows of no ConfigMap.
type ConfigMaps struct {
	// namespaces has the caches of each namespace, or those of metav1.NamespaceAll.
	namespaces sync.Map
}

type caches struct {
	pods       store[*slurmPod]
	configMaps store[*configMap]
}

func (c *ConfigMaps) cachesOf(namespace string) (caches, bool) {
	found, ok := c.namespaces.Load(namespace)
	if !ok {
		found, _ = c.namespaces.Load(metav1.NamespaceAll)
	}
	known, ok := found.(caches)
	return known, ok
}

// Has reports whether a ConfigMap is known to exist.
func (c *ConfigMaps) Has(namespace, name string) bool {
	known, ok := c.cachesOf(namespace)
	if ok {
		_, ok = known.configMaps.get(namespace, name)
	}
	return ok
}

// Use says how Slurm Pods are known to depend on a ConfigMap, which they mount either directly or as its copy.
func (c *ConfigMaps) Use(namespace, name string) configcheck.Use {
	known, ok := c.cachesOf(namespace)
	if !ok {
		return configcheck.Use{}
	}
	accepted, _ := api.AcceptedName(name) // No Pod is kept with a name that is too long.
	pods := slices.Concat(known.pods.by(byConfig, namespace, name), known.pods.by(byConfig, namespace, accepted))
	use := configcheck.Use{Mounted: len(pods) > 0, Running: slices.ContainsFunc(pods, func(pod *slurmPod) bool { return pod.opened })}
	if copied, exists := known.configMaps.get(namespace, accepted); exists && use.Running {
		use.Release = copied.release
	}
	return use
}
