package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/hardware"
	"github.com/slurmgate/slurmgate/internal/installation"
	"github.com/slurmgate/slurmgate/internal/placement"
	"github.com/slurmgate/slurmgate/internal/pools/report"
)

// PoolState is what a node pool means for a pending Pod. Scripts can rely on it.
type PoolState string

// The states. "make docs" copies each comment into the reference.
const (
	// PoolStartupTaint means that a server has joined, and still lacks some labels.
	PoolStartupTaint PoolState = "StartupTaint"
	// PoolJoining means that a server is deployed and has no Node. After 10 minutes, check the cloud-init and the bootstrap token.
	PoolJoining PoolState = "Joining"
	// PoolOrdered means that an order is under way.
	PoolOrdered PoolState = "Ordered"
	// PoolCanGrow means that the Pod fits, and the autoscaler has not asked for a server.
	PoolCanGrow PoolState = "CanGrow"
	// PoolOrderFailed means that Cherry refused an order, for the reason that is shown.
	PoolOrderFailed PoolState = "OrderFailed"
	// PoolBackOff means that the autoscaler leaves the pool alone after a failure, for 5 to 30 minutes.
	PoolBackOff PoolState = "BackOff"
	// PoolAtMaximum means that the Pod fits, but the pool may not grow.
	PoolAtMaximum PoolState = "AtMaximum"
	// PoolRuledOut means that the pool's template does not meet the listed requirements.
	PoolRuledOut PoolState = "RuledOut"
)

// poolStates begin with the state that is nearest to giving the Pod a node.
var poolStates = []PoolState{PoolStartupTaint, PoolJoining, PoolOrdered, PoolCanGrow, PoolOrderFailed, PoolBackOff, PoolAtMaximum, PoolRuledOut}

// PoolFinding is one node pool, as seen from a pending Pod.
type PoolFinding struct {
	Name    string    `json:"name"`
	State   PoolState `json:"state"`
	Message string    `json:"message"`

	fix string
}

// nodePools is what can be read of the pools. The report is nil without pools, or with an error.
type nodePools struct {
	report  *report.Report
	err     error
	catalog *hardware.Catalog
	// backOffs are the autoscaler's own word, unless there is a backOffErr.
	backOffs   map[string]string
	backOffErr error
}

func (e *Explainer) nodePools(ctx context.Context) *nodePools {
	if e.pools != nil {
		return e.pools
	}
	p := &nodePools{}
	found, err := installation.Find(ctx, e.Client)
	if err == nil {
		p.report, err = report.Read(ctx, e.Client.CoreV1().ConfigMaps(found.Namespace))
	}
	if err == nil {
		p.catalog = installation.Catalog(ctx, e.Client)
		p.backOffs, p.backOffErr = report.BackOffs(ctx, e.Client.CoreV1(), found.Namespace)
	} else if !errors.Is(err, installation.ErrAbsent) && !errors.Is(err, report.ErrNoPools) {
		p.err = err
	}
	e.pools = p
	return p
}

// withPools adds to the finding of a Pod that fits no Node which pool it waits for, or why none fits.
func (e *Explainer) withPools(ctx context.Context, pod *corev1.Pod, f Finding) Finding {
	// The autoscaler acts on no other Pod, such as one behind a scheduling gate.
	if !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable
	}) {
		return f
	}
	switch p := e.nodePools(ctx); {
	case apierrors.IsForbidden(p.err):
		f.Details = append(f.Details, "node pools, if there are any, were not checked (that needs the ClusterRole "+installation.PoolsReader+"): "+p.err.Error())
	case p.err != nil:
		f.Details = append(f.Details, "node pools were not checked: "+p.err.Error())
	case p.report != nil:
		f = p.explain(pod, f)
	}
	if event := e.autoscalerEvent(ctx, pod); event != nil {
		f.Details = append(f.Details, fmt.Sprintf("the autoscaler said %s ago: %s", report.Age(event.LastTimestamp.Time), event.Message))
	}
	return f
}

// autoscalerEvent returns the autoscaler's last word on a Pod, on whichever cloud; nil if there is none.
func (e *Explainer) autoscalerEvent(ctx context.Context, pod *corev1.Pod) *corev1.Event {
	events, err := e.Client.CoreV1().Events(e.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "source=cluster-autoscaler,involvedObject.uid=" + string(pod.UID)})
	if err != nil || len(events.Items) == 0 {
		return nil
	}
	return new(slices.MaxFunc(events.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) }))
}

func (p *nodePools) explain(pod *corev1.Pod, f Finding) Finding {
	if outdated := p.report.Outdated(); outdated != "" {
		f.Details = append(f.Details, outdated+", so no pool may grow")
		f.Fix = "slurmgate doctor; or " + f.Fix
		return f
	}
	request, _ := annotations.Parse(pod.Annotations, p.catalog) // The annotations only give names to the Pod's selectors.
	for _, pool := range p.report.Pools {
		found := p.judge(pod, request.Placement, pool)
		found.Name = pool.Name
		f.Pools = append(f.Pools, found)
	}
	if len(f.Pools) == 0 {
		return f
	}
	slices.SortStableFunc(f.Pools, func(a, b PoolFinding) int {
		return cmp.Compare(slices.Index(poolStates, a.State), slices.Index(poolStates, b.State))
	})
	best, others := f.Pools[0], f.Pools
	if best.State == PoolAtMaximum || best.State == PoolRuledOut {
		f.Message = "no node pool can add a node for it, and " + f.Message
		f.Fix = best.fix + "; or " + f.Fix
	} else {
		f.Details = slices.Insert(f.Details, 0, f.Message)
		f.Message, f.Fix, others = "it waits for the pool "+best.Name+": "+best.Message, best.fix, others[1:]
	}
	for _, other := range others {
		f.Details = append(f.Details, "the pool "+other.Name+": "+other.Message)
	}
	if p.report.ListIsStale() {
		f.Details = append(f.Details, fmt.Sprintf("Cherry has not listed the servers for %s: %s", report.Age(p.report.Listed), p.report.Error))
	}
	if p.backOffErr != nil && (best.State == PoolCanGrow || best.State == PoolBackOff) {
		f.Details = append(f.Details, "the autoscaler's own status was not readable: "+p.backOffErr.Error())
	}
	if len(pod.Spec.ResourceClaims) > 0 {
		f.Details = append(f.Details, "its resource claims were not checked: a pool's template cannot hold DRA devices")
	}
	return f
}

func (p *nodePools) judge(pod *corev1.Pod, annotated []placement.Requirement, pool report.Pool) PoolFinding {
	const afterFailure = "wait for the autoscaler's next try; if it fails again, fix what is named, or add a pool with another plan or region"
	reasons := misfits(pod, annotated, pool.Template)
	starting := slices.IndexFunc(p.report.Starting, func(n report.StartingNode) bool { return n.Pool == pool.Name })
	backOff, isBackedOff := p.backOffs[pool.Name]
	switch {
	case len(reasons) > 0:
		return PoolFinding{State: PoolRuledOut, Message: "ruled out by " + strings.Join(reasons, ", and by "), fix: "change the Pod to fit a pool, or add a pool that fits"}
	case starting >= 0:
		node, fix := p.report.Starting[starting], "wait for its labels"
		if node.Overdue {
			fix = "slurmgate doctor; see that the node's driver is loaded, and that the pool promises only what its servers have"
		}
		return PoolFinding{State: PoolStartupTaint, Message: node.String(), fix: fix}
	case pool.Joining > 0:
		fix := "wait for it to join"
		if time.Since(pool.JoiningSince) > report.JoinTimeout {
			fix = "read cloud-init's log on the server, and check that the bootstrap token has not expired"
		}
		return PoolFinding{State: PoolJoining, Message: "a server is deployed, and has had no Node for " + report.Age(pool.JoiningSince), fix: fix}
	case pool.Ordered > 0:
		message := fmt.Sprintf("an order is under way; the pool has %d of at most %d servers, with %d on order", pool.Target, pool.Max, pool.Ordered)
		return PoolFinding{State: PoolOrdered, Message: message, fix: "wait for Cherry to deploy the server"}
	case pool.Failed > 0:
		return PoolFinding{State: PoolOrderFailed, Message: pool.LastFailure.String(), fix: afterFailure}
	case pool.Target >= pool.Max:
		return PoolFinding{State: PoolAtMaximum, Message: fmt.Sprint("it fits, but is at its maximum size of ", pool.Max), fix: "raise the maximum of " + pool.Name + " in the chart's pools.nodes"}
	case isBackedOff:
		return PoolFinding{State: PoolBackOff, Message: "the autoscaler has backed off: " + backOff, fix: afterFailure}
	case p.backOffErr != nil && pool.LastFailure.Within(report.ShortestBackOff):
		return PoolFinding{State: PoolBackOff, Message: "the autoscaler has probably backed off, since " + pool.LastFailure.String(), fix: afterFailure}
	}
	found := PoolFinding{State: PoolCanGrow, Message: fmt.Sprintf("it fits and has %d of at most %d servers, but none is on order", pool.Target, pool.Max), fix: "wait a minute; then read the autoscaler's log"}
	if pool.LastFailure.Within(report.LongestBackOff) {
		found.Message += "; " + pool.LastFailure.String()
	}
	if silence := p.report.AutoscalerSilence(); silence != "" {
		found.Message, found.fix = found.Message+"; "+silence, "slurmgate doctor"
	}
	return found
}
