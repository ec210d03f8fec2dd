package lifecycle

import (
	"cmp"
	"fmt"

	"github.com/slurmgate/slurmgate/internal/api"
)

// Verdict is the value of a Pod's condition.
type Verdict struct {
	True            bool
	Reason, Message string
}

// longestMessage keeps a reason of any length out of every watch on the Pods.
const longestMessage = 500

func verdict[R ~string](reason R, message string) Verdict {
	if reason == "" {
		return Verdict{}
	}
	return Verdict{true, string(reason), fmt.Sprintf("%.*s", longestMessage, message)}
}

// Conditions returns the worker as its Pod shows it.
func (w *Worker) Conditions() map[api.Condition]Verdict {
	var held Verdict
	switch {
	case w.Hold != Hold{} && w.Hold != w.shownHold() && !w.Hold.isOurs():
		held = verdict(api.HeldByAdmin, w.Hold.Reason)
	case w.Hold != Hold{}, w.Drain.Cause == NoMachine, w.Claim >= Registered && !w.IsDormant():
		held = verdict(w.Drain.Code(), w.Record.Reason)
	}
	message := held.Message
	if w.Phase == Failed {
		message = w.Failure.Message
	} else if w.Phase == Starting && w.Claim < Registered {
		message = cmp.Or(message, "Slurm has no record from this Pod's slurmd")
	}
	takesJobs := verdict(w.State().Reason(), message)
	takesJobs.True = w.Phase == Serving
	return map[api.Condition]Verdict{
		api.TakesJobs: takesJobs, api.Held: held, api.Failing: verdict(w.Failure.Reason, w.Failure.Message), api.Outdated: verdict(w.Update, w.Halt),
		api.Unhealthy: verdict(w.Fault.Reason, string(w.Fault.Signal)), api.Maintenance: w.noticeVerdict(), api.SlurmDrain: w.drainVerdict(),
	}
}

// MayBeEvicted reports whether an autoscaler may remove the Pod. A worker that is about to take jobs may not.
func (w *Worker) MayBeEvicted() bool {
	return !w.IsBusy() && w.Phase != Starting && w.Phase != Waking && (w.Phase != Asleep || !w.Pod.Drains) &&
		(w.Phase != Failed || w.Claim >= Registered || w.Pod.Stage != Running)
}
