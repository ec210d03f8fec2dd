package lifecycle

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// ownPrefix begins what slurmgate writes into a record.
const ownPrefix = "slurmgate: "

// Cause is a reason of slurmgate's for a worker to take no new job. It is the node's whole Reason in Slurm.
type Cause string

// The causes. Their texts are stored in Slurm's records, and must not change.
const (
	PodTerminating Cause = ownPrefix + "its Pod is terminating"
	PodStopped     Cause = ownPrefix + "its Pod has stopped"
	PodReplaced    Cause = ownPrefix + "its Pod is being replaced"
	PodGone        Cause = ownPrefix + "its Pod is gone"
	PodOutdated    Cause = ownPrefix + "its Pod is to be updated"
	NodeCordoned   Cause = ownPrefix + "its Kubernetes Node is cordoned"
	NodeDeclared   Cause = ownPrefix + "it is being declared"
	ShapeChanged   Cause = ownPrefix + "its Pod has other resources or features than its record"
)

// causeRow says who sets and lifts a cause, and while what is true.
type causeRow struct {
	cause Cause
	actor Actor
	code  api.HoldReason
	// applies is nil for a cause that only ever describes an earlier slurmd.
	applies func(*Worker) bool
}

// causes are in the order of their rank: Slurm has room for one reason, and gets the first that applies.
var causes = []causeRow{
	{PodGone, Controller, api.HeldForRestart, func(w *Worker) bool { return w.Pod.Stage == Ended }},
	{PodStopped, Agent, api.HeldForRestart, func(w *Worker) bool { return w.Pod.Slurmd.Stopped }},
	{PodTerminating, Agent, api.HeldForTermination, func(w *Worker) bool { return w.Pod.Terminating }},
	{PodReplaced, Agent, api.HeldForRestart, (*Worker).inherits},
	{ShapeChanged, Agent, api.HeldForNewShape, (*Worker).isMisshapen},
	{NodeCordoned, Controller, api.HeldForCordon, (*Worker).isCordoned},
	{PodOutdated, Controller, api.HeldForRollout, (*Worker).isOutdated},
	{NodeDeclared, Controller, api.HeldForNewShape, nil},
}

// row returns a row of the controller's for a cause that this release does not know, so that it is lifted.
func (c Cause) row() causeRow {
	if i := slices.IndexFunc(causes, func(row causeRow) bool { return row.cause == c }); i >= 0 {
		return causes[i]
	}
	return causeRow{cause: c, actor: Controller, code: api.HeldForRestart}
}

// isOfPod reports whether the cause lies in one Pod, and so says nothing of the next.
func (c Cause) isOfPod() bool { return c == PodGone || c != "" && c.row().actor == Agent }

// Holder is who keeps jobs off a node.
type Holder int

// The holders.
const (
	Nobody Holder = iota
	Slurmgate
	// SlurmForSlurmd is Slurm, about a slurmd that was silent, restarted or registered wrongly. That says nothing of the next slurmd.
	SlurmForSlurmd
	// SlurmForMachine is Slurm, about a failed prolog, epilog or kill. Health checks report a machine that way.
	SlurmForMachine
	Admin
)

// Drain is what keeps jobs off a node: its states DRAIN, FAIL and DOWN alike.
type Drain struct {
	Holder Holder
	// Cause is empty unless Slurmgate is the holder.
	Cause Cause
}

// Hold is a drain that slurmgate must keep, and give to the next record. The zero Hold is none.
type Hold struct {
	State  slurm.NodeState
	Reason string
}

// notResponding is what Slurm appends to a node's reason as it sets the node down.
const notResponding = " : Not responding"

// Slurm's own reasons, from its node_mgr.c. Some go on with details, in brackets or after a colon.
var (
	slurmdReasons = []string{
		"Not responding", "Node unexpectedly rebooted", "CoreSpec differ",
		"Low RealMemory", "Low CPUs", "Low TmpDisk", "Low socket*core*thread count", "Low socket*core count",
	}
	machineReasons = []string{
		"Kill task failed", "Prolog error", "Epilog error", "Prolog/Epilog failure", "Job env setup error",
		"Duplicate jobid", "batch job complete failure", "SlurmdSpoolDir is full",
	}
	// gresReason is for a node whose Gres is not as configured. That drain outlasts the flag INVALID_REG.
	gresReason = regexp.MustCompile(`^gres/\S+ (count|GRES) `)
)

// DrainOf judges by the reason and by who set it. slurmctld sets its reasons as SlurmUser, and slurmd as root.
func DrainOf(n slurm.Node, slurmUser string) Drain {
	isOneOf := func(reasons []string) bool {
		return slices.ContainsFunc(reasons, func(reason string) bool {
			details, ok := strings.CutPrefix(n.Reason, reason)
			return ok && (details == "" || strings.HasPrefix(details, " (") || strings.HasPrefix(details, " : ") || strings.HasPrefix(details, ", Low "))
		})
	}
	ours, onlyDown := strings.HasPrefix(n.Reason, ownPrefix), !n.Is(slurm.Drain|slurm.Fail)
	switch {
	case !n.Is(slurm.Unavailable):
		return Drain{}
	case ours && n.Is(slurm.Drain):
		cause, _, _ := strings.Cut(n.Reason, " : ")
		return Drain{Slurmgate, Cause(cause)}
	case n.Reason == "" && n.Is(slurm.Drain) && n.Is(slurm.Dynamic) && strings.HasPrefix(n.Version, "22."):
		// Slurm 22.05 drops the reason of a node that registers as drained. An admin cannot drain without one.
		return Drain{Slurmgate, PodReplaced}
	case onlyDown && (n.Reason == "" || ours || missedResumeTimeout(n) || strings.HasSuffix(n.Reason, notResponding)):
		// Any other text in the reason is left over from a drain that was lifted.
		return Drain{Holder: SlurmForSlurmd}
	case n.ReasonBy == slurmUser && (isOneOf(slurmdReasons) || gresReason.MatchString(n.Reason)), n.Is(slurm.InvalidReg) && strings.HasPrefix(n.Reason, "gres/"):
		return Drain{Holder: SlurmForSlurmd}
	case (n.ReasonBy == slurmUser || n.ReasonBy == "root") && isOneOf(machineReasons):
		return Drain{Holder: SlurmForMachine}
	}
	return Drain{Holder: Admin}
}

// missedResumeTimeout reports whether Slurm has given up on a cloud node that it powered up.
func missedResumeTimeout(n slurm.Node) bool {
	return n.Is(slurm.Down) && strings.HasSuffix(n.Reason, "ResumeTimeout reached")
}

// Code returns the drain as the reason of the condition Held. It is empty for none.
func (d Drain) Code() api.HoldReason {
	if d.Holder == Slurmgate {
		return d.Cause.row().code
	}
	return map[Holder]api.HoldReason{SlurmForSlurmd: api.HeldForSlurmd, SlurmForMachine: api.HeldForMachine, Admin: api.HeldByAdmin}[d.Holder]
}

// shownHold returns the hold that the record shows: an admin's, or Slurm's verdict on a machine while the Pod is on that machine.
func (w *Worker) shownHold() Hold {
	moved := w.Owner.Machine != "" && w.Owner.Machine != w.Pod.Machine && w.Pod.Stage != Ended
	reason := strings.TrimSuffix(w.Record.Reason, notResponding)
	switch holder := w.Drain.Holder; {
	case holder != Admin && (holder != SlurmForMachine || moved):
		return Hold{}
	case w.Record.Is(slurm.Drain):
		return Hold{slurm.Drain, cmp.Or(reason, "drained")}
	case w.Record.Is(slurm.Fail):
		return Hold{slurm.Fail, cmp.Or(reason, "failing")}
	}
	return Hold{slurm.Down, reason}
}

// Cause returns the first of an actor's causes that applies to the worker. It is empty if none does.
func (w *Worker) Cause(actor Actor) Cause {
	for _, row := range causes {
		if row.actor == actor && row.applies != nil && row.applies(w) {
			return row.cause
		}
	}
	return ""
}

// Reason returns the reason with which an actor drains the node or sets it down. A hold keeps its own.
func (w *Worker) Reason(actor Actor) string {
	return cmp.Or(w.Hold.Reason, string(w.Cause(actor)), string(w.Drain.Cause), string(PodTerminating))
}

// isCordoned stays true while the Pod's Node cannot be read.
func (w *Worker) isCordoned() bool {
	return w.Pod.Cordon == Cordoned || w.Pod.Cordon == CordonUnknown && w.Drain.Cause == NodeCordoned
}

// lacksDrain reports whether an actor has a cause, and must set it.
//
// A node that is only DOWN is drained too: under ReturnToService=2, any answer of slurmd's makes it idle again.
func (w *Worker) lacksDrain(actor Actor) bool {
	cause := w.Cause(actor)
	switch {
	case cause == "" || cause == w.Drain.Cause:
		return false
	case actor == Agent:
		return w.Hold == Hold{} || !w.Record.Is(slurm.Drain|slurm.Fail)
	}
	// The controller leaves Slurm's verdict on a living slurmd, and the agent's drain, as they are.
	return w.Drain.Holder == Nobody || w.mayLift(Controller)
}

// mayLift reports whether the drain is an actor's own, or only described an earlier slurmd.
// It is the one place that decides this.
func (w *Worker) mayLift(actor Actor) bool {
	newSlurmd := w.Claim == Registered || w.Pod.Slurmd.New
	switch {
	case w.Hold != Hold{} || w.Drain.Holder == Nobody:
		return false
	case w.Drain.Holder == Slurmgate:
		return w.Drain.Cause.row().actor == actor || newSlurmd && w.Drain.Cause.isOfPod()
	case w.Drain.Holder == SlurmForSlurmd:
		return newSlurmd && !w.Record.Is(slurm.InvalidReg) && !w.isSilent()
	}
	// It is Slurm's verdict on a machine that the Pod has left.
	return true
}
