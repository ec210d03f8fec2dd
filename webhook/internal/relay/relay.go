// Package relay annotates the Slurm Pods that are waiting at their gate: with
// their node's facts, and whenever one of their ConfigMaps changes, which makes
// the kubelet refresh the volume now and not within the next minute.
package relay

import (
	"context"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	k8slabels "k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/labels"
)

// workers is how many Pods are patched at once, when thousands wait for one ConfigMap.
const workers = 16

// Run relays until ctx ends, in the given namespaces or else in all.
//
// Every replica runs it, with no leader: all write the same values, and each
// patch names the version of the Pod that it is for. So losing a replica costs
// no time, and losing the API server cannot end the process that admits Pods.
func Run(ctx context.Context, cluster *rest.Config, namespaces []string, registry prometheus.Registerer, log logr.Logger) error {
	slurmPods, err := k8slabels.Parse(string(labels.Role))
	if err != nil {
		return err
	}
	options := cache.Options{ByObject: map[client.Object]cache.ByObject{
		&corev1.Pod{}:  {Label: slurmPods, Field: fields.OneTermEqualSelector("status.phase", string(corev1.PodPending)), Transform: kube.Trimming(trimPod)},
		newConfigMap(): {Transform: kube.Trimming(trimConfigMap)},
	}}
	if len(namespaces) > 0 {
		options.DefaultNamespaces = map[string]cache.Config{}
		for _, namespace := range namespaces {
			options.DefaultNamespaces[namespace] = cache.Config{}
		}
	}
	mgr, err := manager.New(cluster, manager.Options{
		Logger: log, Cache: options, Metrics: metricsserver.Options{BindAddress: "0"},
		MapperProvider: kube.Knowing(kube.Kinds{
			corev1.SchemeGroupVersion.WithKind("Pod"):       meta.RESTScopeNamespace,
			corev1.SchemeGroupVersion.WithKind("ConfigMap"): meta.RESTScopeNamespace,
			corev1.SchemeGroupVersion.WithKind("Node"):      meta.RESTScopeRoot,
		}),
	})
	if err != nil {
		return err
	}
	if err := mgr.GetFieldIndexer().IndexField(ctx, &corev1.Pod{}, byConfigMap, indexConfigMaps); err != nil {
		return err
	}
	r := &reconciler{client: mgr.GetClient(), nodes: mgr.GetAPIReader()}
	err = builder.ControllerManagedBy(mgr).Named("relay").
		For(&corev1.Pod{}, builder.WithPredicates(newObserver(registry))).
		WatchesMetadata(newConfigMap(), handler.EnqueueRequestsFromMapFunc(r.podsMounting)).
		WithOptions(kube.Patient(workers)).
		Complete(r)
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func newConfigMap() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}}
}

// trimConfigMap drops the annotations, in which kubectl keeps a copy of the content.
func trimConfigMap(m *metav1.PartialObjectMetadata) { m.ObjectMeta = kube.Identity(m) }
