package workers

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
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
func (r *reconciler) showStates(ctx context.Context, s *snapshot, workers []*lifecycle.Worker) error {
	var group errgroup.Group
	group.SetLimit(writers)
	limiters, patches := make(map[types.UID]*rate.Limiter, len(workers)), 0
	for _, w := range workers {
		pod := s.pod(w)
		limiter := r.limiters[pod.UID]
		if limiter == nil {
			limiter = rate.NewLimiter(rate.Every(routineInterval), routineBurst)
		}
		limiters[pod.UID] = limiter
		patch := r.statusPatch(pod, w, s.now)
		if patch.isEmpty() || patches == maxPatches || isRoutine(pod, w, patch) && !limiter.AllowN(s.now, 1) {
			continue
		}
		patches++
		group.Go(func() error {
			written, err := r.patch(ctx, pod, patch)
			if written {
				r.tell(pod, w)
				r.tellOfHealth(pod, w)
			}
			return err
		})
	}
	r.limiters = limiters
	return group.Wait()
}

// isRoutine reports whether the Pod only lacks news that short jobs would bring all the time. It errs towards "busy".
func isRoutine(pod *corev1.Pod, w *lifecycle.Worker, patch podPatch) bool {
	return stateOf(pod) == api.StateBusy && conditionOf(pod, api.TakesJobs).Status == corev1.ConditionTrue && w.Phase == lifecycle.Serving &&
		!slices.ContainsFunc(patch.Status.Conditions, func(c condition) bool { return c.Type != api.TakesJobs })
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
		if reportOf(pod).Cluster == r.settings.ClusterName && !patch.isEmpty() {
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
func (r *reconciler) tell(pod *corev1.Pod, w *lifecycle.Worker) {
	before, state, why := stateOf(pod), w.State(), w.Conditions()[api.TakesJobs].Message
	kind, reason, message := corev1.EventTypeNormal, state.Reason(), cmp.Or(w.Name, pod.Name)+" is "+string(state)+": "+why
	switch {
	case state == before:
		reason = ""
	case w.Phase == lifecycle.Failed, state == api.StateDown && !w.Pod.Terminating && w.Name != "":
		kind = corev1.EventTypeWarning
	case w.Name == "" || state == api.StateStarting || state == api.StateAsleep || state.TakesJobs() && before.TakesJobs():
		reason = ""
	case state.TakesJobs() && (before == "" || before == api.StateStarting || before == api.StateAsleep || before == api.StateFailed):
		reason, message = "Registered", w.Name+" takes jobs"
	case state.TakesJobs():
		reason, message = "Resumed", w.Name+" takes jobs again"
	}
	if reason != "" {
		r.events.Eventf(pod, nil, kind, reason, "Observe", "%.900s", message)
	}
	if heldOn := r.report(w).HeldOn; heldOn != "" && heldOn != reportOf(pod).HeldOn {
		r.events.Eventf(pod, nil, corev1.EventTypeWarning, "DrainFollowedPod", "Observe",
			"%s was drained on the Node %s for %.500q, and is still drained on %s. If that was about the machine, cordon %[2]s and resume %[1]s",
			w.Name, heldOn, why, pod.Spec.NodeName)
	}
}

// reportRollouts gives a StatefulSet an Event as its rollout halts, and as it goes on.
func (r *reconciler) reportRollouts(s *snapshot, rollouts []lifecycle.Rollout) {
	halted := map[string]string{}
	for _, each := range rollouts {
		halted[each.Set] = each.Halt
		switch {
		case each.Halt == r.halted[each.Set]:
		case each.Halt != "":
			r.events.Eventf(s.set(each.Set), nil, corev1.EventTypeWarning, "RolloutHalted", "Update", "%d Pods stay outdated, because %.500s", each.Outdated, each.Halt)
		default:
			r.events.Eventf(s.set(each.Set), nil, corev1.EventTypeNormal, "RolloutResumed", "Update", "No new Pod fails any more")
		}
	}
	r.halted = halted
}
