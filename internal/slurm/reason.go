package slurm

import (
	"regexp"
	"slices"
	"strings"
)

// OwnPrefix begins what slurmgate writes into a node's record.
const OwnPrefix = "slurmgate: "

// Cause is why slurmgate has drained a node. It is the node's whole Reason, so each cause is lifted only by its own end.
type Cause string

// The causes that the Pod itself sets. The next slurmd to register under the node's name lifts them.
const (
	PodTerminating Cause = OwnPrefix + "its Pod is terminating"
	PodStopped     Cause = OwnPrefix + "its Pod has stopped"
	PodReplaced    Cause = OwnPrefix + "its Pod is being replaced"
)

// The causes that the worker controller sets and lifts.
const (
	PodGone      Cause = OwnPrefix + "its Pod is gone"
	PodOutdated  Cause = OwnPrefix + "its Pod is to be updated"
	NodeCordoned Cause = OwnPrefix + "its Kubernetes Node is cordoned"
	NodeDeclared Cause = OwnPrefix + "it is being declared"
)

// notResponding is what Slurm appends to a node's reason, if that has one, as it sets the node down.
const notResponding = " : Not responding"

// Cause is empty unless it is slurmgate that keeps jobs off the node.
func (n Node) Cause() Cause {
	if !n.Is(Drain) || !strings.HasPrefix(n.Reason, OwnPrefix) {
		return ""
	}
	cause, _, _ := strings.Cut(n.Reason, " : ")
	return Cause(cause)
}

// IsOfPod reports whether the cause lies in a Pod that is ending or has ended.
func (c Cause) IsOfPod() bool {
	return c == PodTerminating || c == PodStopped || c == PodReplaced || c == PodGone
}

// Holder is who keeps jobs off a node.
type Holder int

// The holders.
const (
	Nobody Holder = iota
	Slurmgate
	// SlurmForSlurmd is for a slurmd that was silent, restarted or registered wrongly. That says nothing of the next slurmd.
	SlurmForSlurmd
	// SlurmForMachine is for a failed prolog, epilog or kill, which is how health checks report a machine.
	SlurmForMachine
	Admin
)

// Slurm's own reasons. Some go on with details, in brackets or after a colon.
var (
	slurmdReasons = []string{
		"Not responding", "Node unexpectedly rebooted",
		"Low RealMemory", "Low CPUs", "Low TmpDisk", "Low socket*core*thread count", "Low socket*core count",
	}
	machineReasons = []string{
		"Kill task failed", "Prolog error", "Epilog error", "Prolog/Epilog failure", "Job env setup error",
		"Duplicate jobid", "batch job complete failure", "SlurmdSpoolDir is full",
	}
)

// gresReason matches Slurm's reasons for a node whose Gres is not as configured. The drain outlasts the flag INVALID_REG.
var gresReason = regexp.MustCompile(`^gres/\S+ (count|GRES) `)

// Holder judges by the reason and by who set it: slurmctld's own are SlurmUser's, and slurmd's are root's.
func (n Node) Holder(slurmUser string) Holder {
	bySlurm := func(reasons []string) bool {
		return (n.ReasonBy == slurmUser || n.ReasonBy == "root") && slices.ContainsFunc(reasons, func(reason string) bool {
			details, ok := strings.CutPrefix(n.Reason, reason)
			return ok && (details == "" || strings.HasPrefix(details, " (") || strings.HasPrefix(details, " : ") || strings.HasPrefix(details, ", Low "))
		})
	}
	switch {
	case !n.Is(Unavailable):
		return Nobody
	case n.Cause() != "":
		return Slurmgate
	case !n.Is(Drain|Fail) && (n.Reason == "" || n.FailedToResume() || strings.HasPrefix(n.Reason, OwnPrefix) || strings.HasSuffix(n.Reason, notResponding)):
		// Any other text is left over from a drain that was lifted.
		return SlurmForSlurmd
	case n.ReasonBy == slurmUser && (bySlurm(slurmdReasons) || gresReason.MatchString(n.Reason)), n.Is(InvalidReg) && strings.HasPrefix(n.Reason, "gres/"):
		return SlurmForSlurmd
	case bySlurm(machineReasons):
		return SlurmForMachine
	}
	return Admin
}

// FailedToResume reports whether Slurm has given up on a cloud node that it powered up.
func (n Node) FailedToResume() bool {
	return n.Is(Down) && strings.HasSuffix(n.Reason, "ResumeTimeout reached")
}

// HoldReason returns the reason as its holder gave it.
func (n Node) HoldReason() string { return strings.TrimSuffix(n.Reason, notResponding) }
