package workers

import (
	"context"
	"errors"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/slurmgate/slurmgate/internal/controller/reconfigure"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
)

type workQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// snapshot is Slurm and Kubernetes at one moment.
type snapshot struct {
	now     time.Time
	records map[string]slurm.Node
	// jobs are by node. They are read only while they matter, and are nil otherwise.
	jobs  map[string][]slurm.Job
	pods  []corev1.Pod
	byUID map[string]*corev1.Pod
	sets  []appsv1.StatefulSet
	// leaving has every Node, and whether it is cordoned or about to be removed. It is nil while Nodes cannot be read.
	leaving map[string]bool
	health  map[string]lifecycle.Health
	// shapes are those of the elastic workers, and reports the autoscalers' Events. Both are by the Pod's UID. reports is nil unless it was read.
	shapes  map[string]slurm.Shape
	reports map[string][]corev1.Event
}

func (s *snapshot) pod(w *lifecycle.Worker) *corev1.Pod { return s.byUID[w.Pod.UID] }

// set returns a StatefulSet, or nil if it is gone.
func (s *snapshot) set(name string) *appsv1.StatefulSet {
	if i := slices.IndexFunc(s.sets, func(set appsv1.StatefulSet) bool { return set.Name == name }); i >= 0 {
		return &s.sets[i]
	}
	return nil
}

type reconciler struct {
	Options
	settings scontrol.Settings
	// client reads from the cache, and live from the API server.
	client                     client.Client
	live                       client.Reader
	nodes, reports             cache.Cache
	nodesSynced, reportsSynced func() bool
	// editor completes the configuration for elastic workers. It is nil where edits are not followed.
	editor  *reconfigure.Reconciler
	started time.Time
	events  events.EventRecorder
	metrics metrics

	// What follows only saves work, and may be lost.
	lastPass, lastAnswer time.Time
	needsJobs            bool
	tracker              scontrol.Tracker
	logged               string
	limiters             map[types.UID]*rate.Limiter
	halted               map[string]string
	origins              map[origin]named
	readTime             time.Duration
	power                powerSaving
	watch                watch
	// kept are the nodes that were last to be removed, and keptAt is when.
	kept   string
	keptAt time.Time
	// called is set by a prolog whose nodes are being powered up.
	called atomic.Bool
	// waking has when each Pod was woken, until its slurmd has registered.
	waking map[string]time.Time
}

func newReconciler(o Options, registry prometheus.Registerer) *reconciler {
	// The first pass reads the jobs, because only they show a suspended one.
	return &reconciler{
		Options: o, metrics: newMetrics(registry, o.Slurm), lastAnswer: o.Clock.Now(), needsJobs: true,
		started: o.Clock.Now(),
		power:   powerSaving{refusals: map[string]refusal{}, carried: map[string]string{}}, origins: map[origin]named{}, waking: map[string]time.Time{},
	}
}

// manyWorkers is where the garbage of a pass begins to matter.
const manyWorkers = 1000

// Reconcile makes one pass over all workers, and asks for the next.
func (r *reconciler) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	// However many Pods change, Slurm is asked at most eight times in an interval, and less often
	// if its answers are long. A job that waits for its workers may take more.
	usual := min(max(r.Interval/8, 10*r.readTime), r.Interval)
	gap := usual
	if r.called.Load() {
		gap = min(gap, r.readTime)
	}
	start := r.Clock.Now()
	if since := start.Sub(r.lastPass); since < gap {
		return reconcile.Result{RequeueAfter: gap - since}, nil
	}
	r.called.Store(false)
	unsettled, err := r.pass(ctx)
	if len(r.limiters) > manyWorkers {
		// The next pass begins with squeue, which can need as much memory as this program.
		debug.FreeOSMemory()
	}
	r.lastPass = r.Clock.Now()
	r.logOnce(ctx, err)
	if unsettled {
		return reconcile.Result{RequeueAfter: usual}, nil
	}
	return reconcile.Result{RequeueAfter: r.Interval}, nil
}

func (r *reconciler) logOnce(ctx context.Context, err error) {
	switch {
	case err == nil && r.logged != "":
		r.logged = ""
		r.Log.Info("all is well again")
	case err != nil && err.Error() != r.logged && ctx.Err() == nil:
		r.logged = err.Error()
		r.Log.Error(err, "will try again")
	}
}

// pass reports whether the next is likely to have something to do.
func (r *reconciler) pass(ctx context.Context) (unsettled bool, err error) {
	s, err := r.readKubernetes(ctx)
	if err != nil {
		return false, err
	}
	p, err := r.makePlan(ctx, s)
	if err != nil {
		// Not knowing is never "idle": nothing is lifted, deleted or unmarked.
		return r.settings.Version == "", errors.Join(err, r.showUnknown(ctx, s))
	}
	r.lastAnswer = s.now
	r.metrics.observe(s.now, p.View)
	r.metrics.observeHealth(s, p.Workers)
	r.reportRollouts(s, p.Rollouts)
	r.timeWakeups(s, p.Workers)
	// A Pod is deleted before it is written to: after a write, its kubelet does nothing more for up to a second.
	err = errors.Join(r.carryOut(ctx, s, p.steps), r.replaceMisplaced(ctx, s), r.showStates(ctx, s, slices.Concat(p.Workers, p.Candidates)))
	return err == nil && (p.isUnsettled() || len(r.waking) > 0), err
}

// makePlan adds Slurm to the snapshot, and does so again with the jobs if the plan turns out to need them.
func (r *reconciler) makePlan(ctx context.Context, s *snapshot) (p plan, err error) {
	if err := r.readSettings(ctx); err != nil {
		return p, err
	}
	r.readPowerSaving(s)
	s.byUID = make(map[string]*corev1.Pod, len(s.pods))
	for i := range s.pods {
		s.byUID[string(s.pods[i].UID)] = &s.pods[i]
	}
	cluster := lifecycle.Cluster{
		Name: r.settings.ClusterName, Namespace: r.Namespace, SlurmUser: r.settings.SlurmUser, Now: s.now,
		MaxUnhealthy: r.maxUnhealthy, LastFault: r.watch.lastFault, Warned: r.watch.warned, Shortages: r.power.shortages,
	}
	for i := range s.sets {
		cluster.Sets = append(cluster.Sets, modelSet(&s.sets[i]))
	}
	for complete := false; !complete; {
		if err := r.readSlurm(ctx, s); err != nil {
			return p, err
		}
		if cluster.Pods, err = r.modelPods(ctx, s); err != nil {
			return p, err
		}
		if cluster.Reservations, err = r.readReservations(ctx, cluster.Pods); err != nil {
			return p, err
		}
		cluster.Records, cluster.Jobs = s.records, s.jobs
		p = planFor(lifecycle.Survey(&cluster))
		r.needsJobs = p.needsJobs()
		complete = s.jobs != nil || !r.needsJobs
	}
	r.watch.lastFault, r.watch.warned, r.power.shortages = p.LastFault, p.Warned, p.Shortages
	return p, r.providePools(ctx, s, p.View)
}

func (r *reconciler) readKubernetes(ctx context.Context) (*snapshot, error) {
	var (
		pods  corev1.PodList
		sets  appsv1.StatefulSetList
		nodes corev1.NodeList
	)
	s := &snapshot{now: r.Clock.Now()}
	err := errors.Join(r.client.List(ctx, &pods, client.UnsafeDisableDeepCopy), r.client.List(ctx, &sets, client.UnsafeDisableDeepCopy))
	if r.nodesSynced() {
		err = errors.Join(err, r.nodes.List(ctx, &nodes, client.UnsafeDisableDeepCopy))
		s.leaving = make(map[string]bool, len(nodes.Items))
	}
	for i := range nodes.Items {
		s.leaving[nodes.Items[i].Name] = isLeaving(&nodes.Items[i])
	}
	s.pods, s.sets, s.health = pods.Items, sets.Items, r.Signals.Read(nodes.Items, s.now)
	return s, errors.Join(err, r.readReports(ctx, s))
}

func (r *reconciler) readSlurm(ctx context.Context, s *snapshot) (err error) {
	defer func(start time.Time) { r.readTime = r.Clock.Since(start) }(r.Clock.Now())
	if r.needsJobs {
		jobs, err := r.tracker.Jobs(ctx, r.Slurm, r.settings.Version)
		if err != nil {
			return err
		}
		s.jobs = map[string][]slurm.Job{}
		for _, job := range jobs {
			for name := range job.Nodes.All() {
				s.jobs[name] = append(s.jobs[name], job)
			}
		}
	}
	s.records, err = r.Slurm.Nodes(ctx)
	return err
}
