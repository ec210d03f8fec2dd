// Package workers is slurmgate serve workers, the worker controller of one Slurm
// cluster. It shows Slurm's state on the worker Pods, drains the workers of
// cordoned and sick Nodes, rolls StatefulSets, and removes the records of workers that are gone.
//
// It takes one snapshot of Slurm for all workers, and package lifecycle turns that
// into a plan. All that it must remember is in Slurm's records and on the Pods.
package workers

import (
	"context"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	k8slabels "k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/rest"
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
	"github.com/slurmgate/slurmgate/internal/controller/reconfigure"
	"github.com/slurmgate/slurmgate/internal/health"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/server"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
)

// Options say what the controller manages.
type Options struct {
	Namespace string
	Slurm     scontrol.Cluster
	// Reconfigure is the path of a slurm.conf whose edits are to be applied, if any are. That takes the name of its own Pod.
	Reconfigure, Pod string
	// Signals are those that count as faults and notices. MaxUnhealthy is nil for the default.
	Signals      health.Table
	MaxUnhealthy *intstr.IntOrString
	// Interval is how often Slurm is asked while nothing happens.
	Interval time.Duration
	// Socket is where the prolog wait-for-nodes calls for a look at Slurm. It may be empty.
	Socket string
	// MetricsAddress and HealthAddress may be empty or "0", for nowhere.
	MetricsAddress, HealthAddress string
	Clock                         clock.Clock
	Log                           logr.Logger
}

// Run manages the workers until ctx ends, or its Lease is lost.
func Run(ctx context.Context, cluster *rest.Config, o Options) error {
	registry := prometheus.NewRegistry()
	r := newReconciler(o, registry)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return server.Status{MetricsAddress: o.MetricsAddress, HealthAddress: o.HealthAddress, Metrics: registry}.Start(ctx, group, o.Log)
	})
	group.Go(func() error {
		if !r.waitUntil(ctx, "the worker controller cannot start", func() error { return r.prepare(ctx, cluster) }) {
			return nil
		}
		mgr, err := r.newManager(cluster)
		if err != nil {
			return err
		}
		follower := newFollower(mgr.GetAPIReader(), o)
		if !r.waitUntil(ctx, "standing by", func() error { return follower.mayLead(ctx) }) {
			return nil
		}
		if err := r.SetupWithManager(ctx, mgr); err != nil {
			return err
		}
		if o.Reconfigure != "" {
			options := reconfigure.Options{
				Namespace: o.Namespace, Pod: o.Pod, File: o.Reconfigure, Lease: r.leaseName(api.ReconfigureLeasePrefix), Slurm: o.Slurm, Clock: o.Clock, Log: o.Log,
				Scratch: "/dev/shm", // Every Pod may write there, also one with a read-only image.
			}
			r.editor = reconfigure.New(options, registry)
			if err := r.editor.SetupWithManager(mgr); err != nil {
				return err
			}
		}
		leading, stop := follower.whileLeading(ctx)
		defer stop()
		// The manager releases the Lease as it ends, and cannot start again. The sidecar starts this program anew.
		if err := mgr.Start(leading); err != nil || ctx.Err() != nil {
			return err
		}
		return errStandby
	})
	return group.Wait()
}

// prepare checks the account's rights, and finds the cluster's name, which names the Lease.
func (r *reconciler) prepare(ctx context.Context, cluster *rest.Config) error {
	if err := checkAccess(ctx, cluster, r.Namespace); err != nil {
		return err
	}
	if r.Reconfigure != "" {
		// An edit may be what keeps slurmctld down, and only this program can take that back.
		if r.settings.ClusterName = conf.Parse(r.Reconfigure, conf.OpenFile).Cluster; r.settings.ClusterName != "" {
			return nil
		}
	}
	return r.readSettings(ctx)
}

// readSettings asks slurmctld until that has answered once.
func (r *reconciler) readSettings(ctx context.Context) error {
	if r.settings.Version != "" {
		return nil
	}
	settings, err := r.Slurm.Settings(ctx)
	if err == nil {
		r.settings = settings
	}
	return err
}

// waitUntil repeats try until it succeeds, and logs each new error. It reports whether ctx has lasted.
func (r *reconciler) waitUntil(ctx context.Context, message string, try func() error) bool {
	for logged := ""; ; {
		err := try()
		if err == nil || ctx.Err() != nil {
			return ctx.Err() == nil
		}
		if err.Error() != logged {
			logged = err.Error()
			r.Log.Error(err, message)
		}
		select {
		case <-ctx.Done():
		case <-r.Clock.After(min(r.Interval, time.Second)):
		}
	}
}

// leaseName has a checksum, because a ClusterName can hold what an object's name cannot.
func (r *reconciler) leaseName(prefix string) string {
	return fmt.Sprintf("%s%08x", prefix, crc32.ChecksumIEEE([]byte(r.settings.ClusterName)))
}

func (r *reconciler) newManager(cluster *rest.Config) (manager.Manager, error) {
	return kube.NewManager(cluster, manager.Options{
		Logger:         r.Log,
		LeaderElection: true, LeaderElectionReleaseOnCancel: true, LeaderElectionNamespace: r.Namespace,
		LeaderElectionID: r.leaseName(api.WorkersLeasePrefix),
		LeaseDuration:    new(10 * time.Second), RenewDeadline: new(7 * time.Second), RetryPeriod: new(2 * time.Second),
		Cache: cache.Options{DefaultNamespaces: map[string]cache.Config{r.Namespace: {}}, ByObject: map[client.Object]cache.ByObject{
			&corev1.Pod{}:         {Label: k8slabels.SelectorFromSet(k8slabels.Set{string(labels.Role): string(slurm.Worker)}), Transform: kube.Trimming(trimPod)},
			&appsv1.StatefulSet{}: {Transform: kube.Trimming(trimStatefulSet)},
		}},
	})
}

// SetupWithManager adds the controller. It works without the right to read Nodes, and then sees no cordon and no fault.
func (r *reconciler) SetupWithManager(ctx context.Context, mgr manager.Manager) error {
	r.client, r.live, r.events = mgr.GetClient(), mgr.GetAPIReader(), mgr.GetEventRecorder(api.WorkersRole)
	var err error
	if r.nodes, err = kube.AddCache(mgr, "", cache.Options{DefaultTransform: kube.Trimming(r.trimNode)}); err != nil {
		return err
	}
	informer, err := r.nodes.GetInformer(ctx, &corev1.Node{})
	if err != nil {
		return err
	}
	r.nodesSynced = informer.HasSynced
	if err := r.watchEvents(ctx, mgr); err != nil {
		return err
	}
	err = mgr.Add(kube.EveryReplica(func(ctx context.Context) error {
		r.waitUntil(ctx, "cordons are not followed", func() error { return checkAccess(ctx, mgr.GetConfig(), "") })
		return nil
	}))
	if err != nil {
		return err
	}

	// There is only one request, so the queue folds any number of changes into one pass.
	pass := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request { return []reconcile.Request{{}} })
	nodeChanged := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		before, after := *e.ObjectOld.(*corev1.Node), e.ObjectNew.(*corev1.Node)
		before.ResourceVersion = after.ResourceVersion
		return !equality.Semantic.DeepEqual(&before, after)
	}}
	return builder.ControllerManagedBy(mgr).Named("workers").
		Watches(&corev1.Pod{}, pass).
		Watches(&appsv1.StatefulSet{}, pass).
		WatchesRawSource(&source.Informer{Informer: informer, Handler: pass, Predicates: []predicate.Predicate{nodeChanged}}).
		WatchesRawSource(source.Func(func(_ context.Context, queue workQueue) error {
			queue.Add(reconcile.Request{})
			return nil
		})).
		WatchesRawSource(source.Func(r.answerCalls)).
		WithOptions(kube.ControllerOptions()).
		Complete(r)
}
