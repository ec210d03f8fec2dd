package explain

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
)

// jobList is the jobs on a worker.
type jobList struct {
	count int
	// ids has only the first few.
	ids []string
	// until is when the last must end; zero if one has no time limit, or with timeUnknown.
	until       time.Time
	timeUnknown bool
}

func (j jobList) String() string {
	text := "job " + strings.Join(j.ids, ", ")
	if more := j.count - len(j.ids); more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	switch {
	case !j.until.IsZero():
		return text + ", until " + showTime(j.until) + " at the latest"
	case j.timeUnknown:
		return text
	}
	return text + ", with no time limit"
}

func showTime(t time.Time) string { return t.Local().Format(time.RFC3339) }

// hasDrainHook is false for a Pod that has slurm.drain-timeout but was injected by a release without it.
func hasDrainHook(c corev1.Container) bool {
	return c.Lifecycle != nil && c.Lifecycle.PreStop != nil && c.Lifecycle.PreStop.Exec != nil && slices.Contains(c.Lifecycle.PreStop.Exec.Command, "drain-node")
}

// drainTimeout is read from the hook, because the annotation can be changed later without effect.
func drainTimeout(c corev1.Container) (timeout time.Duration) {
	for _, word := range c.Lifecycle.PreStop.Exec.Command {
		if text, ok := strings.CutPrefix(word, "--drain-timeout="); ok {
			timeout, _ = time.ParseDuration(text) // Zero is none.
			break
		}
	}
	return timeout
}

// terminating explains a worker that has been deleted.
func (e *Explainer) terminating(ctx context.Context, pod *corev1.Pod) Finding {
	graceEnd := pod.DeletionTimestamp.Time
	grace := "its grace period ends at " + showTime(graceEnd)
	f := Finding{Reason: Terminating, Message: "it is stopping, and waits for no job", Details: []string{grace}, Fix: "none"}
	switch {
	case time.Since(graceEnd) > time.Minute:
		f.Message, f.Details = "its grace period ended at "+showTime(graceEnd)+", and it is still there", nil
		f.Fix = "check the kubelet: kubectl describe node " + pod.Spec.NodeName
		if len(pod.Finalizers) > 0 {
			f.Fix = "check the controllers of its finalizers: " + strings.Join(pod.Finalizers, ", ")
		}
		return f
	case slurmStatus(pod).State.Running == nil:
		return f
	case !hasDrainHook(*slurmContainer(pod)):
		f.Message, f.Fix = "it is stopping, and does not wait for its jobs", "to have workers wait for their jobs, set "+annotations.DrainTimeout+" in their Pod template"
		return f
	}
	deleted := graceEnd.Add(-time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second)
	if timeout := drainTimeout(*slurmContainer(pod)); timeout > 0 && deleted.Add(timeout).Before(graceEnd) {
		f.Details = append(f.Details, fmt.Sprintf("its %s is over at %s; jobs that still run then are requeued or ended", annotations.DrainTimeout, showTime(deleted.Add(timeout))))
	}

	v := e.reported(ctx, pod)
	var askErr error
	// The report may lag behind a job that has just started, unless the worker was drained already.
	if v.jobs.count == 0 && v.state != api.StateDrained {
		v, askErr = e.ask(ctx, pod)
	}
	const cutShort = "wait; to cut it short, "
	if v.jobs.count > 0 {
		f.Message, f.JobIDs = "it waits for "+v.jobs.String(), v.jobs.ids
		f.Fix = cutShort + "end the jobs with scancel --nodelist=" + v.name + ", or move them with scontrol requeue " + strings.Join(v.jobs.ids, ",")
		return f
	}
	if askErr == nil {
		return f
	}
	switch wait, ok := lastWait(e.log(ctx, pod, corev1.PodLogOptions{Container: slurmContainer(pod).Name})); {
	case !ok || wait.For != api.Jobs:
		f.Message, f.Details = "it waits for its jobs, if it has any", append(f.Details, "they are not known: "+askErr.Error())
		f.Fix = cutShort + "end the jobs with scancel --nodelist=" + nodeName(pod)
	case wait.Cause == api.Unreachable:
		f.Message = "it keeps waiting, because Slurm cannot tell it whether it has jobs: " + wait.Message
		f.Fix = "bring slurmctld back; to give up on its jobs, " + e.command("delete pod %s --force --grace-period=0", pod.Name)
	default:
		f.Message, f.Fix = "it is "+wait.Sentence(), cutShort+"end the jobs with scancel --nodelist="+nodeName(pod)
	}
	return f
}
