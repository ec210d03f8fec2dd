// Package startuptaint removes the startup taint from a pool's Node once it has the labels
// of its template. Until then the autoscaler counts it as starting, and orders no other.
package startuptaint

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/pools/config"
)

// recheckInterval exists because the result of Check also depends on Cherry's servers and on Slurm's partitions.
const recheckInterval = time.Second

// Options say when a Node is ready.
type Options struct {
	// Nodes is from AddCache.
	Nodes cache.Cache
	// Check returns why a Node must keep the taint, or nil.
	Check func(*corev1.Node) error
	// LabelTimeout is how old a Node must be before an Event says why it keeps the taint.
	LabelTimeout time.Duration
	Clock        clock.PassiveClock
	Metrics      prometheus.Registerer
}

type reconciler struct {
	Options
	client   client.Client
	recorder events.EventRecorder
	starting prometheus.Gauge
	// tainted has the last Event of each Node with the taint, by name. The controller has one worker.
	tainted map[string]warning
}

type warning struct {
	node    types.UID
	message string
}

// AddCache adds a cache that has every Node's provider ID, and the labels and taints of those with the startup taint.
func AddCache(mgr manager.Manager) (cache.Cache, error) {
	return kube.AddCache(mgr, "", cache.Options{DefaultTransform: kube.Trimming(trimNode)})
}

// SetupWithManager adds the controller.
func SetupWithManager(mgr manager.Manager, o Options) error {
	return builder.ControllerManagedBy(mgr).Named("startup-taint").WithOptions(kube.ControllerOptions()).
		WatchesRawSource(source.Kind(o.Nodes, &corev1.Node{}, &handler.TypedEnqueueRequestForObject[*corev1.Node]{})).
		Complete(&reconciler{
			Options: o, client: mgr.GetClient(), tainted: map[string]warning{},
			recorder: mgr.GetEventRecorder("slurmgate-pools"),
			starting: promauto.With(o.Metrics).NewGauge(prometheus.GaugeOpts{Name: "slurmgate_pools_nodes_starting", Help: "Nodes that have the startup taint."}),
		})
}

// IsOn reports whether a Node has the startup taint.
func IsOn(node *corev1.Node) bool { return taintIndex(node) >= 0 }

func taintIndex(node *corev1.Node) int {
	return slices.IndexFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == config.StartupTaint })
}

func trimNode(node *corev1.Node) {
	trimmed := corev1.Node{ObjectMeta: kube.Identity(node), Spec: corev1.NodeSpec{ProviderID: node.Spec.ProviderID}}
	if IsOn(node) {
		trimmed.Labels, trimmed.CreationTimestamp, trimmed.Spec = node.Labels, node.CreationTimestamp, node.Spec
	}
	*node = trimmed
}

// Reconcile removes a Node's taint, or reports once why it stays.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	defer func() { r.starting.Set(float64(len(r.tainted))) }()
	node := &corev1.Node{}
	if err := r.Nodes.Get(ctx, request.NamespacedName, node); err != nil || !IsOn(node) {
		delete(r.tainted, request.Name)
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if r.tainted[node.Name].node != node.UID {
		r.tainted[node.Name] = warning{node: node.UID}
	}
	reason := r.Check(node)
	if reason == nil {
		return reconcile.Result{}, r.removeTaint(ctx, node)
	}
	message := "The node keeps its startup taint, because " + reason.Error()
	if message != r.tainted[node.Name].message && r.Clock.Since(node.CreationTimestamp.Time) >= r.LabelTimeout {
		r.tainted[node.Name] = warning{node.UID, message}
		log.FromContext(ctx).Info(message)
		kube.RecordEvent(r.recorder, node, corev1.EventTypeWarning, "LabelsDiffer", "KeepTaint", message)
	}
	return reconcile.Result{RequeueAfter: recheckInterval}, nil
}

func (r *reconciler) removeTaint(ctx context.Context, node *corev1.Node) error {
	// The test keeps the patch from removing another taint, if the list has changed.
	patch := fmt.Appendf(nil, `[{"op":"test","path":"/spec/taints/%d/key","value":%q},{"op":"remove","path":"/spec/taints/%[1]d"}]`, taintIndex(node), config.StartupTaint)
	if err := r.client.Patch(ctx, node, client.RawPatch(types.JSONPatchType, patch)); err != nil {
		return client.IgnoreNotFound(err)
	}
	log.FromContext(ctx).Info("removed the startup taint")
	return nil
}
