package explain

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/cli/status"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// noDeadline is the default of slurm.drain-timeout, which stands for "as long as the jobs run".
const noDeadline = 365 * 24 * time.Hour

// jobsInLog matches the start of what a drain logs that it waits for.
var jobsInLog = regexp.MustCompile(`^job (\d+(?:, \d+)*)`)

// isDraining reports whether a deleted worker is in its preStop hook.
func isDraining(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil && kube.SlurmStatus(pod).State.Running != nil && kube.HasDrainHook(*kube.SlurmContainer(pod))
}

// terminating explains a worker that has been deleted.
func (e *Explainer) terminating(ctx context.Context, pod *corev1.Pod) Finding {
	f := Finding{Reason: Terminating, Message: "it is stopping, and waits for no job", Details: deadlines(pod), Fix: "none"}
	isOverdue := time.Since(pod.DeletionTimestamp.Time) > time.Minute
	checkKubelet := "check the kubelet: kubectl describe node " + pod.Spec.NodeName
	switch container, lingering := kube.SlurmStatus(pod), deafContainer(pod); {
	case isDraining(pod):
		e.describeDrain(ctx, pod, &f)
		if isOverdue {
			f.Fix += "; if it has no job, " + checkKubelet
		}
	case isOverdue:
		f.Message, f.Details, f.Fix = "its grace period ended at "+showTime(pod.DeletionTimestamp.Time)+", and it is still there", nil, checkKubelet
		if len(pod.Finalizers) > 0 {
			f.Fix = "check the controllers of its finalizers: " + strings.Join(pod.Finalizers, ", ")
		}
	case container.State.Terminated != nil && lingering != "":
		f.Message = "its Slurm container has ended, and the container " + lingering + " still runs: it ignores SIGTERM"
		f.Fix = "give " + lingering + " a command in the Pod template, so that slurmgate can end it; for this Pod, " + e.command("delete pod %s --grace-period=1", pod.Name)
	case container.State.Running != nil:
		f.Message = "it is stopping, and does not wait for its jobs"
		if timeout := strings.TrimSpace(pod.Annotations[annotations.DrainTimeout]); timeout != "" {
			f.Message += fmt.Sprintf(": it has opted out with %s: %q", annotations.DrainTimeout, timeout)
		}
		f.Fix = "none for this Pod; a new worker waits for its jobs unless its template has " + annotations.DrainTimeout + `: "0"`
	}
	return f
}

// drainingLogin explains a deleted login Pod that waits.
func (e *Explainer) drainingLogin(ctx context.Context, pod *corev1.Pod) (Finding, bool) {
	if pod.DeletionTimestamp == nil || !status.HasRole(pod, slurm.Login) {
		return Finding{}, false
	}
	wait, _ := lastWait(e.slurmLog(ctx, pod))
	return Finding{
		Reason: Terminating, Message: "it takes no new logins, and waits for " + wait.Message,
		Fix: "wait; to end those jobs with the Pod, " + e.command("delete pod %s --grace-period=1", pod.Name),
	}, wait.For == api.Clients
}

// describeDrain takes the jobs from the report, or else from the hook's log. It never asks Slurm.
func (e *Explainer) describeDrain(ctx context.Context, pod *corev1.Pod, f *Finding) {
	w, log := e.reported(ctx, pod), e.slurmLog(ctx, pod)
	f.Fix = "wait; to end the drain at once, scontrol update NodeName=" + nodeName(pod, w) + " State=DOWN Reason=deleted, which requeues or ends the jobs, and the Pod then goes"
	if w.State != status.StateUnknown {
		f.Fix += "; " + e.command("delete pod %s --grace-period=1", pod.Name) + " has the worker controller do the same"
	}
	switch wait, _ := lastWait(after(log, " is drained")); {
	case wait.For == api.Jobs && wait.Cause == api.Unreachable:
		f.Message, f.Fix = "it keeps waiting, because Slurm cannot tell it whether it has jobs: "+wait.Message, "bring slurmctld back, and then "+f.Fix
	case w.Jobs > 0:
		f.Message, f.JobIDs = "it waits for "+describeJobs(w), w.JobIDs
	case w.State == api.StateDrained, wait.For != api.Jobs && strings.Contains(log, " is drained"):
		f.Fix = "none"
		return
	case wait.For != api.Jobs:
		f.Message = "it waits for its jobs, if it has any"
	case jobsInLog.MatchString(wait.Message):
		f.Message, f.JobIDs = "it waits for "+wait.Message, strings.Split(jobsInLog.FindStringSubmatch(wait.Message)[1], ", ")
	default:
		f.Message = "it is " + wait.Sentence()
	}
	if isPreempted(pod) {
		f.Details = append(f.Details, "a Pod of higher priority has preempted it; the jobs win, and that Pod waits for the drain", preemptionAdvice)
	}
}

// deadlines leaves out what is a year away.
func deadlines(pod *corev1.Pod) (details []string) {
	graceEnd, grace := pod.DeletionTimestamp.Time, time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0))*time.Second
	if grace < noDeadline {
		details = append(details, "its grace period ends at "+showTime(graceEnd))
	}
	if timeout := drainTimeout(kube.SlurmContainer(pod)); timeout > 0 && timeout < min(grace, noDeadline) {
		details = append(details, fmt.Sprintf("its %s is over at %s; jobs that still run then are requeued or ended", annotations.DrainTimeout, showTime(graceEnd.Add(timeout-grace))))
	}
	return details
}

// drainTimeout is the hook's first time limit. The annotation can be changed later, without effect.
func drainTimeout(c *corev1.Container) time.Duration {
	if !kube.HasDrainHook(*c) {
		return 0
	}
	_, rest, _ := strings.Cut(strings.Join(c.Lifecycle.PreStop.Exec.Command, " "), "-timeout=")
	text, _, _ := strings.Cut(rest, " ")
	timeout, _ := time.ParseDuration(text) // Zero is none.
	return timeout
}

// deafContainer returns a container that runs, and that slurmgate cannot end because it has no command to run in front of.
// The kubelet stops native sidecars last, so they count only once no other container runs.
func deafContainer(pod *corev1.Pod) string {
	statuses := slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses)
	for _, group := range [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		running := slices.DeleteFunc(slices.Clone(group), func(c corev1.Container) bool {
			return !slices.ContainsFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == c.Name && s.State.Running != nil })
		})
		if i := slices.IndexFunc(running, func(c corev1.Container) bool { return len(c.Command) == 0 }); i >= 0 {
			return running[i].Name
		} else if len(running) > 0 {
			break
		}
	}
	return ""
}

// nodeName returns the worker's name in Slurm or, if that is not reported, the name that the Pod's spec gives its slurmd.
func nodeName(pod *corev1.Pod, w status.Worker) string {
	if w.SlurmNode != "" {
		return w.SlurmNode
	}
	if name := slurm.Slurmd.Options(kube.CommandLine(kube.SlurmContainer(pod), slurm.Slurmd))["-N"]; slurm.IsNodeName(name) {
		return name
	}
	return kube.ShortHostname(pod)
}

func describeJobs(w status.Worker) string {
	text := "job " + strings.Join(w.JobIDs, ", ")
	if more := w.Jobs - len(w.JobIDs); more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	if w.Until.IsZero() {
		return text + ", with no time limit"
	}
	return text + ", until " + showTime(w.Until) + " at the latest"
}

func showTime(t time.Time) string { return t.Local().Format(time.RFC3339) }
