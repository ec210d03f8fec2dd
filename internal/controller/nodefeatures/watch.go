package nodefeatures

import (
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/slurmgate/slurmgate/internal/kube"
)

// watch has the source read its input again whenever the selected objects change, or their watch fails.
func (s *source) watch(ctx context.Context, mgr manager.Manager, namespace string, kind client.Object, options cache.Options) (client.Reader, error) {
	options.DefaultWatchErrorHandler = func(ctx context.Context, reflector *toolscache.Reflector, _ error) {
		// The reflector's own back-off grows to a minute, which a role that is bound later would have to wait out.
		_ = wait.PollUntilContextCancel(ctx, retryUnreadable, true, func(ctx context.Context) (bool, error) {
			s.reread.fire()
			return reflector.ListAndWatchWithContext(ctx) == nil, nil
		})
	}
	watched, err := kube.AddCache(mgr, namespace, options)
	if err != nil {
		return nil, err
	}
	informer, err := watched.GetInformer(ctx, kind, cache.BlockUntilSynced(false))
	if err != nil {
		return nil, err
	}
	changed := func(any) { s.reread.fire() }
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: changed, DeleteFunc: changed, UpdateFunc: func(_, after any) { changed(after) }})
	return watched, err
}

// files are a ConfigMap's keys. They are nil if there is no ConfigMap.
type files map[string][]byte

// followConfigMap makes a ConfigMap the source's input.
func (s *source) followConfigMap(ctx context.Context, mgr manager.Manager, name types.NamespacedName, read func(context.Context, files) (reading, error)) error {
	selector := fields.OneTermEqualSelector("metadata.name", name.Name)
	s.read = func(ctx context.Context) (reading, error) {
		// A cache would hide that the ConfigMap may no longer be read. The role allows list, but not get.
		var list corev1.ConfigMapList
		if err := mgr.GetAPIReader().List(ctx, &list, client.InNamespace(name.Namespace), client.MatchingFieldsSelector{Selector: selector}); err != nil {
			return reading{}, refusal{ReasonUnreadable, fmt.Errorf("cannot read the ConfigMap %s: %w", name, err)}
		}
		if len(list.Items) == 0 {
			return read(ctx, nil)
		}
		r, err := read(ctx, filesOf(&list.Items[0]))
		r.configMap = &corev1.ConfigMap{ObjectMeta: kube.Identity(&list.Items[0])}
		return r, err
	}
	_, err := s.watch(ctx, mgr, name.Namespace, &corev1.ConfigMap{}, cache.Options{
		DefaultFieldSelector: selector,
		DefaultTransform:     kube.Trimming(func(c *corev1.ConfigMap) { *c = corev1.ConfigMap{ObjectMeta: kube.Identity(c)} }),
	})
	return err
}

// filesOf includes the binary keys, where kubectl puts a file that is not UTF-8.
func filesOf(configMap *corev1.ConfigMap) files {
	all := files{}
	for name, text := range configMap.Data {
		all[name] = []byte(text)
	}
	maps.Copy(all, configMap.BinaryData)
	return all
}
