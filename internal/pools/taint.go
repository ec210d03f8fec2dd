package pools

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/pools/config"
	"github.com/slurmgate/slurmgate/internal/pools/fleet"
	"github.com/slurmgate/slurmgate/internal/pools/machine"
)

// lifter takes the startup taint off a node that has become what its template
// promised. Until then the autoscaler counts it as on its way, and orders no other.
type lifter struct {
	cluster   kubernetes.Interface
	fleet     *fleet.Fleet
	templates templates
	// patience is how long a node may fall short before an Event says so.
	patience time.Duration
	waiting  prometheus.Gauge
	log      logr.Logger
}

// run looks at the nodes at an interval, since a verdict also changes with the fleet, the forecast and the time.
func (l lifter) run(ctx context.Context, interval time.Duration) error {
	nodes := coreinformers.NewNodeInformer(l.cluster, 0, nil)
	if err := nodes.SetTransform(kube.Trimming(trimNode)); err != nil {
		return err
	}
	go nodes.RunWithContext(ctx)
	// told has what the last Event on each waiting node said.
	for told, ticks := map[types.UID]string{}, time.Tick(interval); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
		still := map[types.UID]string{}
		for _, object := range nodes.GetStore().List() {
			if node := object.(*corev1.Node); taintIndex(node) >= 0 {
				still[node.UID] = l.tend(ctx, node, told[node.UID])
			}
		}
		told = still
		l.waiting.Set(float64(len(told)))
	}
}

func taintIndex(node *corev1.Node) int {
	return slices.IndexFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == config.StartupTaint })
}

func trimNode(node *corev1.Node) {
	trimmed := corev1.Node{ObjectMeta: kube.Identity(node)}
	if taintIndex(node) >= 0 {
		trimmed.Labels, trimmed.CreationTimestamp, trimmed.Spec = node.Labels, node.CreationTimestamp, node.Spec
	}
	*node = trimmed
}

// tend returns what the node's last Event says.
func (l lifter) tend(ctx context.Context, node *corev1.Node, told string) string {
	var err error
	switch shortfall := l.shortfall(node); {
	case shortfall == "":
		err = l.lift(ctx, node)
	case shortfall != told && time.Since(node.CreationTimestamp.Time) >= l.patience:
		if err = l.warn(ctx, node, shortfall); err == nil {
			told = shortfall
		}
	}
	if err != nil && ctx.Err() == nil {
		l.log.Error(err, "will try again", "node", node.Name)
	}
	return told
}

func (l lifter) shortfall(node *corev1.Node) string {
	pool := l.fleet.PoolOf(node.Spec.ProviderID)
	if pool == nil {
		return fmt.Sprintf("its provider ID %q is no server of a pool; does Cherry's cloud controller run?", node.Spec.ProviderID)
	}
	if unmet := machine.Unmet(l.templates.promise(pool), node.Labels); len(unmet) > 0 {
		return fmt.Sprintf("it is not what the pool %s promises: %s", pool.Name, strings.Join(unmet, "; "))
	}
	return ""
}

func (l lifter) lift(ctx context.Context, node *corev1.Node) error {
	// The test keeps it from removing another taint, if the list has changed.
	patch := fmt.Appendf(nil, `[{"op":"test","path":"/spec/taints/%d/key","value":%q},{"op":"remove","path":"/spec/taints/%[1]d"}]`, taintIndex(node), config.StartupTaint)
	_, err := l.cluster.CoreV1().Nodes().Patch(ctx, node.Name, types.JSONPatchType, patch, metav1.PatchOptions{})
	if err == nil {
		l.log.Info("lifted the startup taint", "node", node.Name)
	}
	return err
}

func (l lifter) warn(ctx context.Context, node *corev1.Node, shortfall string) error {
	now, message := metav1.Now(), "The node keeps its startup taint, because "+shortfall
	l.log.Info(message, "node", node.Name)
	_, err := l.cluster.CoreV1().Events(metav1.NamespaceDefault).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprintf("slurmgate-pools.%x", now.UnixNano())},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID},
		Type:           corev1.EventTypeWarning, Reason: "LabelsDiffer", Message: message,
		Source: corev1.EventSource{Component: "slurmgate-pools"}, Count: 1, FirstTimestamp: now, LastTimestamp: now,
	}, metav1.CreateOptions{})
	return err
}
