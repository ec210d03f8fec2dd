package lifecycle

import (
	"cmp"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// Worker is a Pod together with a record of Slurm's.
type Worker struct {
	Pod Pod
	// Name is the node's name in Slurm. It is empty if Slurm has no record for the Pod.
	Name   string
	Record slurm.Node
	// Jobs are those that hold the node, as far as they were read.
	Jobs []slurm.Job

	Phase   Phase
	Failure Failure
	Claim   Claim
	Owner   Owner
	Drain   Drain
	// Hold is the drain that must stay, also while the record does not show it.
	Hold Hold

	// Carrying is set if the record is the successor of one that the agent has deleted. Owner is then from the carried Comment.
	Carrying bool

	// What follows is decided by Survey.

	// Update is empty unless the Pod is outdated. Halt then says which new Pod fails, if any does.
	Update api.UpdateReason
	Halt   string
	// Trial is set for the sleeping worker that is woken to try a new template.
	Trial bool
	// NameTaken is set for an elastic worker whose name is that of another node.
	NameTaken bool
	// Expected is set for a worker without a Pod, if a Pod will come that can use its record.
	Expected bool
	// Fault is zero for a healthy worker.
	Fault Fault
	// Unwarned are the jobs that have yet to learn that the machine is about to go.
	Unwarned []slurm.Job

	// Refusal says why no machine comes for a waking worker.
	Refusal string

	// shortage says why a sleeping worker would get no machine.
	shortage Signal
	// unhealthy is set if the worker is to be drained for its Fault.
	unhealthy       bool
	reservations    []slurm.Reservation
	revisionUnknown bool
	now             time.Time
}

// Claim says whose a record is, as seen from one Pod.
type Claim int

// The claims, from the weakest to the strongest.
const (
	// NoRecord means that Slurm does not know the node.
	NoRecord Claim = iota
	// Foreign is the record of another Pod, which may be alive.
	Foreign
	// Free is a record that the Pod may take, and that its slurmd has not registered with.
	Free
	// Registered is a record that the Pod's slurmd has registered with, and that does not name the Pod yet.
	Registered
	// Own is a record that names the Pod.
	Own
)

// Sighting is what Slurm says of one node.
type Sighting struct {
	// Name is empty if there is no record.
	Name      string
	Record    slurm.Node
	Jobs      []slurm.Job
	SlurmUser string
	Now       time.Time
}

// Observe returns the worker that a Pod and a record make.
func Observe(pod Pod, s Sighting) *Worker {
	w := &Worker{Pod: pod, Name: s.Name, Record: s.Record, Jobs: s.Jobs, now: s.Now}
	w.Owner, w.Drain = OwnerIn(s.Record.Comment), DrainOf(s.Record, s.SlurmUser)
	w.Claim = w.claim()
	w.Carrying = pod.Memory.Carried != "" && w.Claim == Registered && w.Owner.UID == ""
	if w.Carrying {
		w.Owner = OwnerIn(pod.Memory.Carried)
	}
	w.Hold = w.shownHold()
	// A node that takes jobs has been resumed since the copy was made, unless it is a new record.
	if (w.Drain.Holder != Nobody || w.Owner.Replacing == NewRecord) && (!w.Owner.Hold.isOurs() || !w.hasMoved()) {
		w.Hold = cmp.Or(w.Hold, w.Owner.Hold)
	}
	w.Failure = w.failure()
	w.Phase = w.phase()
	return w
}

// claim is the one place that decides whose a record is.
func (w *Worker) claim() Claim {
	switch uid := w.Owner.UID; {
	case w.Name == "":
		return NoRecord
	case uid == w.Pod.UID && (w.Owner.Machine != "" || w.Pod.Stage == Ended):
		return Own
	case uid != "" && uid != w.Pod.UID && uid != w.Pod.Memory.Predecessor && !w.isReleased():
		return Foreign
	case w.hasRegistered():
		return Registered
	}
	return Free
}

// isReleased reports whether the Pod that the record names has let go of it.
func (w *Worker) isReleased() bool {
	// Only Pods on the host's network have the same address at the same time.
	vacated := w.Record.Address == w.Pod.Address && w.Pod.Slurmd.Fresh && !w.Pod.Slurmd.PortTaken
	left := w.Drain.Cause == PodTerminating || w.Drain.Cause == PodStopped || w.Drain.Cause == PodGone
	return w.Owner.Stopped || w.Record.IsEmpty() && (left || vacated || w.isSilent())
}

// hasRegistered reports whether the record is from the Pod's present slurmd.
func (w *Worker) hasRegistered() bool {
	since := w.Pod.Slurmd.Since
	return !since.IsZero() && !w.Record.SlurmdStarted.Before(since) && !w.Record.Is(slurm.Unpowered)
}

// inherits reports whether the record tells of a container that has ended, so that jobs must be kept off it until slurmd has registered.
// A cloud node that is not up has no slurmd, and may have a job that waits for this very Pod.
func (w *Worker) inherits() bool {
	s := w.Pod.Slurmd
	wasWorkers := w.Owner.UID != "" || w.Record.Is(slurm.Dynamic) && !s.NameIsGuess
	return s.Managed && s.Fresh && w.Claim >= Free && wasWorkers && !w.hasRegistered() && !w.Record.Is(slurm.Unpowered)
}

// isReplaceable leaves out static nodes, and cloud nodes, whose shape is declared before they have a slurmd.
func (w *Worker) isReplaceable() bool { return w.Record.Is(slurm.Dynamic) && !w.Record.Is(slurm.Cloud) }

// isMisshapen reports whether the record declares something else than slurmd does. Slurm keeps what a record was made with.
func (w *Worker) isMisshapen() bool {
	madeByOther := w.Owner.UID != "" || w.Pod.Memory.FoundRecord
	return w.Claim >= Registered && w.isReplaceable() && madeByOther && w.Pod.Shape != "" && w.Owner.Shape != w.Pod.Shape
}

// IsBusy is true unless the node is known to have no job and no epilog.
func (w *Worker) IsBusy() bool { return w.Name != "" && (!w.Record.IsEmpty() || len(w.Jobs) > 0) }

// isSilent reports whether Slurm has given up on the node's slurmd.
func (w *Worker) isSilent() bool { return w.Record.Is(slurm.Down) && w.Record.Is(slurm.NotResponding) }

// IsDormant reports whether an elastic worker has no slurmd that Slurm listens to: it sleeps, wakes, or goes to sleep.
func (w *Worker) IsDormant() bool {
	return w.Pod.Elastic && w.Pod.Stage != Ended && (w.Pod.Stage == Gated || w.Record.Is(slurm.Unpowered))
}

// MissedWakeUp reports whether the worker did not register within Slurm's ResumeTimeout.
func (w *Worker) MissedWakeUp() bool { return missedResumeTimeout(w.Record) }

// NewOwner returns the owner that the record of a registered worker should have.
func (w *Worker) NewOwner() Owner {
	o, pod := w.Owner, w.Pod
	o.Namespace, o.Pod, o.UID, o.Machine, o.Stopped = pod.Namespace, pod.Name, pod.UID, pod.Machine, false
	if o.HeldOn = cmp.Or(w.Owner.HeldOn, w.Owner.Machine); w.Hold == (Hold{}) || o.HeldOn == o.Machine {
		o.HeldOn = ""
	}
	switch {
	case w.isMisshapen() && pod.Terminating:
	case w.isMisshapen():
		o.Replacing = OldRecord
	case w.isReplaceable():
		o.Shape = cmp.Or(pod.Shape, o.Shape)
	case pod.Elastic && !w.Record.Is(slurm.InvalidReg):
		o.Served = cmp.Or(pod.Revision, o.Served)
	}
	// The copy stays until the record shows the hold, and while the record is about to be deleted.
	if o.Hold = w.Hold; w.Hold == w.shownHold() && o.Replacing != OldRecord {
		o.Hold = Hold{}
	}
	return o
}
