package lifecycle

import (
	"slices"
	"time"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

// This file has the tests of the rows in transitions.go, in the order of the table.

func (w *Worker) staysInCloud() bool {
	return w.Record.Is(slurm.Cloud) && (w.Owner.Shape == "" || w.Expected) && !holdsDeadJobs(w)
}

func isOpen(w *Worker) bool { return w.Drain.Holder == Nobody }

func isDrained(w *Worker) bool { return w.Drain.Holder != Nobody }

// holdsDeadJobs is for a worker whose container has ended. Slurm would show its jobs as running until SlurmdTimeout.
func holdsDeadJobs(w *Worker) bool {
	running := slices.ContainsFunc(w.Jobs, func(job slurm.Job) bool { return job.State != slurm.JobCompleting })
	return !w.Record.Is(slurm.Down|slurm.Unpowered) && (running || w.Record.Is(slurm.Allocated|slurm.Mixed))
}

// hidesStop reports whether a Pod of another name could not tell that the record is free.
func hidesStop(w *Worker) bool { return w.Hold != Hold{} && !w.Owner.Stopped }

// isHalfReplaced reports whether jobs and reservations may still wait for an exchange of records that is over, or was given up.
func isHalfReplaced(w *Worker) bool {
	return w.Owner.Replacing != "" && (!w.isMisshapen() || w.Pod.Terminating)
}

func (w *Worker) isAbandoned() bool {
	return !w.Expected && w.Drain.Holder != Admin && w.Owner.Hold == Hold{} && w.Record.Is(slurm.Dynamic) && !w.Record.Is(slurm.Reserved) && !w.IsBusy()
}

func isNotOursToMark(w *Worker) bool {
	return w.Claim < Registered || !w.Pod.Slurmd.Managed || w.Record.Is(slurm.Unpowered)
}

// mustGoDown also takes an idle dynamic node down, so that slurmctld does not wait for it in a reconfigure.
func mustGoDown(w *Worker) bool {
	return holdsDeadJobs(w) || w.isReplaceable() && !w.Record.Is(slurm.Down)
}

// isOwnerless is true after a crash between declaring a node and writing its Comment, or if an admin has replaced that.
func isOwnerless(w *Worker) bool { return w.Record.Is(slurm.Dynamic) && w.Owner.UID == "" }

// awaitsPowerUp is for a node that has a job. Power saving looks at those once a second.
func awaitsPowerUp(w *Worker) bool {
	return w.Pod.Elastic && w.Record.Is(slurm.PoweredDown) && w.Record.Is(slurm.Allocated|slurm.Mixed) && !w.Record.Is(slurm.Unavailable|slurm.PowerDown)
}

func mayWakeEarly(w *Worker) bool {
	return w.Pod.WakesEarly && awaitsPowerUp(w) && w.hasBootingJobs() && !w.hasStartedJobs()
}

// isUpWithoutPod leaves a held node to SuspendTime, because Slurm 26.05 lifts the drain of a node that it is asked to power down.
func isUpWithoutPod(w *Worker) bool {
	return w.Name != "" && !w.Record.Is(slurm.Unpowered|slurm.PowerDown) && w.Hold == Hold{}
}

func awaitsPowerSaving(w *Worker) bool {
	return w.IsBusy() || w.Record.Is(slurm.PowerDown|slurm.PowerUp)
}

func isUndeclared(w *Worker) bool { return w.Name == "" && !w.NameTaken }

// mustStayAsItIs includes an invalid node. Slurm forgets an invalid slurmd by itself as it powers the node down.
func mustStayAsItIs(w *Worker) bool {
	return w.Name == "" || w.Hold != Hold{} || w.Record.Is(slurm.InvalidReg)
}

func lacksShortage(w *Worker, actor Actor) bool {
	return w.Cause(actor) == NoMachine && w.lacksDrain(actor)
}

func awaitsNextTry(w *Worker) bool { return w.shortage != "" && w.Drain.Cause == NoMachine }

func isDrainedAndPoweringDown(w *Worker) bool { return isDrained(w) && w.Record.Is(slurm.PoweringDown) }

func isDeclaredWrongly(w *Worker) bool {
	return w.Record.Is(slurm.Dynamic) && !w.Record.Is(slurm.Reserved) && w.Owner.Shape != w.Pod.Shape
}

func isOverdue(w *Worker) bool { return w.Pod.Overdue && w.Claim >= Registered && holdsDeadJobs(w) }

// isRebooted leaves an invalid node to ResumeTimeout. Slurm refuses to resume it, so every next Pod would be deleted too.
func isRebooted(w *Worker) bool {
	return w.Record.Is(slurm.RebootIssued) && !w.Record.Is(slurm.InvalidReg)
}

func mustReboot(w *Worker) bool { return isRebooted(w) && w.Pod.MayReboot }

func hasUnnotedMiss(w *Worker) bool { return w.MissedWakeUp() && w.Owner.Missed != w.Pod.Revision }

// isPoweredDown is also true if Slurm powers the node up again after this Pod has served.
// Slurm ignores a slurmd that started before it asked for one, so a Pod serves only one power-up.
func isPoweredDown(w *Worker) bool {
	if w.Record.Is(slurm.PoweringUp) {
		return w.Claim == Own
	}
	return !w.IsBusy()
}

// hasNothingToDrain is for a terminating Pod whose slurmd Slurm does not listen to.
func hasNothingToDrain(w *Worker) bool {
	s := w.Pod.Slurmd
	switch {
	case s.HasSteps:
		return false
	case w.Record.Is(slurm.Unpowered) && w.Claim != Foreign:
		// A job that waits for this slurmd runs here, since no other Pod may come.
		return !s.Running || w.Claim == Own || !w.Record.Is(slurm.PoweringUp) || !w.IsBusy()
	case w.Claim == NoRecord, w.Claim == Free:
		// A slurmd that is about to register may get a job at once.
		return !s.Running || s.Late
	}
	return w.Claim == Foreign
}

func lacksCopyOfHold(w *Worker) bool {
	awaitsSlurmd := w.inherits() || w.Pod.Slurmd.New && w.Owner.UID != "" && !w.hasRegistered()
	return awaitsSlurmd && w.Owner.Hold != w.Hold
}

func inheritsOpenNode(w *Worker) bool {
	// The agent lifts any cause of an earlier Pod, so one of them is as good as another.
	return w.inherits() && w.lacksDrain(Agent) && !w.Drain.Cause.isOfPod()
}

func inheritsDeadJobs(w *Worker) bool { return w.inherits() && mustGoDown(w) }

func awaitsAgent(w *Worker) bool { return w.Claim == Registered && w.isLeftToAgent() }

func startsOrEndsExchange(w *Worker) bool {
	return w.Carrying || w.isMisshapen() && w.NewOwner() != w.Owner
}

// lacksHold is false for an invalid node, whose reason Slurm replaces at each registration.
func lacksHold(w *Worker) bool { return w.Hold != w.shownHold() && !w.Record.Is(slurm.InvalidReg) }

func drainsNow(w *Worker, actor Actor) bool {
	// Slurm keeps jobs off an invalid node by itself, and its reason tells more. And it requeues the jobs of a node that is drained as it powers up.
	return w.lacksDrain(actor) && !w.Record.Is(slurm.InvalidReg|slurm.PoweringUp) && (actor == Agent || w.Owner.Replacing == "")
}

// resumes leaves out the nodes that Slurm refuses to resume, and those whose jobs would fail.
func resumes(w *Worker, actor Actor) bool {
	return w.mayLift(actor) && w.Cause(actor) == "" && w.Owner.Replacing == "" && !w.Record.Is(slurm.InvalidReg|slurm.Unpowered) && !w.isSilent()
}

// takesOver is the agent's part, and the controller's only for a Pod that has none.
func takesOver(w *Worker, actor Actor) bool {
	return resumes(w, actor) && (actor == Agent || w.Claim == Registered)
}

// claims waits while the earlier Pod's drain cannot be lifted. After the claim, the controller would take that drain for the agent's.
func claims(w *Worker, actor Actor) bool {
	if actor == Controller && (w.Owner.Replacing != "" || w.Owner.Hold != Hold{} || w.Claim == Registered && w.Drain.Cause.isOfPod()) {
		return false
	}
	return w.NewOwner() != w.Owner
}

func waitsForJobs(w *Worker) bool {
	// After the timeout, the jobs are only completing.
	return (w.Pod.Terminating && !w.Pod.Overdue || w.isMisshapen()) && w.IsBusy()
}

// startTime is for how long an outdated Pod that has no record is left to start.
const startTime = 30 * time.Second

func mayBeReplaced(w *Worker) bool {
	switch {
	case !isToBeUpdated(w):
		return false
	case w.Claim >= Registered:
		return isDrained(w) && !w.IsBusy()
	}
	// A running Pod without a record may be a worker that is not recognised.
	return (w.Pod.Stage != Running || w.Pod.Drains) && w.now.Sub(w.Pod.Created) > startTime
}

// defaultSuspendTime is for an elastic worker to which slurm.conf gives none.
const defaultSuspendTime = 5 * time.Minute

// hasIdledLong leaves a worker that somebody has drained or reserved, and may be looking at.
func hasIdledLong(w *Worker) bool {
	return w.Pod.LacksSuspendTime && w.Phase == Serving && !w.IsBusy() && !w.Record.Is(slurm.Reserved) &&
		!w.Record.LastBusy.IsZero() && w.now.Sub(w.Record.LastBusy) > defaultSuspendTime
}

func isForgotten(w *Worker) bool {
	s := w.Pod.Slurmd
	return w.Claim == NoRecord && s.Running && s.PortTaken && s.Dynamic && s.Late && !w.Pod.Elastic && !w.Pod.Terminating
}
