package lifecycle

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// Signal is one line about a machine, like "KernelDeadlock (DockerHung): task blocked". Its first word is its name.
type Signal string

// longestSignal keeps a node's reason within the 255 bytes that Slurm's accounting stores.
const longestSignal = 180

// NewSignal takes any text for the reason and the message. Either may be empty.
func NewSignal(name, reason, message string) Signal {
	if reason != "" && reason != name {
		name += " (" + reason + ")"
	}
	isBlank := func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }
	text := strings.Join(strings.FieldsFunc(name+": "+message, isBlank), " ")
	return Signal(strings.TrimRight(strings.ToValidUTF8(text[:min(len(text), longestSignal)], ""), ": "))
}

// Name returns that of the condition, the taint, the label or the device.
func (s Signal) Name() string {
	name, _, _ := strings.Cut(string(s), " ")
	return strings.TrimSuffix(name, ":")
}

// Fault is a reason to send a worker no job.
type Fault struct {
	Signal Signal
	Reason api.HealthReason
	// OfGPUs is set if it does not concern a worker without GPUs.
	OfGPUs bool
}

// Health is what Kubernetes says of a Pod's machine and devices.
type Health struct {
	// Known is false while the Node cannot be read.
	Known  bool
	Faults []Fault
	// Unknown are the names of the signals whose monitors cannot tell.
	Unknown []string
	// Ending says why the machine is about to go, if it is.
	Ending Signal
	// Notice announces maintenance, which starts at Maintenance. That is zero if the time cannot be read.
	Notice      Signal
	Maintenance time.Time
	// Ignores reports whether an admin has turned the signal of a name off. It may be nil.
	Ignores func(name string) bool
}

// IsIgnored calls Ignores.
func (h Health) IsIgnored(name string) bool { return h.Ignores != nil && h.Ignores(name) }

// faultIn returns one that concerns the worker. Among several, that is the one that it is drained for.
func (w *Worker) faultIn(h Health) (found Fault) {
	for _, fault := range h.Faults {
		concerns := !fault.OfGPUs || w.Pod.HasGPUs || w.Record.HasGPUs
		if concerns && (found == Fault{} || found.Signal.Name() != w.Drain.Signal.Name() && fault.Signal.Name() == w.Drain.Signal.Name()) {
			found = fault
		}
	}
	return found
}

// ShouldAvoid reports whether an elastic worker had better not wake on a machine.
func (w *Worker) ShouldAvoid(machine Health) bool {
	return w.faultIn(machine) != Fault{} || machine.Ending != "" || !machine.Maintenance.IsZero()
}

// triage sets the workers' Fault, and chooses who gets the cause NodeUnhealthy. It returns the next LastFault.
func triage(c *Cluster, workers []*Worker) map[string]time.Time {
	lastFault, placed, unrecorded := map[string]time.Time{}, 0, 0
	var waiting []*Worker
	for _, w := range workers {
		if w.Pod.Machine == "" {
			continue
		}
		placed++
		if at := w.diagnose(c.LastFault[w.Name]); !at.IsZero() {
			lastFault[w.Name] = at
		}
		switch {
		case w.Fault == Fault{}, w.Fault.Reason == api.DeviceLost, w.isEnding():
		case w.Claim < Registered && w.Pod.Stage == Running:
			unrecorded++ // Its agent may be carrying the drain to a new record.
		case w.isHeldForMachine() && w.Drain.Cause == NodeUnhealthy:
			w.unhealthy = true
		case w.Claim >= Registered && !w.Pod.Terminating && !w.IsDormant() && w.isOursToDrain():
			waiting = append(waiting, w)
		}
	}
	if len(waiting) == 0 {
		return lastFault
	}
	// A record counts also between two Pods, or each Pod that is replaced would make room for one more.
	room := c.MaxUnhealthy(placed) - unrecorded
	for _, record := range c.Records {
		owner := OwnerIn(record.Comment)
		if record.Is(slurm.Unavailable) && cmp.Or(owner.Namespace, c.Namespace) == c.Namespace && strings.Contains(record.Reason+owner.Hold.Reason, string(NodeUnhealthy)) {
			room--
		}
	}
	slices.SortFunc(waiting, func(a, b *Worker) int {
		return cmp.Or(cmp.Compare(a.Pod.Machine, b.Pod.Machine), cmp.Compare(a.Name, b.Name))
	})
	for i, w := range waiting {
		if w.unhealthy = i < room; !w.unhealthy {
			w.Fault.Reason = api.OverCap
		}
	}
	return lastFault
}

// diagnose sets Fault, and returns when the worker was last seen with one, if that still matters.
// The monitors' own times are of no use: some move with each report.
func (w *Worker) diagnose(last time.Time) time.Time {
	h, signal := w.Pod.Health, w.Drain.Signal
	switch w.Fault = w.faultIn(h); {
	case w.Fault != Fault{}:
		return w.now
	case w.Drain.Cause == DeviceLost:
		w.Fault = Fault{Signal: signal, Reason: api.DeviceLost}
		return time.Time{}
	case !w.isHeldForMachine(), h.IsIgnored(signal.Name()), w.Drain.Cause == NodeEnding && last.IsZero():
		return time.Time{}
	case last.IsZero(), !h.Known, slices.Contains(h.Unknown, signal.Name()):
		last = w.now
	case w.now.Sub(last) >= w.Pod.RecoveryTime:
		return last
	}
	w.Fault = Fault{Signal: signal, Reason: api.Recovering}
	return last
}

// isHeldForMachine reports whether slurmgate has drained the worker for the machine that its Pod is on.
func (w *Worker) isHeldForMachine() bool { return w.Drain.Cause.isOfMachine() && w.Hold != Hold{} }

// isEnding stays true while the Pod's Node cannot be read.
func (w *Worker) isEnding() bool {
	return w.Pod.Health.Ending != "" || !w.Pod.Health.Known && w.isHeldForMachine() && w.Drain.Cause == NodeEnding
}

// signalOf returns the details that go with a cause.
func (w *Worker) signalOf(cause Cause) Signal {
	switch cause {
	case NodeUnhealthy:
		return w.Fault.Signal
	case NodeEnding:
		return cmp.Or(w.Pod.Health.Ending, w.Drain.Signal)
	case DeviceLost:
		return w.Pod.Lost
	case NoMachine:
		return w.shortage
	default:
		return ""
	}
}

func (w *Worker) noticeVerdict() Verdict {
	switch h := w.Pod.Health; {
	case w.isEnding():
		return verdict(api.NoticeImminent, string(w.signalOf(NodeEnding)))
	case !h.Maintenance.IsZero():
		return verdict(api.NoticeScheduled, string(h.Notice))
	case h.Notice != "":
		return verdict(api.NoticeUnreadable, string(h.Notice))
	}
	return Verdict{}
}

// drainVerdict is for remediation tools, which blame the Pod's machine. So it leaves out what Kubernetes has told Slurm, and a drain from another machine.
func (w *Worker) drainVerdict() Verdict {
	fromSlurm := w.Drain.Holder == Admin || w.Drain.Holder == SlurmForMachine || w.Drain.Cause == DeviceLost
	if !fromSlurm || w.Claim != Own || w.IsDormant() || w.Owner.HeldOn != "" {
		return Verdict{}
	}
	return verdict(w.Drain.Code(), w.Record.Reason)
}
