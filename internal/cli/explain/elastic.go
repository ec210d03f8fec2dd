package explain

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/cli/status"
)

// asleep explains an elastic worker behind its scheduling gate.
func (e *Explainer) asleep(ctx context.Context, pod *corev1.Pod) Finding {
	w := e.reported(ctx, pod)
	// The Event has the cause, and is about the earlier Pod of this name.
	failed := e.events().Last(ctx, func(o corev1.ObjectReference) bool { return o.Kind == "Pod" && o.Name == pod.Name }, api.WakeFailed)
	switch {
	case w.Unknown == status.SlurmUnreachable:
		return Finding{Reason: SlurmUnreachable, Message: "it sleeps, and slurmctld does not answer the worker controller", Fix: e.explainController(ctx)}
	case w.State == status.StateUnknown:
		return e.noWorkerController(ctx, "it sleeps, and nothing would wake it: "+whyNotReported(w))
	case w.Problem != "":
		return Finding{Reason: CannotWake, Message: "it sleeps, and Slurm cannot wake it: " + w.Problem, Fix: "correct that, and reconfigure Slurm; docs/elastic.md has the lines that it needs"}
	case w.Held == api.HeldForShortage:
		return Finding{Reason: WakeFailed, Message: "it sleeps, and takes no job: " + w.Reason, Fix: "let the node pool grow; to try again at once, run scontrol update State=RESUME NodeName=" + pod.Name}
	case w.State == api.StateDrained:
		return e.unavailable(pod, w)
	case failed.Message != "", w.Failing == api.FailedWake:
		f := Finding{Reason: WakeFailed, Message: "it sleeps, after a wake-up that failed", Fix: "remove that cause, or raise ResumeTimeout; the next job tries again"}
		if failed.Message != "" {
			f.Details = []string{failed.Message}
		}
		return f
	case w.State == api.StateStarting && w.SlurmNode == "":
		return Finding{Reason: Starting, Message: "it sleeps, and its node is about to be declared", Fix: "if that lasts, slurmgate doctor -n " + e.Namespace}
	case w.State == api.StateStarting:
		return Finding{Reason: Starting, Message: "Slurm has a job for it, and it is waking", Fix: "if that lasts, slurmgate doctor -n " + e.Namespace}
	}
	return Finding{Reason: Asleep, Message: "it sleeps until Slurm has a job for it"}
}
