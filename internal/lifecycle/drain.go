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

// Cause is a reason of slurmgate's for a worker to take no new job. It is the node's Reason in Slurm, up to any details.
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
	NodeUnhealthy  Cause = ownPrefix + "its machine is unhealthy"
	NodeEnding     Cause = ownPrefix + "its machine is about to go"
	DeviceLost     Cause = ownPrefix + "its Pod has lost a device"
	NoMachine      Cause = ownPrefix + "its pool cannot grow"
	// PodRebooting is never stored. It stands for a drain that Slurm has set for scontrol reboot, or that the reboot will lift.
	PodRebooting Cause = ownPrefix + "Slurm reboots it"
)

// beforeDetails is what Slurm itself puts between a reason and what it adds.
const beforeDetails = " : "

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
	{DeviceLost, Agent, api.HeldForHealth, func(w *Worker) bool { return w.Pod.Lost != "" }},
	{NodeEnding, Controller, api.HeldForEnding, (*Worker).isEnding},
	{NodeUnhealthy, Controller, api.HeldForHealth, func(w *Worker) bool { return w.unhealthy }},
	{NodeCordoned, Controller, api.HeldForCordon, (*Worker).isCordoned},
	{PodOutdated, Controller, api.HeldForRollout, (*Worker).isOutdated},
	{NoMachine, Controller, api.HeldForShortage, func(w *Worker) bool { return w.shortage != "" }},
	{NodeDeclared, Controller, api.HeldForNewShape, nil},
	{PodRebooting, Controller, api.HeldForReboot, nil},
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

// isOfMachine reports whether the cause lies in a machine, and so holds for the next Pod there. It is a Hold, which only the controller lifts.
func (c Cause) isOfMachine() bool { return c == NodeUnhealthy || c == NodeEnding }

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
	// Cause is empty unless Slurmgate is the holder. Signal has its details, if it has any.
	Cause  Cause
	Signal Signal
}

// Hold is a drain that slurmgate must keep, and give to the next record. The zero Hold is none.
type Hold struct {
	State  slurm.NodeState
	Reason string
}

// What Slurm appends to a node's reason as it sets the node down.
const (
	notResponding = beforeDetails + "Not responding"
	rebootIssued  = beforeDetails + "reboot issued"
)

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
	case n.Is(slurm.RebootIssued) && n.NextState == slurm.Down:
		return Drain{Holder: Admin}
	case ours && n.Is(slurm.Drain):
		cause, details, _ := strings.Cut(n.Reason, beforeDetails)
		return Drain{Slurmgate, Cause(cause), Signal(details)}
	case n.Is(slurm.Rebooting) && !n.Is(slurm.Fail) && (n.NextState != 0 || strings.HasPrefix(n.Reason, "reboot requested")), n.Is(slurm.RebootIssued) && onlyDown:
		// A reboot ends DOWN, and with a NextState it ends DRAIN too.
		return Drain{Holder: Slurmgate, Cause: PodRebooting}
	case n.Reason == "" && n.Is(slurm.Drain) && n.Is(slurm.Dynamic) && strings.HasPrefix(n.Version, "22."):
		// Slurm 22.05 drops the reason of a node that registers as drained. An admin cannot drain without one.
		return Drain{Holder: Slurmgate, Cause: PodReplaced}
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

// hasMoved reports whether the Pod is not on the machine that the record names.
func (w *Worker) hasMoved() bool {
	return w.Owner.Machine != "" && w.Owner.Machine != w.Pod.Machine && w.Pod.Stage != Ended
}

// isOurs reports whether the hold is slurmgate's own verdict on a machine.
func (h Hold) isOurs() bool { return strings.HasPrefix(h.Reason, ownPrefix) }

// shownHold returns the hold that the record shows: an admin's, or a verdict on a machine while the Pod is on that machine.
func (w *Worker) shownHold() Hold {
	reason := strings.TrimSuffix(strings.TrimSuffix(w.Record.Reason, notResponding), rebootIssued)
	switch holder := w.Drain.Holder; {
	case holder != Admin && (holder != SlurmForMachine && !w.Drain.Cause.isOfMachine() || w.hasMoved()):
		return Hold{}
	case w.Record.Is(slurm.RebootIssued) && w.Record.NextState == slurm.Down:
		return Hold{slurm.Down, strings.TrimPrefix(reason, ownPrefix) + beforeDetails + "reboot complete"}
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
	cause := w.Cause(actor)
	if w.Hold.Reason != "" && (cause == "" || !w.mayLift(actor)) {
		return w.Hold.Reason
	}
	if signal := w.signalOf(cause); signal != "" {
		return string(cause) + beforeDetails + string(signal)
	}
	return string(cmp.Or(cause, w.Drain.Cause, PodTerminating))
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
	case cause == "", cause == w.Drain.Cause && (w.signalOf(cause) == "" || w.signalOf(cause).Name() == w.Drain.Signal.Name()):
		return false
	case actor == Agent:
		return w.Hold == Hold{} || !w.Record.Is(slurm.Drain|slurm.Fail)
	}
	return w.isOursToDrain()
}

// isOursToDrain is for the controller, which leaves Slurm's verdict on a living slurmd, and the agent's drain, as they are.
func (w *Worker) isOursToDrain() bool { return w.Drain.Holder == Nobody || w.mayLift(Controller) }

// mayLift reports whether the drain is an actor's own, or only described an earlier slurmd.
// It is the one place that decides this.
func (w *Worker) mayLift(actor Actor) bool {
	newSlurmd := w.Claim == Registered || w.Pod.Slurmd.New
	switch {
	case w.Drain.Holder == Nobody, w.Record.Is(slurm.Rebooting):
		// A resume would cancel the reboot.
		return false
	case w.Hold != Hold{}:
		return actor == Controller && w.Drain.Cause.isOfMachine() && w.Claim == Own && w.Pod.Stage != Ended && w.Owner.Hold == Hold{}
	case w.Drain.Holder == Slurmgate:
		return w.Drain.Cause.row().actor == actor || newSlurmd && (w.Drain.Cause.isOfPod() || w.Drain.Cause.isOfMachine())
	case w.Drain.Holder == SlurmForSlurmd:
		return newSlurmd && !w.Record.Is(slurm.InvalidReg) && !w.isSilent()
	}
	// It is Slurm's verdict on a machine that the Pod has left.
	return true
}
