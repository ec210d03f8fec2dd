// Package reconfigure is the part of the worker controller that applies edits of slurm.conf's ConfigMaps.
//
// Pods mount the accepted copy of each ConfigMap, so an edit reaches nothing until it is published there:
//
//	complete.go add the lines that elastic workers need
//	admit.go    check the edit, rehearse it with scontrol, and wait until it would end no job
//	store.go    save the last good files, and publish the edit
//	deliver.go  have the kubelets bring it to the Pods
//	trial.go    run scontrol reconfigure once, and go back to the last good files if slurmctld dies
//
// What the controller must remember is in those ConfigMaps and in a Lease, so it may end at any step.
package reconfigure

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8slabels "k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/powersave"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
)

// Options say which configuration the controller follows.
type Options struct {
	// Namespace and Pod are the controller's own. The Pod's spec says which ConfigMaps hold File.
	Namespace, Pod string
	// File is the path of slurm.conf in the controller's container.
	File string
	// Lease is the name of the record, which is one for each Slurm cluster.
	Lease string
	// Scratch is a directory in which an edit can be tried.
	Scratch string
	Slurm   scontrol.Cluster
	Clock   clock.Clock
	Log     logr.Logger
}

// Rights returns what the account must be allowed, besides the worker controller's rights.
func Rights(namespace string) []authorizationv1.ResourceAttributes {
	return []authorizationv1.ResourceAttributes{
		{Namespace: namespace, Verb: "get", Resource: "configmaps"},
		{Namespace: namespace, Verb: "watch", Resource: "configmaps"},
		{Namespace: namespace, Verb: "update", Resource: "configmaps"},
	}
}

// Reconciler applies the edits of one cluster's configuration.
type Reconciler struct {
	Options
	writer client.Client
	// cached has the Slurm Pods. The ConfigMaps and the record are read from live.
	cached, live client.Reader
	events       events.EventRecorder
	metrics      metrics
	started      time.Time
	// pools is nil until SetPools has been called, and inEffect until the first pass.
	pools, inEffect atomic.Pointer[powersave.Pools]
	poolsChanged    chan event.GenericEvent

	// What follows may be lost: a delivery is then made again.
	delivery *delivery
	logged   string
}

// New returns a Reconciler that has yet to be set up.
func New(o Options, registry prometheus.Registerer) *Reconciler {
	return &Reconciler{Options: o, metrics: newMetrics(registry), started: o.Clock.Now(), poolsChanged: make(chan event.GenericEvent, 1)}
}

// SetupWithManager adds the controller. It has a cache of its own, so without the right to read ConfigMaps it holds up no other.
func (r *Reconciler) SetupWithManager(mgr manager.Manager) error {
	slurmPods, err := k8slabels.Parse(string(labels.Role))
	if err != nil {
		return err
	}
	configMaps := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}}
	own, err := kube.AddCache(mgr, r.Namespace, cache.Options{
		// kubectl keeps a copy of the content in an annotation.
		DefaultTransform: kube.Trimming(func(m *metav1.PartialObjectMetadata) { m.ObjectMeta = kube.Identity(m) }),
		ByObject:         map[client.Object]cache.ByObject{&corev1.Pod{}: {Label: slurmPods, Transform: kube.Trimming(trimPod)}},
	})
	if err != nil {
		return err
	}
	r.writer, r.cached, r.live, r.events = mgr.GetClient(), own, mgr.GetAPIReader(), mgr.GetEventRecorder(api.WorkersRole)

	// There is only one request. The Pods of other roles are looked at in each pass, and start none.
	passIf := func(matters func(context.Context, client.Object) bool) handler.EventHandler {
		return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, object client.Object) []reconcile.Request {
			if !matters(ctx, object) {
				return nil
			}
			return []reconcile.Request{{}}
		})
	}
	isController := func(_ context.Context, pod client.Object) bool {
		return pod.GetName() == r.Pod || pod.GetLabels()[string(labels.Role)] == string(slurm.Controller)
	}
	notOurWrite := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		_, isCopy := api.SourceName(e.ObjectNew.GetName())
		return !isCopy
	}}
	return builder.ControllerManagedBy(mgr).Named("reconfigure").
		WatchesRawSource(source.Kind[client.Object](own, &corev1.Pod{}, passIf(isController))).
		WatchesRawSource(source.Kind[client.Object](own, configMaps, passIf(r.mounts), notOurWrite)).
		WatchesRawSource(source.Channel(r.poolsChanged, passIf(func(context.Context, client.Object) bool { return true }))).
		WithOptions(kube.ControllerOptions()).
		Complete(r)
}

// mounts reports whether a ConfigMap is one of the controller's sources, or the copy of one.
func (r *Reconciler) mounts(ctx context.Context, configMap client.Object) bool {
	var self corev1.Pod
	name, _ := api.SourceName(configMap.GetName())
	err := r.cached.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: r.Pod}, &self)
	return err != nil || slices.ContainsFunc(mountedConfigMaps(&self, r.File), func(m mountedConfigMap) bool { return m.Name == name })
}
