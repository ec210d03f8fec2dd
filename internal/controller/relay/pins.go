package relay

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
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
)

// pin is how a Node is kept from an autoscaler that would overlook a worker's own mark.
type pin struct {
	// mark is one of api.EvictionMarks, and overlooks says when its autoscaler ignores it.
	mark      string
	overlooks func(*corev1.Pod) bool
	// annotation does the same on a Node, with the value "true".
	annotation string
	// pinners is the Node's annotation that lists the workers' namespaces. Without it, the other annotation is an admin's.
	pinners string
}

var pins = [...]pin{
	{api.SafeToEvict, isDaemonOrExpendable, "cluster-autoscaler.kubernetes.io/scale-down-disabled", labels.Prefix + "scale-down-disabled-for"},
	{api.DoNotDisrupt, drainsUnawaited, api.DoNotDisrupt, labels.Prefix + "do-not-disrupt-for"},
}

// expendableBelow is the default of Cluster Autoscaler's --expendable-pods-priority-cutoff.
const expendableBelow = -10

func isDaemonOrExpendable(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == "DaemonSet" || pod.Annotations["cluster-autoscaler.kubernetes.io/daemonset-pod"] == "true" ||
		pod.Spec.Priority != nil && *pod.Spec.Priority < expendableBelow
}

// drainsUnawaited is for Karpenter. It ignores the mark of a deleted Pod, and does not wait for one that tolerates its taint.
func drainsUnawaited(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil && slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
		return (t.Key == "" || t.Key == "karpenter.sh/disrupted") && (t.Effect == "" || t.Effect == corev1.TaintEffectNoSchedule)
	})
}

// readPins notes which of the pins a worker needs. One that is still at its gate has no jobs.
func (p *slurmPod) readPins(pod *corev1.Pod) {
	if p.role != slurm.Worker || !p.opened {
		return
	}
	for i, h := range pins {
		if pod.Annotations[h.mark] == api.EvictionMarks[h.mark] && h.overlooks(pod) {
			p.needs[i], p.pins = true, pod.Spec.NodeName
		}
	}
}

// pinned is what a Node's annotations say of one pin.
type pinned struct {
	on      bool
	pinners string
}

func pinnedOf(node *corev1.Node) (all [len(pins)]pinned) {
	for i, h := range pins {
		all[i] = pinned{node.Annotations[h.annotation] == "true", node.Annotations[h.pinners]}
	}
	return all
}

// A Node is pinned at once. It is released releaseBurst times at once, and then once in each releaseInterval, because
// short jobs would otherwise change it all the time.
const (
	releaseBurst    = 3
	releaseInterval = time.Minute
)

// pinner annotates Nodes, for the workers of all namespaces.
type pinner struct {
	client client.Client
	nodes  store[*node]
	// pods are by namespace, or have one entry for all.
	pods     map[string]store[*slurmPod]
	election *election
	releases writeLimiter
}

func addPinner(mgr manager.Manager, nodes store[*node], pods map[string]store[*slurmPod], election *election, clock clock.Clock) error {
	h := &pinner{mgr.GetClient(), nodes, pods, election, newWriteLimiter(clock, releaseBurst, releaseInterval)}
	request := func(name string) []reconcile.Request {
		if name == "" {
			return nil
		}
		return []reconcile.Request{{NamespacedName: types.NamespacedName{Name: name}}}
	}
	allNodes := func(context.Context, client.Object) (requests []reconcile.Request) {
		for _, name := range nodes.GetStore().ListKeys() {
			requests = append(requests, request(name)...)
		}
		return requests
	}
	ofPod := func(_ context.Context, pod client.Object) []reconcile.Request { return request(pod.(*slurmPod).pins) }
	pinsChanged := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool { return e.ObjectOld.(*node).pinned != e.ObjectNew.(*node).pinned }}
	b := builder.ControllerManagedBy(mgr).Named("pins").WithOptions(kube.ControllerOptions()).
		WatchesRawSource(&source.Informer{Informer: nodes.SharedIndexInformer, Handler: &handler.EnqueueRequestForObject{}, Predicates: []predicate.Predicate{pinsChanged}}).
		WatchesRawSource(source.Channel(election.subscribe(), handler.EnqueueRequestsFromMapFunc(allNodes)))
	for _, each := range pods {
		b.WatchesRawSource(&source.Informer{Informer: each.SharedIndexInformer, Handler: handler.EnqueueRequestsFromMapFunc(ofPod)})
	}
	return b.Complete(h)
}

// Reconcile gives a Node the pins that its workers need, and takes off those that it set before.
func (h *pinner) Reconcile(ctx context.Context, request reconcile.Request) (result reconcile.Result, _ error) {
	node, ok := h.nodes.get("", request.Name)
	if !ok || !h.election.mayWrite() {
		return result, nil
	}
	changes := map[string]*string{}
	for i, pin := range pins {
		has := node.pinned[i]
		pinners, sure := h.pinnersOf(node, i)
		if !sure {
			result.RequeueAfter = writeInterval
		}
		switch {
		case has.on && has.pinners == "", has == pinned{pinners != "", pinners}:
		case pinners != "":
			changes[pin.annotation], changes[pin.pinners] = new("true"), &pinners
		case h.releases.allow(node.Name):
			changes[pin.annotation], changes[pin.pinners] = nil, nil
		default:
			result.RequeueAfter = writeInterval
		}
	}
	if len(changes) == 0 {
		return result, nil
	}
	annotations, _ := json.Marshal(changes) // Strings can be encoded.
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"annotations":%s}}`, node.ResourceVersion, annotations)
	err := h.client.Patch(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}, client.RawPatch(types.MergePatchType, patch))
	if apierrors.IsConflict(err) {
		return reconcile.Result{RequeueAfter: 100 * time.Millisecond}, nil
	} else if client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, fmt.Errorf("annotating the Node for an autoscaler, which needs the ClusterRole slurmgate-relay-nodes: %w", err)
	}
	return result, nil
}

// pinnersOf lists the namespaces whose workers need a pin of the Node. A namespace that has not been read yet keeps its pin.
func (h *pinner) pinnersOf(node *node, pin int) (list string, sure bool) {
	pinners, sure := sets.New[string](), true
	for served, pods := range h.pods {
		for namespace := range strings.SplitSeq(node.pinned[pin].pinners, ",") {
			if namespace != "" && !pods.HasSynced() && (served == namespace || served == metav1.NamespaceAll) {
				pinners.Insert(namespace)
				sure = false
			}
		}
		for _, pod := range pods.by(byPinnedNode, "", node.Name) {
			if pod.needs[pin] {
				pinners.Insert(pod.Namespace)
			}
		}
	}
	return strings.Join(sets.List(pinners), ","), sure
}
