package workers

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// keepAvailable sets sleeping nodes idle after each restart of slurmctld, which would never wake them while they are marked as not responding.
func (r *reconciler) keepAvailable(ctx context.Context, s *snapshot, workers []*lifecycle.Worker) error {
	if s.now.Sub(r.power.bootAsked) < recheckAfter {
		return nil
	}
	r.power.bootAsked = s.now
	boot, err := r.Slurm.BootTime(ctx)
	// A reconfigure before Slurm 23.11 leaves no sign, so this is also repeated now and then.
	if err != nil || boot.Equal(r.power.boot) && s.now.Sub(r.power.repaired) < trustFor {
		return err
	}
	if err = r.inBatches(ctx, lifecycle.KeepAvailable, workers); err == nil {
		r.power.boot, r.power.repaired = boot, s.now
	}
	return err
}

// wake takes our gate off the Pod, and leaves any other.
func (r *reconciler) wake(ctx context.Context, s *snapshot, w *lifecycle.Worker) error {
	pod := s.pod(w)
	if _, woken := r.waking[w.Pod.UID]; woken {
		return nil // The cache is behind.
	}
	var affinity string
	if required := r.avoidUndetectedNodes(ctx, pod, r.avoidSickNodes(s, w)); required != nil {
		affinity = `"affinity":{"nodeAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":` + encode(required) + `}},`
	}
	patch := fmt.Sprintf(`{"metadata":{"uid":%q},"spec":{%s"schedulingGates":[{"$patch":"delete","name":%q}]}}`, pod.UID, affinity, api.SleepGate)
	target := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
	err := r.client.Patch(ctx, target, client.RawPatch(types.StrategicMergePatchType, []byte(patch)))
	if apierrors.IsNotFound(err) || isOtherPod(err) {
		return nil
	}
	if r.done(lifecycle.Wake, err, pod.Name) == nil {
		r.waking[w.Pod.UID] = s.now
		r.events.Eventf(pod, nil, corev1.EventTypeNormal, "Waking", "Wake", "Slurm powers %s up, for job %s", w.Name, cmp.Or(strings.Join(slurm.JobIDs(w.Jobs), ", "), "none"))
	}
	return err
}

// sleep deletes the Pod of a node that Slurm has powered down, and says why if it never came up.
func (r *reconciler) sleep(ctx context.Context, s *snapshot, w *lifecycle.Worker) error {
	pod := s.pod(w)
	var whole corev1.Pod
	err := r.live.Get(ctx, client.ObjectKeyFromObject(pod), &whole)
	if err != nil || whole.UID != pod.UID || whole.DeletionTimestamp != nil {
		return client.IgnoreNotFound(err)
	}
	if err := r.done(lifecycle.Sleep, r.client.Delete(ctx, pod, client.Preconditions{UID: &pod.UID}), pod.Name); err != nil || !w.MissedWakeUp() {
		return client.IgnoreNotFound(err)
	}
	r.reportFailedWake(s, w, "%s did not register within Slurm's ResumeTimeout, so its jobs were requeued or ended, and it sleeps again: %.700s", whyNotUp(&whole))
	return nil
}

// reportFailedWake takes a format of the node's name and the reason.
func (r *reconciler) reportFailedWake(s *snapshot, w *lifecycle.Worker, format, why string) {
	r.metrics.wakeups.WithLabelValues(w.Pod.Set, "failure").Inc()
	r.events.Eventf(s.pod(w), nil, corev1.EventTypeWarning, api.WakeFailed, "Sleep", format, w.Name, why)
	// kubectl describe shows the new Pod no Event of the old one.
	if set := s.set(w.Pod.Set); set != nil {
		r.events.Eventf(set, s.pod(w), corev1.EventTypeWarning, api.WakeFailed, "Sleep", format, w.Name, why)
	}
}

// whyNotUp returns the scheduler's reason, or else the kubelet's.
func whyNotUp(pod *corev1.Pod) string {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return c.Message
		}
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		switch {
		case c.State.Waiting != nil:
			return strings.TrimSpace(fmt.Sprintf("the container %s waits: %s %s", c.Name, c.State.Waiting.Reason, c.State.Waiting.Message))
		case c.State.Terminated != nil && c.State.Terminated.ExitCode != 0:
			return fmt.Sprintf("the container %s ended with exit code %d", c.Name, c.State.Terminated.ExitCode)
		case c.Name == api.GateName && c.State.Running != nil:
			return "its gate was still waiting"
		}
	}
	return "its containers ran; check that slurmd has -b, and the same key as slurmctld"
}

// timeWakeups counts the workers that have registered since they were woken, and forgets those that have gone.
func (r *reconciler) timeWakeups(s *snapshot, workers []*lifecycle.Worker) {
	waking := map[string]time.Time{}
	for _, w := range workers {
		switch since, woken := r.waking[w.Pod.UID]; {
		case !woken:
		case w.IsDormant(), w.Pod.Stage != lifecycle.Running:
			waking[w.Pod.UID] = since
		default:
			r.metrics.wakeups.WithLabelValues(w.Pod.Set, "success").Inc()
			r.metrics.wakeupTime.Observe(s.now.Sub(since).Seconds())
		}
	}
	r.waking = waking
}
