package explain

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/slurm"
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
func (e *Explainer) unavailable(pod *corev1.Pod, v view) Finding {
	f := Finding{Reason: unavailableReasons[v.state], Message: fmt.Sprintf("Slurm sends no jobs to %s, which is %s", v.name, v.state)}
	if v.record.Is(slurm.Unavailable) && v.record.Reason != "" {
		f.Message += ": " + v.record.Reason
	}
	resume := "scontrol update NodeName=" + v.name + " State=RESUME"
	var who string
	switch holder := lifecycle.DrainOf(v.record, v.slurmUser).Holder; {
	case v.state == api.StateInvalid:
		f.HeldBy, who, f.Fix = HeldBySlurm, "Slurm did that: slurmd registered with less than its node is said to have", invalidFix
	case holder == lifecycle.Slurmgate:
		f.HeldBy, who, f.Fix = HeldBySlurmgate, "slurmgate drained it, and resumes it when that cause is over", e.causeFix(pod, lifecycle.DrainOf(v.record, "").Cause, resume)
	case holder == lifecycle.Admin:
		f.HeldBy, who, f.Fix = HeldByAdmin, "an admin set that, and slurmgate never lifts it", "when that reason no longer holds, "+resume
		if v.exact {
			who = fmt.Sprintf("an admin (%s) set that, and slurmgate never lifts it", cmp.Or(v.record.ReasonBy, "unknown"))
		}
	case holder == lifecycle.SlurmForMachine:
		f.HeldBy, who = HeldBySlurm, "Slurm did that, because a job's prolog, epilog or cleanup failed here"
		f.Fix = "find the cause in " + e.command("logs %s -c %s", pod.Name, slurmContainer(pod).Name) + ", and then " + resume
	default:
		f.HeldBy, who = HeldBySlurm, "Slurm did that, because slurmd did not respond, restarted or reported too little"
		f.Fix = "check that slurmctld can reach the Pod's slurmd port, and that both have the same munge key or slurm.key; then " + resume
	}
	f.Details = []string{who}
	if heldOn := lifecycle.OwnerIn(v.record.Comment).HeldOn; heldOn != "" {
		f.Details = append(f.Details, fmt.Sprintf("it was set while an earlier Pod ran on the Node %s; if it is about that machine, cordon that Node and resume %s", heldOn, v.name))
	}
	if v.jobs.count > 0 {
		f.Details, f.JobIDs = append(f.Details, "it still runs "+v.jobs.String()), v.jobs.ids
	}
	return f
}

func (e *Explainer) causeFix(pod *corev1.Pod, cause lifecycle.Cause, resume string) string {
	const needsController = "; the worker controller must be running, which slurmgate doctor checks"
	switch cause {
	case lifecycle.NodeCordoned:
		return "kubectl uncordon " + pod.Spec.NodeName + ", unless an autoscaler is removing that Node" + needsController
	case lifecycle.PodOutdated:
		return "none: the Pod is replaced once it has no job" + needsController
	}
	return "none: that was about an earlier Pod, and is lifted once this one has registered; if it lasts, " + resume
}
