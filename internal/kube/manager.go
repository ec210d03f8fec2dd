package kube

import (
	"context"
	"math"
	"net/http"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"
)

// kinds are those that slurmgate's controllers read or write.
var kinds = map[schema.GroupVersionKind]meta.RESTScope{
	appsv1.SchemeGroupVersion.WithKind("StatefulSet"):   meta.RESTScopeNamespace,
	corev1.SchemeGroupVersion.WithKind("ConfigMap"):     meta.RESTScopeNamespace,
	corev1.SchemeGroupVersion.WithKind("Event"):         meta.RESTScopeNamespace,
	corev1.SchemeGroupVersion.WithKind("Node"):          meta.RESTScopeRoot,
	corev1.SchemeGroupVersion.WithKind("Pod"):           meta.RESTScopeNamespace,
	coordinationv1.SchemeGroupVersion.WithKind("Lease"): meta.RESTScopeNamespace,
	rbacv1.SchemeGroupVersion.WithKind("ClusterRole"):   meta.RESTScopeRoot,
	nfd.SchemeGroupVersion.WithKind("NodeFeature"):      meta.RESTScopeNamespace,
	nfd.SchemeGroupVersion.WithKind("NodeFeatureRule"):  meta.RESTScopeRoot,
}

// staticRESTMapper needs no discovery, so a controller starts while the API
// server is down or a CRD is not installed yet, and catches up by itself.
func staticRESTMapper(*rest.Config, *http.Client) (meta.RESTMapper, error) {
	mapper := meta.NewDefaultRESTMapper(nil)
	for kind, scope := range kinds {
		mapper.Add(kind, scope)
		// A cache of several namespaces asks for the list's kind.
		mapper.Add(kind.GroupVersion().WithKind(kind.Kind+"List"), scope)
	}
	return mapper, nil
}

// NewManager returns a manager that knows slurmgate's kinds. It opens no port: package server does that.
func NewManager(cluster *rest.Config, options manager.Options) (manager.Manager, error) {
	options.Scheme, options.MapperProvider = runtime.NewScheme(), staticRESTMapper
	options.Metrics.BindAddress = "0"
	types := runtime.NewSchemeBuilder(appsv1.AddToScheme, coordinationv1.AddToScheme, corev1.AddToScheme, rbacv1.AddToScheme, nfd.AddToScheme)
	if err := types.AddToScheme(options.Scheme); err != nil {
		return nil, err
	}
	return manager.New(cluster, options)
}

// AddCache gives the manager one more cache, for one namespace or, with none, for
// all. The manager does not wait for it to sync, so a namespace that may not be
// read holds up only the controller that uses this cache.
func AddCache(mgr manager.Manager, namespace string, options cache.Options) (cache.Cache, error) {
	options.HTTPClient, options.Scheme, options.Mapper = mgr.GetHTTPClient(), mgr.GetScheme(), mgr.GetRESTMapper()
	if namespace != "" {
		options.DefaultNamespaces = map[string]cache.Config{namespace: {}}
	}
	added, err := cache.New(mgr.GetConfig(), options)
	if err != nil {
		return nil, err
	}
	return added, mgr.Add(EveryReplica(added.Start))
}

// EveryReplica is work for a manager that does not wait for the leader election.
type EveryReplica func(context.Context) error

// Start implements manager.Runnable.
func (r EveryReplica) Start(ctx context.Context) error { return r(ctx) }

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (EveryReplica) NeedLeaderElection() bool { return false }

// ControllerOptions are for a controller that outlasts a missing role or CRD,
// logging what it lacks, and is back within seconds of its arrival.
func ControllerOptions() controller.Options {
	return controller.Options{
		CacheSyncTimeout: math.MaxInt64,
		RateLimiter:      workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](100*time.Millisecond, 10*time.Second),
		// A process may start it again.
		SkipNameValidation: new(true),
	}
}
