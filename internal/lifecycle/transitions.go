package lifecycle

import (
	"slices"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// transition is a row of the table.
type transition struct {
	actors Actor
	// phases says which part of a worker's life the row is for.
	phases func(*Worker) bool
	why    string
	when   func(*Worker, Actor) bool
	// A row with no actions and no wait says that there is nothing to do.
	actions []Action
	wait    Wait
}

const both = Agent | Controller

// The parts of a worker's life.
func gone(w *Worker) bool     { return w.Phase == Gone }
func stopped(w *Worker) bool  { return w.Pod.Slurmd.Stopped }
func ending(w *Worker) bool   { return w.Pod.Terminating }
func sleeping(w *Worker) bool { return w.Pod.Stage == Gated }
func waking(w *Worker) bool   { return w.IsDormant() }
func fresh(w *Worker) bool    { return w.Pod.Slurmd.Fresh }
func living(*Worker) bool     { return true }

// registered is a worker whose record is from its own slurmd. A terminating worker drains also while its slurmd starts again.
func registered(w *Worker) bool {
	return w.Claim == Registered || w.Claim == Own && (!w.Pod.Slurmd.New || w.hasRegistered() || w.Pod.Terminating)
}

func do(actions ...Action) []Action { return actions }

func is(test func(*Worker) bool) func(*Worker, Actor) bool {
	return func(w *Worker, _ Actor) bool { return test(w) }
}

func otherwise(*Worker, Actor) bool { return true }

// transitions is the table. The order of its rows matters.
var transitions = []transition{
	// The record of a Pod that has ended.
	{Controller, gone, "this is the Pod, whose record is a worker of its own", is(func(w *Worker) bool { return w.Name == "" }), nil, ""},
	{Controller, gone, "the reboot has ended the Pod", is(isRebooted), do(EndReboot), ""},
	{Controller, gone, "the worker will not return to its machine", is(hasStaleReservation), do(Unreserve), ""},
	{Controller, gone, "the next Pod will take the cloud node, or somebody else declared it", is((*Worker).staysInCloud), nil, ""},
	{Controller, gone, "jobs wait for a Pod that will not come", is((*Worker).hasBootingJobs), do(Requeue, SetDrain), ""},
	{Controller, gone, "the Pod is gone", is(isOpen), do(SetDrain), ""},
	{Controller, gone, "the jobs have ended with their Pod", is(holdsDeadJobs), do(SetDown), ""},
	{Controller, gone, "the reason does not show that the Pod is gone", is(hidesStop), do(NoteStop), ""},
	{Controller, gone, "the shape of a worker that is gone no longer changes", is(isHalfReplaced), do(Attach), ""},
	{Controller, gone, "the worker will not come back", is((*Worker).isAbandoned), do(Remove), ""},
	{Controller, gone, "", otherwise, nil, ""},

	// The agent's last words.
	{Agent, stopped, "the record is not this Pod's to mark", is(isNotOursToMark), nil, ""},
	{Agent, stopped, "slurmd has stopped", (*Worker).lacksDrain, do(SetDrain), ""},
	{Agent, stopped, "no job can run here any more", is(mustGoDown), do(SetDown), ""},
	{Agent, stopped, "the reason does not show that slurmd has stopped", is(hidesStop), do(NoteStop), ""},
	{Agent, stopped, "", otherwise, nil, ""},

	// An elastic worker behind its scheduling gate.
	{Controller, sleeping, "the Pod is deleted", is(ending), nil, ""},
	{Controller, sleeping, "the record names no Pod, and would outlive its worker", is(isOwnerless), do(Adopt), ""},
	{Controller, sleeping, "Slurm powers the node up", has(slurm.PoweringUp), do(Wake), ""},
	{Controller, sleeping, "Slurm is about to power the node up", is(mayWakeEarly), do(Wake), ""},
	{Controller, sleeping, "the reboot has ended the last Pod", is(isRebooted), do(EndReboot), ""},
	{Controller, sleeping, "the worker has left its machine", is(hasStaleReservation), do(Unreserve), ""},
	{Controller, sleeping, "the record is new", is(isHalfReplaced), do(Attach), ""},
	{Controller, sleeping, "the node is up, and its Pod has gone", is(isUpWithoutPod), do(PowerDown), ""},
	{Controller, sleeping, "the jobs have ended with the last Pod", is(holdsDeadJobs), do(SetDown), ""},
	{Controller, sleeping, "power saving is about to act", is(awaitsPowerSaving), nil, ""},
	{Controller, sleeping, "the Pod is outdated", is(isToBeUpdated), do(Replace), ""},
	{Controller, sleeping, "the worker has no record", is(isUndeclared), do(Declare), ""},
	{Controller, sleeping, "a new record or a resume would lift the hold", is(mustStayAsItIs), nil, ""},
	{Controller, sleeping, "the worker would get no machine", lacksShortage, do(SetDrain), ""},
	{Controller, sleeping, "the pool is tried again later", is(awaitsNextTry), nil, ""},
	{Controller, sleeping, "the last Pod's drain is over, and there is no need to wait for SuspendTimeout", is(isDrainedAndPoweringDown), do(SetIdle, Resume), ""},
	{Controller, sleeping, "the last Pod's drain is over", is(isDrained), do(SetIdle), ""},
	{Controller, sleeping, "there is no need to wait for SuspendTimeout", has(slurm.PoweringDown), do(Resume), ""},
	{Controller, sleeping, "the template has another shape", is(isDeclaredWrongly), do(Detach, Declare), ""},
	{Controller, sleeping, "a rollout waits for a worker of the new template", is(func(w *Worker) bool { return w.Trial }), do(PowerUp), ""},
	{Controller, sleeping, "an admin has resumed the node", has(slurm.NotResponding), do(KeepAvailable), ""},
	{Controller, sleeping, "", otherwise, nil, ""},

	// A Pod that is deleted. Its agent drains it.
	{Controller, ending, "the grace period is over, or was cut short", is(isOverdue), do(SetDown), ""},
	{Controller, ending, "the reboot ends the Pod", is(isRebooted), do(EndReboot), ""},
	{Controller, ending, "the machine is about to go", is(hasUnwarnedJobs), do(Warn), ""},
	{Controller, ending, "", otherwise, nil, ""},

	// An elastic worker that has a Pod, and whose node is not up.
	{Controller, waking, "slurmctld has crashed, and knows the job but not the power-up", is((*Worker).hasStartedJobs), nil, ""},
	{Controller, waking, "no machine comes", is(func(w *Worker) bool { return w.Refusal != "" }), do(GiveUp), ""},
	{Controller, waking, "the worker has missed ResumeTimeout", is(hasUnnotedMiss), do(NoteMiss, Sleep), ""},
	{Controller, waking, "Slurm has powered the node down", is(isPoweredDown), do(Sleep), ""},
	{Controller, waking, "", otherwise, nil, ""},

	// The record that the container finds at its start.
	{Agent, ending, "no job can come, and none runs here", is(hasNothingToDrain), nil, ""},
	{Agent, living, "another Pod has the name", is(func(w *Worker) bool { return w.Claim == Foreign }), nil, ForName},
	{Agent, living, "an invalid slurmd would overwrite the hold", is(lacksCopyOfHold), do(CopyHold), ""},
	{Agent, fresh, "the record is from an earlier container", is(inheritsOpenNode), do(SetDrain), ""},
	{Agent, fresh, "the jobs have ended with the earlier container", is(inheritsDeadJobs), do(SetDown), ""},
	{Agent, fresh, "Slurm would ignore a slurmd that is older than the power-up", is(awaitsPowerUp), nil, ForPowerUp},
	{Agent, fresh, "", otherwise, nil, ""},

	// A slurmd that has registered.
	{Controller, registered, "Slurm reboots the node", is(mustReboot), do(Replace, EndReboot), ""},
	{Controller, registered, "the agent has yet to claim the record", is(awaitsAgent), nil, ""},
	{Agent, registered, "the record has another shape, or is the new one", is(startsOrEndsExchange), do(WriteOwner), ""},
	{Agent, registered, "the record does not show its hold", is(lacksHold), do(RestoreHold), ""},
	{Agent, registered, "the record is new", is(isHalfReplaced), do(Attach), ""},
	{both, registered, "the worker has a cause to drain", drainsNow, do(SetDrain), ""},
	{Controller, registered, "the machine is about to go", is(hasUnwarnedJobs), do(Warn), ""},
	{Controller, registered, "the machine has maintenance ahead", is(lacksReservation), do(Reserve), ""},
	{Controller, registered, "the notice of maintenance is gone", is(hasStaleReservation), do(Unreserve), ""},
	{both, registered, "the drain was about an earlier slurmd", takesOver, do(TakeOver), ""},
	{Controller, registered, "the cause of the drain is over", resumes, do(Resume), ""},
	{both, registered, "the record does not name the Pod", claims, do(WriteOwner), ""},
	{Agent, registered, "slurm.drain-timeout is over", is(isOverdue), do(SetDown), ""},
	{Agent, registered, "the worker drains", is(waitsForJobs), nil, ForJobs},
	{Agent, registered, "the worker is drained", is(ending), nil, ""},
	{Agent, registered, "the record has another shape", is((*Worker).isMisshapen), do(Detach, Register), ""},
	{Agent, registered, "slurmd has less than the record declares", has(slurm.InvalidReg), nil, ForValidSlurmd},
	{Controller, living, "the Pod is outdated, and deleting it ends no job", is(mayBeReplaced), do(Replace), ""},
	{Controller, registered, "the worker is idle, and has no SuspendTime", is(hasIdledLong), do(Sleep), ""},
	{both, registered, "", otherwise, nil, ""},

	// A slurmd that has not.
	{Agent, living, "slurmctld has lost the record, or has refused it", is(isForgotten), do(Register), ""},
	{Agent, living, "slurmd has not registered", otherwise, nil, ForRegistration},
}

func has(state slurm.NodeState) func(*Worker, Actor) bool {
	return func(w *Worker, _ Actor) bool { return w.Record.Is(state) }
}

func (w *Worker) hasBootingJobs() bool {
	return slices.ContainsFunc(w.Jobs, func(job slurm.Job) bool { return job.State == slurm.JobConfiguring })
}

func (w *Worker) hasStartedJobs() bool {
	return slices.ContainsFunc(w.Jobs, func(job slurm.Job) bool { return job.State != slurm.JobConfiguring })
}

func isToBeUpdated(w *Worker) bool { return w.Update == api.UpdateDraining }
