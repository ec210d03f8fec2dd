package explain

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/cli/status"
)

func isAsleep(pod *corev1.Pod) bool {
	return slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: api.SleepGate})
}

// asleep explains an elastic worker behind its scheduling gate.
func (e *Explainer) asleep(ctx context.Context, pod *corev1.Pod) Finding {
	w := status.WorkerOf(pod, e.neighbours(ctx).controllers)
	failed := e.lastWarning(ctx, func(o corev1.ObjectReference) bool { return o.Kind == "Pod" && o.Name == pod.Name }, api.WakeFailed)
	switch {
	case w.Unknown == status.SlurmUnreachable:
		return Finding{Reason: SlurmUnreachable, Message: "it sleeps, and slurmctld does not answer the worker controller", Fix: "slurmgate doctor -n " + e.Namespace}
	case w.State == status.StateUnknown:
		return Finding{
			Reason: NoWorkerController, Message: "it sleeps, and nothing would wake it: " + e.whyNotReported(ctx, pod),
			Fix: "set " + annotations.ManageWorkers + `: "true" on the Pod of slurmctld; slurmgate doctor -n ` + e.Namespace,
		}
	case w.Problem != "":
		return Finding{Reason: CannotWake, Message: "it sleeps, and Slurm cannot wake it: " + w.Problem, Fix: "correct that, and reconfigure Slurm; docs/elastic.md has the lines that it needs"}
	case w.State == api.StateDrained:
		return e.unavailable(pod, e.reported(ctx, pod))
	case failed.Message != "":
		return Finding{Reason: WakeFailed, Message: "it sleeps, after a wake-up that failed", Details: []string{failed.Message}, Fix: "remove that cause, or raise ResumeTimeout; the next job tries again"}
	}
	return Finding{Reason: Asleep, Message: "it sleeps until Slurm has a job for it"}
}
