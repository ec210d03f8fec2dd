package nodefeatures

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/slurmgate/slurmgate/internal/kube"
)

// The reasons of Events.
const (
	// ReasonUnreadable means that the API server does not hand out the input, usually because a role is not bound yet.
	ReasonUnreadable = "ReadFailed"

	// reasonInvalid means that the file has an error, or is too large.
	reasonInvalid = "InvalidConfig"
	// reasonQuota means that a Node would get more labels than this input's quota.
	reasonQuota = "TooManyLabels"
	// reasonConflict means that another cluster owns the `ClusterName`.
	reasonConflict = "ClusterNameConflict"
	// reasonSlurmrestd means that slurmrestd does not answer as it should.
	reasonSlurmrestd = "SlurmrestdFailed"
)

// retryUnreadable is how soon a role that is bound later takes effect.
const retryUnreadable = 2 * time.Second

// refusal is an error with another reason than reasonInvalid.
type refusal struct {
	reason string
	error
}

// referee decides whether a reading may be used, and tells users of those that may not.
type referee interface {
	admit(context.Context, *source, reading) error
	// report takes the outcome of a reading, if it has changed. problem is nil for a good one.
	report(ctx context.Context, s *source, configMap *corev1.ConfigMap, problem error) error
}

// inputReconciler keeps one source's reading current.
type inputReconciler struct {
	*source
	referee  referee
	clock    clock.PassiveClock
	interval time.Duration

	// lastGood is when the input was last good; before that, when it was first tried.
	lastGood time.Time
	// reported is the last outcome that the referee has taken; empty before the first.
	reported string
}

// SetupWithManager adds the controller. It runs only in the leader, so only the leader asks Slurm.
func (r *inputReconciler) SetupWithManager(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).Named("read-" + string(r.id)).
		WatchesRawSource(r.reread.enqueue(oneRequest)).
		WithOptions(kube.ControllerOptions()).
		Complete(r)
}

// Reconcile reads the input. After an error, the last good reading stays in use.
func (r *inputReconciler) Reconcile(ctx context.Context, _ reconcile.Request) (result reconcile.Result, err error) {
	if r.lastGood.IsZero() {
		r.lastGood = r.clock.Now()
		r.markStale(r.lastGood)
	}
	read, problem := r.read(ctx)
	if problem == nil {
		problem = r.referee.admit(ctx, r.source, read)
	}
	switch {
	case ctx.Err() != nil:
		return result, ctx.Err()
	case problem == nil:
		r.lastGood = r.clock.Now()
		r.describe.Store(read.describe)
		r.staleSince.Store(nil)
	case r.polled:
		r.markStale(r.lastGood)
	default:
		r.markStale(r.clock.Now())
	}
	err = r.report(ctx, read.configMap, problem)
	r.republish.fire()
	switch {
	case err != nil:
	case reasonOf(problem) == ReasonUnreadable:
		result.RequeueAfter = min(r.interval, retryUnreadable)
	case r.polled || problem != nil:
		// A problem may go away without an edit, as when a name becomes free.
		result.RequeueAfter = r.interval
	}
	return result, err
}

// report logs an outcome and tells the referee, unless it is the same as the last. A problem is new after each edit.
func (r *inputReconciler) report(ctx context.Context, configMap *corev1.ConfigMap, problem error) error {
	outcome := fmt.Sprintf("%.240v", problem)
	if problem != nil && configMap != nil {
		outcome += configMap.ResourceVersion
	}
	switch {
	case outcome == r.reported:
		return nil
	case problem == nil:
		log.FromContext(ctx).Info("the input is good", "source", r.id)
	default:
		log.FromContext(ctx).Error(problem, "leaving the labels as they are", "source", r.id)
	}
	if err := r.referee.report(ctx, r.source, configMap, problem); err != nil {
		return err
	}
	if r.reported == "" {
		close(r.tried)
	}
	r.reported = outcome
	return nil
}

func reasonOf(problem error) string {
	if refused, ok := errors.AsType[refusal](problem); ok {
		return refused.reason
	}
	return reasonInvalid
}
