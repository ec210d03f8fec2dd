package status

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
)

// shortRun is above the 20 s that slurmd waits for a missing device before it gives up.
const shortRun = time.Minute

// IsCrashLooping is also true in the moments in which such a container runs.
func IsCrashLooping(c corev1.ContainerStatus) bool {
	last := c.LastTerminationState.Terminated
	switch {
	case last == nil:
		return false
	case c.State.Running == nil:
		return last.ExitCode != 0 || c.State.Waiting != nil && c.State.Waiting.Reason == "CrashLoopBackOff"
	}
	return last.ExitCode != 0 && c.RestartCount > 1 && last.FinishedAt.Sub(last.StartedAt.Time) < shortRun && time.Since(c.State.Running.StartedAt.Time) < shortRun
}

// AddFailure adds what the Pod's own status and Events tell of a worker for which no record of Slurm's is known. It leaves the State alone.
func (w *Worker) AddFailure(ctx context.Context, pod *corev1.Pod, warnings *Warnings) {
	hasNoRecord := w.SlurmNode == "" && (w.State == api.StateStarting || w.State == api.StateFailed)
	if w.Terminating || w.State != StateUnknown && !hasNoRecord {
		return
	}
	now, wait := time.Now(), warnings.ProbeWait(ctx, pod)
	container := kube.SlurmStatus(pod)
	// A worker that waits for the jobs of its old record has registered.
	isUnregistered := hasNoRecord || wait.For != api.OldJobs && (wait.For != "" || failsAgentsProbe(pod))
	switch {
	case w.Failing != "":
	case wait.For == api.Registration && wait.Cause == api.Invalid:
		w.Failing, w.Failure = api.FailedValidation, wait.Message
	case isUnregistered || container.State.Running == nil || IsCrashLooping(container):
		failure := lifecycle.Observe(kube.WorkerPod(pod, now), lifecycle.Sighting{Now: now}).Failure
		w.Failing, w.Failure = failure.Reason, failure.Message
	}
	if w.Failing == api.FailedRegistration && wait.Message != "" {
		w.Failure += ": " + wait.Message
	}
}

// failsAgentsProbe reports whether the Slurm container is held back by the probe that passes once slurmd has registered.
func failsAgentsProbe(pod *corev1.Pod) bool {
	isAgents := func(p *corev1.Probe) bool {
		return p != nil && p.Exec != nil && slices.Contains(p.Exec.Command, api.CheckCommand)
	}
	container, status := kube.SlurmContainer(pod), kube.SlurmStatus(pod)
	if status.Started != nil && !*status.Started {
		return isAgents(container.StartupProbe)
	}
	return !status.Ready && isAgents(container.ReadinessProbe)
}
