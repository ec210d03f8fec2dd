package lifecycle

import (
	"cmp"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// Phase is where a worker is in its life.
type Phase string

// The phases. Only an elastic worker has the first two.
const (
	Asleep   Phase = "Asleep"
	Waking   Phase = "Waking"
	Starting Phase = "Starting"
	Serving  Phase = "Serving"
	Draining Phase = "Draining"
	Drained  Phase = "Drained"
	Stopping Phase = "Stopping"
	Failed   Phase = "Failed"
	// Gone is a record whose Pod has ended.
	Gone Phase = "Gone"
)

// patience is for how long a Pod may stay in a stage before its worker counts as failed, and why it then does.
var patience = map[Stage]struct {
	time.Duration
	Failure
}{
	// The Cluster Autoscaler waits as long for a new machine.
	Unscheduled: {15 * time.Minute, Failure{api.FailedScheduling, "it fits no Node"}},
	AtGate:      {time.Minute, Failure{api.FailedGate, "its gate does not open"}},
	Running:     {time.Minute, Failure{api.FailedRegistration, "its slurmd has not registered"}},
}

// hasServingSlurmd reports whether the record describes a slurmd that runs in the Pod now.
func (w *Worker) hasServingSlurmd() bool {
	restarting := w.Drain.Cause == PodStopped || w.Drain.Cause == PodReplaced
	return w.Claim >= Registered && !w.IsDormant() && !restarting
}

func (w *Worker) failure() Failure {
	pod, limit := w.Pod, patience[w.Pod.Stage]
	switch {
	case pod.Terminating || pod.Stage == Ended:
	case pod.Problem != "":
		return Failure{api.FailedPowerSaving, pod.Problem}
	case pod.Stage == Gated && w.Owner.Missed == pod.Revision && w.Owner.Missed != w.Owner.Served:
		return Failure{api.FailedWake, "it did not register within ResumeTimeout"}
	case pod.Failure != Failure{} && (pod.Stage != Running || !w.hasServingSlurmd()):
		return pod.Failure
	case w.Claim >= Registered && w.Owner.Replacing == OldRecord, w.IsDormant() && pod.Stage != Running && pod.Stage != AtGate:
		// The old record says nothing of this slurmd. And it is for ResumeTimeout to limit the wait for a machine.
	case w.Claim >= Registered && !w.IsDormant() && w.Record.Is(slurm.InvalidReg):
		// Slurm 22.05 gives no reason to a node that is drained already.
		return Failure{api.FailedValidation, cmp.Or(w.Record.Reason, "slurmctld's log says why")}
	case w.hasServingSlurmd() && w.isSilent():
		return Failure{api.FailedResponse, w.Record.Reason}
	case w.Claim < Registered && limit.Duration > 0 && !pod.Since.IsZero() && w.now.Sub(pod.Since) > limit.Duration:
		return limit.Failure
	}
	return Failure{}
}

func (w *Worker) phase() Phase {
	switch held := w.Drain.Holder != Nobody; {
	case w.Pod.Stage == Ended:
		return Gone
	case w.Pod.Stage != Gated && w.Failure != Failure{} && w.Failure.Reason != api.FailedPowerSaving:
		return Failed
	case w.IsDormant() && (w.Record.Is(slurm.PoweringUp) || w.IsBusy()):
		return Waking
	case w.IsDormant():
		return Asleep
	case w.Pod.Terminating && (w.Claim < Registered || held && !w.IsBusy()):
		return Stopping
	case w.Claim < Registered || w.Owner.Replacing != "" && !w.IsBusy():
		return Starting
	case held && w.IsBusy():
		return Draining
	case held:
		return Drained
	}
	return Serving
}

// State returns the phase in the words of the label slurmgate.io/state, which are close to those of sinfo.
func (w *Worker) State() api.WorkerState {
	switch w.Phase {
	case Asleep:
		if w.Hold != (Hold{}) {
			return api.StateDrained
		} else if w.Name == "" && w.Pod.Problem == "" {
			return api.StateStarting // Slurm does not know it yet.
		}
		return api.StateAsleep
	case Waking, Starting:
		return api.StateStarting
	case Serving:
		if w.IsBusy() {
			return api.StateBusy
		}
		return api.StateIdle
	case Failed:
		if w.Failure.Reason == api.FailedValidation {
			return api.StateInvalid
		} else if w.Failure.Reason != api.FailedResponse {
			return api.StateFailed
		}
	case Draining, Drained, Stopping, Gone:
	}
	switch {
	case w.Phase == Gone || w.Claim < Registered || w.Record.Is(slurm.Down):
		return api.StateDown
	case w.IsBusy():
		return api.StateDraining
	}
	return api.StateDrained
}
