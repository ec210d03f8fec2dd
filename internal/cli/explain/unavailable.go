package explain

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/cli/status"
	"github.com/slurmgate/slurmgate/internal/kube"
)

// Holder is who keeps jobs off a worker.
type Holder string

// The holders. Their values are stable.
const (
	HeldByAdmin     Holder = "admin"
	HeldBySlurm     Holder = "slurm"
	HeldBySlurmgate Holder = "slurmgate"
)

const invalidFix = "make slurm.conf, gres.conf and slurmd's --conf agree with the CPUs, memory and GPUs that the Pod has, and recreate the Pod; Slurm does not resume an invalid node"

var unavailableReasons = map[api.WorkerState]Reason{
	api.StateInvalid: WorkerInvalid, api.StateDraining: WorkerDraining, api.StateDrained: WorkerDrained, api.StateDown: WorkerDown,
}

// unavailable explains a registered worker that takes no jobs.
func (e *Explainer) unavailable(pod *corev1.Pod, w status.Worker) Finding {
	name := nodeName(pod, w)
	f := Finding{Reason: unavailableReasons[w.State], Message: fmt.Sprintf("Slurm sends no jobs to %s, which is %s", name, w.State)}
	if w.Reason != "" {
		f.Message += ": " + w.Reason
	}
	const needsController = "; the worker controller must be running, which slurmgate doctor checks"
	resume := "scontrol update NodeName=" + name + " State=RESUME"
	who := "slurmgate drained it, and resumes it when that cause is over"
	switch {
	case w.State == api.StateInvalid:
		f.HeldBy, who, f.Fix = HeldBySlurm, "Slurm did that: slurmd registered with less than its node is said to have", invalidFix
	case w.Held == "":
		who, f.Fix = "who did that is not reported; scontrol show node "+name+" has the user", "slurmgate lifts only its own drains; for any other, once its reason no longer holds, "+resume
	case w.Held == api.HeldByAdmin:
		f.HeldBy, who, f.Fix = HeldByAdmin, "an admin set that, and slurmgate never lifts it", "when that reason no longer holds, "+resume
	case w.Held == api.HeldForMachine:
		f.HeldBy, who = HeldBySlurm, "Slurm did that, because a job's prolog, epilog or cleanup failed here"
		f.Fix = "find the cause in " + e.command("logs %s -c %s", pod.Name, kube.SlurmContainer(pod).Name) + ", and then " + resume
	case w.Held == api.HeldForSlurmd:
		f.HeldBy, who = HeldBySlurm, "Slurm did that, because slurmd did not respond, restarted or reported too little"
		f.Fix = "check that slurmctld can reach the Pod's slurmd port, and that both have the same munge key or slurm.key; then " + resume
	case w.Held == api.HeldForCordon:
		f.HeldBy, f.Fix = HeldBySlurmgate, "kubectl uncordon "+pod.Spec.NodeName+", unless an autoscaler is removing that Node"+needsController
	case w.Held == api.HeldForHealth, w.Held == api.HeldForEnding:
		f.HeldBy, f.Fix = HeldBySlurmgate, healthFix(w)
	case w.Held == api.HeldForReboot:
		f.HeldBy, who = HeldBySlurm, "scontrol reboot did that"
		f.Fix = "none: the Pod is replaced once it has no job; scontrol cancel_reboot " + name + " takes that back" + needsController
	case w.Held == api.HeldForRollout:
		f.HeldBy, f.Fix = HeldBySlurmgate, "none: the Pod is replaced once it has no job"+needsController
	case w.Held == api.HeldForNewShape:
		f.HeldBy, f.Fix = HeldBySlurmgate, "none: the node gets a record with this Pod's resources and features, once no job or reservation holds it"
	default:
		f.HeldBy, f.Fix = HeldBySlurmgate, "none: that was about an earlier slurmd, and is lifted once the next one has registered; if it lasts, "+resume
	}
	if w.Held != "" {
		who = fmt.Sprintf("it is held (%s): %s", w.Held, who)
	}
	f.Details = []string{who}
	if w.HeldOn != "" {
		f.Details = append(f.Details, fmt.Sprintf("it was set while an earlier Pod ran on the Node %s; if it is about that machine, cordon that Node and resume %s", w.HeldOn, name))
	}
	if w.Jobs > 0 {
		f.Details, f.JobIDs = append(f.Details, "it still runs "+describeJobs(w)), w.JobIDs
	} else if w.State == api.StateDraining {
		f.Details = append(f.Details, "squeue --nodelist="+name+", in a login Pod, lists its jobs")
	}
	return f
}
