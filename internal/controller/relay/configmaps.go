package relay

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ConfigMaps lets admission look into the relay's caches. The zero value knows of no ConfigMap.
type ConfigMaps struct {
	// watches has a configMapWatch for each namespace, or one for metav1.NamespaceAll.
	watches sync.Map
}

type configMapWatch struct {
	cache.Cache
	informer cache.Informer
}

func (c *ConfigMaps) add(ctx context.Context, namespace string, watched cache.Cache) error {
	informer, err := watched.GetInformer(ctx, configMapMetadata(), cache.BlockUntilSynced(false))
	if err == nil {
		c.watches.Store(namespace, configMapWatch{watched, informer})
	}
	return err
}

// Has reports whether a ConfigMap is known to exist. It neither calls the API server nor waits for it.
func (c *ConfigMaps) Has(namespace, name string) bool {
	found, ok := c.watches.Load(namespace)
	if !ok {
		found, _ = c.watches.Load(metav1.NamespaceAll)
	}
	watch, ok := found.(configMapWatch)
	// Get would block until the cache has synced.
	return ok && watch.informer.HasSynced() &&
		watch.Get(context.Background(), client.ObjectKey{Namespace: namespace, Name: name}, configMapMetadata()) == nil
}
