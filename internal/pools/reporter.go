package pools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slurmgate/slurmgate/internal/controller/startuptaint"
	"github.com/slurmgate/slurmgate/internal/pools/config"
	"github.com/slurmgate/slurmgate/internal/pools/fleet"
	"github.com/slurmgate/slurmgate/internal/pools/report"
)

const (
	// startingPerPool keeps the report far below a ConfigMap's limit.
	startingPerPool = 10
	reportTimeout   = 10 * time.Second
)

// reporter publishes the pools' state for explain and doctor, and the metrics that follow from it.
type reporter struct {
	provider
	labelTimeout time.Duration
	waiting      *prometheus.GaugeVec
	// called is the Unix time of the autoscaler's last call.
	called atomic.Int64
	// joining has, by provider ID, when a deployed server was first seen to have no Node.
	joining map[string]time.Time
}

func newReporter(p provider, labelTimeout time.Duration, registry prometheus.Registerer) *reporter {
	r := &reporter{provider: p, labelTimeout: labelTimeout}
	r.waiting = promauto.With(registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "slurmgate_pools_waiting_seconds", Help: "The longest wait of a deployed server for its Node (join), and of a Node for its labels (labels).",
	}, []string{"pool", "step"})
	promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "slurmgate_pools_last_call_timestamp_seconds", Help: "When the autoscaler last called; 0 if it has not.",
	}, func() float64 { return float64(r.called.Load()) })
	return r
}

func (r *reporter) recordCall(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	r.called.Store(time.Now().Unix())
	return handle(ctx, request)
}

// run writes the report whenever it has changed. The pools work without it, so an error is only logged, and once.
func (r *reporter) run(ctx context.Context, nodes client.Reader, configMaps typedcorev1.ConfigMapInterface, interval time.Duration, log logr.Logger) {
	var (
		written report.Report
		failing bool
	)
	publish := func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, reportTimeout)
		defer cancel()
		var list corev1.NodeList
		if err := nodes.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
			return err
		}
		next := r.observe(list.Items)
		if reflect.DeepEqual(next, written) {
			return nil
		}
		err := report.Write(ctx, configMaps, next)
		if err == nil {
			written = next
		}
		return err
	}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := publish(ctx)
		_, cacheNotStarted := errors.AsType[*cache.ErrCacheNotStarted](err)
		if cacheNotStarted || ctx.Err() != nil {
			return
		}
		if err != nil && !failing {
			log.Error(err, "cannot write the ConfigMap "+report.ConfigMap+", so explain and doctor do not see the pools")
		}
		failing = err != nil
	}, interval)
}

func (r *reporter) observe(nodes []corev1.Node) report.Report {
	listed, err := r.fleet.Health()
	all := report.Report{
		Updated: time.Now().Truncate(report.Precision), Listed: listed.Truncate(report.Precision),
		Warnings: slices.Concat(r.fleet.Config.Warnings, r.templates.warnings),
	}
	if err != nil {
		all.Error = fmt.Sprintf("%.1000s", err)
	}
	if called := r.called.Load(); called != 0 {
		all.Called = time.Unix(called, 0).Truncate(report.Precision)
	}
	joined, deleting, joining := sets.New[string](), sets.New[string](), map[string]time.Time{}
	for i := range nodes {
		joined.Insert(nodes[i].Spec.ProviderID)
	}
	for _, pool := range r.fleet.Config.Pools {
		// The instances are read first, so that a failed one has its LastFailure.
		instances := r.fleet.Instances(pool)
		p := report.Pool{Name: pool.Name, Max: pool.Max, Target: len(instances), Template: r.templates.node(pool), LastFailure: r.fleet.LastFailure(pool)}
		for _, instance := range instances {
			switch {
			case instance.State == fleet.Deleting:
				p.Target--
				deleting.Insert(instance.ID)
			case instance.State == fleet.Failed, instance.State == fleet.OutOfStock:
				p.Failed++
			case joined.Has(instance.ID):
			case instance.State == fleet.Creating:
				p.Ordered++
			default:
				since := cmp.Or(r.joining[instance.ID], time.Now())
				joining[instance.ID] = since
				if p.Joining == 0 || since.Before(p.JoiningSince) {
					p.JoiningSince = since
				}
				p.Joining++
			}
		}
		all.Pools = append(all.Pools, p)
	}
	r.joining, all.Starting = joining, r.starting(nodes, deleting)
	r.setWaiting(all)
	return all
}

// starting leaves out the Nodes of servers that are being deleted: no Pod waits for those.
func (r *reporter) starting(nodes []corev1.Node, deleting sets.Set[string]) (all []report.StartingNode) {
	nodes = slices.DeleteFunc(nodes, func(node corev1.Node) bool { return !startuptaint.IsOn(&node) || deleting.Has(node.Spec.ProviderID) })
	slices.SortFunc(nodes, func(a, b corev1.Node) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	counts := map[string]int{}
	for _, node := range nodes {
		n := report.StartingNode{
			Name: node.Name, Created: node.CreationTimestamp.Time, Overdue: time.Since(node.CreationTimestamp.Time) >= r.labelTimeout,
			Reason: "slurmgate has not removed it yet",
		}
		// Without Cherry's cloud controller a Node has no provider ID. Its label is good enough for a message.
		if pool := cmp.Or(r.fleet.PoolOf(node.Spec.ProviderID), r.fleet.Pool(node.Labels[config.PoolLabel])); pool != nil {
			n.Pool = pool.Name
		}
		counts[n.Pool]++
		if counts[n.Pool] > startingPerPool {
			continue
		}
		if err := r.checkNode(&node); err != nil {
			n.Reason = fmt.Sprintf("%.1000s", err)
		}
		all = append(all, n)
	}
	return all
}

func (r *reporter) setWaiting(all report.Report) {
	set := func(pool, step string, since time.Time) {
		seconds := 0.0
		if !since.IsZero() {
			seconds = time.Since(since).Seconds()
		}
		r.waiting.WithLabelValues(pool, step).Set(seconds)
	}
	oldest := map[string]time.Time{}
	for _, node := range slices.Backward(all.Starting) {
		oldest[node.Pool] = node.Created
	}
	set("", "labels", oldest[""])
	for _, pool := range all.Pools {
		set(pool.Name, "join", pool.JoiningSince)
		set(pool.Name, "labels", oldest[pool.Name])
	}
}
