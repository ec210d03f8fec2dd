package workers

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slurmgate/slurmgate/internal/api"
)

const (
	// After a burst, a Pod is told only this often that its jobs have changed or ended. All else is written at once.
	routineBurst    = 4
	routineInterval = 30 * time.Second
	// unknownAfter is how long Slurm may be silent before the Pods say so. A restart of slurmctld takes less.
	unknownAfter = time.Minute
	// At most maxPatches Pods are written in a pass, writers at a time.
	maxPatches = 500
	writers    = 16
)

// showStates writes to each Pod what has changed.
func (r *reconciler) showStates(ctx context.Context, s *snapshot, workers []*worker) error {
	var group errgroup.Group
	group.SetLimit(writers)
	limiters, patches := make(map[types.UID]*rate.Limiter, len(workers)), 0
	for _, w := range workers {
		limiter := r.limiters[w.pod.UID]
		if limiter == nil {
			limiter = rate.NewLimiter(rate.Every(routineInterval), routineBurst)
		}
		limiters[w.pod.UID] = limiter
		patch := w.statusPatch(s)
		if patch.isEmpty() || patches == maxPatches || isRoutine(w) && !limiter.AllowN(s.now, 1) {
			continue
		}
		patches++
		group.Go(func() error {
			written, err := r.patch(ctx, w.pod, patch)
			if written {
				r.tell(s, w)
			}
			return err
		})
	}
	r.limiters = limiters
	return group.Wait()
}

// isRoutine reports whether the Pod only lacks news that short jobs would bring all the time. It errs towards "busy".
func isRoutine(w *worker) bool {
	return stateOf(w.pod) == api.StateBusy && conditionOf(w.pod).Status == corev1.ConditionTrue && w.state().TakesJobs()
}

// showUnknown changes only the condition, so that busy Pods keep their marks.
func (r *reconciler) showUnknown(ctx context.Context, s *snapshot) error {
	if s.now.Sub(r.lastAnswer) < unknownAfter {
		return nil
	}
	var group errgroup.Group
	group.SetLimit(writers)
	for i := range s.pods {
		pod := &s.pods[i]
		var patch podPatch
		patch.Metadata.UID = pod.UID
		patch.setCondition(pod, condition{api.TakesJobs, corev1.ConditionUnknown, "SlurmUnreachable", "slurmctld does not answer", metav1.NewTime(s.now)})
		if reportOf(pod).Cluster == s.ClusterName && !patch.isEmpty() {
			group.Go(func() error {
				_, err := r.patch(ctx, pod, patch)
				return err
			})
		}
	}
	return group.Wait()
}

// patch goes through pods/status, which cannot change a Pod's images.
func (r *reconciler) patch(ctx context.Context, pod *corev1.Pod, patch podPatch) (written bool, err error) {
	target := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
	err = r.client.Status().Patch(ctx, target, client.RawPatch(types.StrategicMergePatchType, []byte(encode(patch))))
	// The Pod has changed, gone or been replaced, and the cache's news of that brings the next pass.
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) || isOtherPod(err) {
		return false, nil
	}
	r.metrics.count(actionWrite, 1, err)
	return err == nil, err
}

// isOtherPod reports whether a patch was refused for the UID that it names.
func isOtherPod(err error) bool {
	cause, _ := apierrors.StatusCause(err, metav1.CauseTypeFieldValueInvalid)
	return cause.Field == "metadata.uid"
}

// tell gives the Pod an Event for a change that matters. Jobs that come and go make none.
func (r *reconciler) tell(s *snapshot, w *worker) {
	before, state := stateOf(w.pod), w.state()
	kind, reason, message := corev1.EventTypeNormal, state.Reason(), w.name+" is "+string(state)+": "+w.message()
	switch {
	case state == before || w.name == "" || w.isDormant() && state != api.StateDrained || state.TakesJobs() && before.TakesJobs():
		reason = ""
	case state.TakesJobs() && (before == "" || before == api.StateStarting || before == api.StateAsleep):
		reason, message = "Registered", w.name+" takes jobs"
	case state.TakesJobs():
		reason, message = "Resumed", w.name+" takes jobs again"
	case state == api.StateInvalid, state == api.StateDown && !w.isTerminating():
		kind = corev1.EventTypeWarning
	}
	if reason != "" {
		r.events.Eventf(w.pod, nil, kind, reason, "Observe", "%.900s", message)
	}
	if heldOn := w.report(s).HeldOn; heldOn != "" && heldOn != reportOf(w.pod).HeldOn {
		r.events.Eventf(w.pod, nil, corev1.EventTypeWarning, "DrainFollowedPod", "Observe",
			"%s was drained on the Node %s for %.500q, and is still drained on %s. If that was about the machine, cordon %[2]s and resume %[1]s",
			w.name, heldOn, w.message(), w.pod.Spec.NodeName)
	}
}
