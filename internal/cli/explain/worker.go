package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/cli/status"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

const nameTakenFix = "give this worker another name in Slurm, with slurmd -N or by renaming its workload, or stop the other Pod"

func isWorker(pod *corev1.Pod) bool { return status.HasRole(pod, slurm.Worker) }

// reported returns the worker controller's decision, if that is current.
func (e *Explainer) reported(ctx context.Context, pod *corev1.Pod) status.Worker {
	return status.WorkerOf(pod, e.neighbours(ctx).controllers)
}

// worker explains a worker whose Slurm container runs. Slurm is asked only if there is no current report, or for the room in its node table.
func (e *Explainer) worker(ctx context.Context, pod *corev1.Pod) (f Finding) {
	w := e.reported(ctx, pod)
	var askErr error
	if w.State == status.StateUnknown {
		var asked status.Worker
		if asked, askErr = e.survey(ctx, pod); askErr == nil {
			w = asked
		}
	}
	w.AddFailure(ctx, pod, e.events())
	switch {
	case w.State.TakesJobs():
		f = running(pod)
		f.Message += fmt.Sprintf("; in Slurm, %s is %s", w.SlurmNode, w.State)
	case unavailableReasons[w.State] != "":
		f = e.unavailable(pod, w)
	default:
		f = e.unregistered(ctx, pod, w, askErr)
	}
	return e.withMemoryKill(ctx, pod, e.withAgentsWarnings(ctx, pod, f))
}

// unregistered explains a worker that is starting, has failed, or of which nothing is known. The agent says what it waits for.
func (e *Explainer) unregistered(ctx context.Context, pod *corev1.Pod, w status.Worker, askErr error) Finding {
	container, log := kube.SlurmStatus(pod), e.slurmLog(ctx, pod)
	wait := e.events().ProbeWait(ctx, pod)
	if logged, waits := lastWait(after(log, " is registered")); waits {
		// The kubelet thins out a probe's Events, so the log is more recent.
		wait = logged
	}
	said := wait.Message
	_, unanswered := errors.AsType[commandError](askErr)
	if unanswered {
		said = askErr.Error()
	}
	logs := e.command("logs %s -c %s", pod.Name, container.Name)
	var f Finding
	switch silence := silenceIn(said); {
	case wait.Cause == api.NameTaken:
		return Finding{Reason: NameTaken, Message: wait.Message, Fix: nameTakenFix}
	case wait.For == api.Upgrade:
		return heldUpgrade(wait)
	case wait.For == api.Cgroups:
		cause, ways, _ := strings.Cut(wait.Message, "; ")
		return Finding{Reason: CannotIsolate, Message: cause, Fix: ways}
	case wait.For == api.Registration && wait.Cause == api.Invalid:
		return Finding{Reason: WorkerInvalid, Message: wait.Message, HeldBy: HeldBySlurm, Fix: invalidFix}
	case w.Failing == api.FailedContainer && container.LastTerminationState.Terminated != nil:
		return e.crashed(ctx, pod, container)
	case silence == hangs, silence == absent, unanswered && silence != refusesKey:
		return e.unanswered(ctx, said)
	case w.Unknown == status.SlurmUnreachable && !unanswered:
		return Finding{Reason: SlurmUnreachable, Message: "slurmctld does not answer the worker controller", Fix: e.explainController(ctx)}
	case wait.For == api.OldRecord, wait.For == api.OldJobs:
		f, _ = e.atGate(ctx, pod, wait.String())
		return f
	case silence == refusesKey, w.Failing == api.FailedRegistration, w.State == status.StateUnknown && wait.For != "" && container.Ready:
		f = Finding{
			Reason: NotRegistered, Message: "its slurmd is not registered with slurmctld, so it takes no jobs",
			Fix: "check that it has the same munge key or slurm.key as slurmctld, that it can reach slurmctld, and that slurmd has -Z or a NodeName in slurm.conf; " + logs,
		}
		if silence != refusesKey {
			f = e.withRoom(ctx, pod, w, f)
		}
	case w.State == status.StateUnknown && wait.For == "":
		f = running(pod)
		f.Details = []string{"whether it takes jobs is not known: " + whyNotReported(w), notAsked(askErr)}
		return f
	default:
		f = Finding{Reason: Starting, Message: "its slurmd is not registered yet", Fix: "if that lasts, " + logs}
	}
	if said != "" {
		f.Details = []string{said}
	}
	if line := lastSlurmLine(log, "error"); line != "" {
		f.Details = append(f.Details, "slurmd's last error: "+line)
	}
	return f
}

// after returns a log from the last place that has a text, or all of it if none does.
func after(log, text string) string { return log[max(0, strings.LastIndex(log, text)):] }

func notAsked(err error) string { return "Slurm was not asked: " + err.Error() }

func whyNotReported(w status.Worker) string {
	if w.Unknown == status.NoController {
		return "it was " + string(w.LastState) + ", but no worker controller is active now"
	}
	return "no worker controller (" + annotations.ManageWorkers + ") has reported on it"
}

// conditionsOf returns the worker controller's codes that a finding's own reason does not give.
func conditionsOf(w status.Worker) (details []string) {
	if w.Failing != "" {
		details = append(details, fmt.Sprintf("it is failing (%s): %s", w.Failing, w.Failure))
	}
	if w.Outdated != "" {
		details = append(details, fmt.Sprintf("it is outdated (%s): %s", w.Outdated, cmp.Or(w.Halt, updateWords[w.Outdated])))
	}
	return append(details, healthOf(w)...)
}
