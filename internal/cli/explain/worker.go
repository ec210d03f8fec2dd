package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/cli/status"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// registrationTime is for how long a slurmd that has not registered is only starting.
const registrationTime = 15 * time.Second

const nameTakenFix = "give this worker another name in Slurm, with slurmd -N or by renaming its workload, or stop the other Pod"

// view is what Slurm says of a worker. Its state is empty if that is not known.
type view struct {
	name   string
	state  api.WorkerState
	record slurm.Node
	jobs   jobList
	// exact is set if the record is Slurm's own. Otherwise it is pieced together from the worker controller's report.
	exact     bool
	slurmUser string
	// whyNotOurs says why there is no record from the Pod's slurmd.
	whyNotOurs string
}

func isWorker(pod *corev1.Pod) bool { return status.HasRole(pod, slurm.Worker) }

// reported returns the worker controller's view, if that is current.
func (e *Explainer) reported(ctx context.Context, pod *corev1.Pod) view {
	w := status.WorkerOf(pod, e.neighbours(ctx).controllers)
	if !slices.Contains(api.WorkerStates, w.State) {
		return view{}
	}
	v := view{name: cmp.Or(w.SlurmNode, nodeName(pod)), state: w.State, jobs: jobList{count: w.Jobs, ids: w.JobIDs, until: w.Until}}
	v.record = slurm.Node{State: slurm.Drain, Reason: w.Reason, Comment: lifecycle.Owner{HeldOn: w.HeldOn}.Into("")}
	switch {
	case w.State == api.StateInvalid:
		v.record.State |= slurm.InvalidReg
	case w.State == api.StateDown && lifecycle.DrainOf(v.record, "").Cause == "":
		v.record.State = slurm.Down
	}
	return v
}

// worker explains a worker whose Slurm container runs.
func (e *Explainer) worker(ctx context.Context, pod *corev1.Pod) Finding {
	v := e.reported(ctx, pod)
	if v.state.TakesJobs() {
		return takesJobs(pod, v)
	}
	if managesNode(*slurmContainer(pod)) {
		// While the old record is in the way, there is no slurmd to ask.
		log := strings.TrimSpace(e.agentLog(ctx, pod))
		if f, known := e.atGate(ctx, pod, log[strings.LastIndex(log, "\n")+1:]); known {
			return f
		}
	}
	// Only Slurm itself tells who set a reason.
	asked, askErr := e.ask(ctx, pod)
	if askErr == nil {
		v = asked
	}
	switch {
	case v.state.TakesJobs():
		return takesJobs(pod, v)
	case v.state != "" && v.state != api.StateStarting:
		return e.unavailable(pod, v)
	case isOthers(pod, v.record):
		return Finding{Reason: NameTaken, Message: v.whyNotOurs, Fix: nameTakenFix}
	}

	wait, waits := e.registrationWait(ctx, pod)
	_, unanswered := errors.AsType[commandError](askErr)
	var f Finding
	switch {
	case waits && wait.Cause == api.NameTaken:
		return Finding{Reason: NameTaken, Message: wait.Message, Fix: nameTakenFix}
	case waits && wait.Cause == api.Invalid && askErr != nil:
		return Finding{Reason: WorkerInvalid, Message: wait.Message, HeldBy: HeldBySlurm, Fix: invalidFix}
	case askErr != nil && status.WorkerOf(pod, e.neighbours(ctx).controllers).Unknown == status.SlurmUnreachable:
		return Finding{Reason: SlurmUnreachable, Message: "slurmctld does not answer the worker controller", Fix: "slurmgate doctor -n " + e.Namespace}
	case unanswered && v.state == "" && (errors.Is(askErr, errNoAnswer) || !e.hasReadyController(ctx)):
		f = Finding{
			Reason: SlurmUnreachable, Message: "slurmctld does not answer in this Pod", Details: []string{askErr.Error()},
			Fix: "check that slurmctld runs and can be reached, that both have the same munge key or slurm.key, and that the Pod's Node is ready",
		}
	case waits, unanswered, v.state == api.StateStarting:
		f = e.notRegistered(pod, cmp.Or(v.whyNotOurs, wait.Message), askErr)
	default:
		f = running(pod)
		f.Details = []string{"whether it takes jobs is not known: " + e.whyNotReported(ctx, pod), notAsked(askErr)}
		return f
	}
	if line := lastSlurmLine(e.log(ctx, pod, corev1.PodLogOptions{Container: slurmContainer(pod).Name}), "error"); line != "" {
		f.Details = append(f.Details, "slurmd's last error: "+line)
	}
	return f
}

func takesJobs(pod *corev1.Pod, v view) Finding {
	f := running(pod)
	f.Message += fmt.Sprintf("; in Slurm, %s is %s", v.name, v.state)
	return f
}

func notAsked(err error) string { return "Slurm was not asked: " + err.Error() }

func (e *Explainer) whyNotReported(ctx context.Context, pod *corev1.Pod) string {
	if w := status.WorkerOf(pod, e.neighbours(ctx).controllers); w.Unknown == status.NoController {
		return "it was " + string(w.LastState) + ", but no worker controller is active now"
	}
	return "no worker controller (" + annotations.ManageWorkers + ") has reported on it"
}

// hasReadyController reports whether slurmctld seems to run, so that a failing scontrol is the worker's own problem.
func (e *Explainer) hasReadyController(ctx context.Context) bool {
	return slices.ContainsFunc(e.neighbours(ctx).all, func(pod *corev1.Pod) bool { return status.HasRole(pod, slurm.Controller) && kube.IsReady(pod) })
}

func (e *Explainer) notRegistered(pod *corev1.Pod, why string, askErr error) Finding {
	container := slurmStatus(pod)
	logs := e.command("logs %s -c %s", pod.Name, container.Name)
	f := Finding{
		Reason: NotRegistered, Message: "its slurmd is not registered with slurmctld, so it takes no jobs",
		Fix: "check that it has the same munge key or slurm.key as slurmctld, that it can reach slurmctld, and that slurmd has -Z or a NodeName in slurm.conf; " + logs,
	}
	if state := container.State.Running; state != nil && time.Since(state.StartedAt.Time) < registrationTime {
		f = Finding{Reason: Starting, Message: "its slurmd has just started, and is not registered yet", Fix: "if that lasts, " + logs}
	}
	_, unanswered := errors.AsType[commandError](askErr)
	switch {
	case why != "":
		f.Details = []string{why}
	case unanswered:
		f.Details = []string{askErr.Error()}
	case askErr != nil:
		f.Details = []string{notAsked(askErr)}
	}
	return f
}

// registrationWait returns why the node agent still waits for slurmd to register, if it does.
func (e *Explainer) registrationWait(ctx context.Context, pod *corev1.Pod) (api.Wait, bool) {
	if wait, waits := e.probeWait(ctx, pod); waits {
		return wait, true
	}
	wait, ok := lastWait(e.agentLog(ctx, pod))
	return wait, ok && wait.For == api.Registration
}

// agentLog returns what slurm.manage-node has logged since it last saw slurmd registered.
func (e *Explainer) agentLog(ctx context.Context, pod *corev1.Pod) string {
	container := "slurm-keep-node"
	if main := slurmContainer(pod); managesNode(*main) {
		container = main.Name
	} else if !slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == container }) {
		return ""
	}
	log := e.log(ctx, pod, corev1.PodLogOptions{Container: container})
	return log[max(0, strings.LastIndex(log, " is registered")):]
}

// managesNode reports whether the node agent runs in the Slurm container itself.
func managesNode(c corev1.Container) bool {
	return len(c.Command) > 1 && c.Command[1] == api.AgentCommand
}

// probeWait reads the Event of the failing probe that slurm.drain-timeout adds.
func (e *Explainer) probeWait(ctx context.Context, pod *corev1.Pod) (api.Wait, bool) {
	container := slurmStatus(pod)
	if container.Ready || container.State.Running == nil {
		return api.Wait{}, false
	}
	event := e.lastWarning(ctx, func(o corev1.ObjectReference) bool {
		return o.UID == pod.UID && o.FieldPath == "spec.containers{"+container.Name+"}"
	}, "Unhealthy")
	// The kubelet puts words of its own, with colons, before the probe's.
	wait, ok := lastWait(strings.TrimSpace(event.Message[max(0, strings.Index(event.Message, "waiting for ")):]))
	return wait, ok && wait.For == api.Registration && !event.LastTimestamp.Before(&container.State.Running.StartedAt)
}

// InvalidByProbe returns Slurm's reason if a worker's probe fails because Slurm calls the worker invalid.
func (e *Explainer) InvalidByProbe(ctx context.Context, pod *corev1.Pod) (reason string, invalid bool) {
	wait, waits := e.probeWait(ctx, pod)
	return wait.Message, waits && wait.Cause == api.Invalid
}
