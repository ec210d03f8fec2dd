package slurm

import (
	"slices"
	"strings"
	"time"
)

// Node is a Slurm node, as slurm.conf, slurmrestd or scontrol tells of it. A field that the source does not have is zero.
type Node struct {
	Hostname, Address string
	State             NodeState
	// ReasonBy is the user who set the Reason.
	Reason, ReasonBy string
	Comment          string
	// Version and SlurmdStarted are those of the slurmd that registered last.
	Version       string
	SlurmdStarted time.Time
	// Port is zero unless it differs from the cluster's SlurmdPort.
	Port uint16
	// HasGPUs is set if its Gres has any.
	HasGPUs bool
	// Partitions has commas. LastBusy is when its last job ended, or when it came up.
	Partitions string
	LastBusy   time.Time
	// NextState is the state that scontrol reboot has asked for: Idle, Down, or none.
	NextState NodeState
}

// IsNodeName reports whether scontrol takes name for one node, and not for a hostlist or a keyword.
func IsNodeName(name string) bool { return IsHost(name) && !strings.EqualFold(name, "ALL") }

// ShortName returns a host's name without its domain, as slurmd takes it.
func ShortName(host string) string {
	name, _, _ := strings.Cut(host, ".")
	return name
}

// NodeState is a set of a node's base state and its flags.
type NodeState uint32

// The states and flags that slurmgate acts on, in the order of stateNames.
const (
	Idle NodeState = 1 << iota
	Allocated
	Mixed
	Down
	Completing
	Drain
	Fail
	Dynamic
	Cloud
	InvalidReg
	NotResponding
	PoweringUp
	Reserved
	PoweredDown
	PoweringDown
	// PowerDown and PowerUp are requests that power saving has yet to act on.
	PowerDown
	PowerUp
	// RebootRequested waits for the node to be idle. It is then Down, with RebootIssued.
	RebootRequested
	RebootIssued
)

var stateNames = []string{
	"IDLE", "ALLOCATED", "MIXED", "DOWN", "COMPLETING", "DRAIN", "FAIL",
	"DYNAMIC_NORM", "CLOUD", "INVALID_REG", "NOT_RESPONDING", "POWERING_UP", "RESERVED", "POWERED_DOWN", "POWERING_DOWN", "POWER_DOWN", "POWER_UP",
	"REBOOT_REQUESTED", "REBOOT_ISSUED",
}

// Unavailable are the states in which a node takes no new jobs.
const Unavailable = Down | Drain | Fail

// Unpowered are the states in which a cloud node has no slurmd that Slurm listens to.
const Unpowered = PoweredDown | PoweringDown | PoweringUp

// Rebooting are the states from scontrol reboot until the node is back.
const Rebooting = RebootRequested | RebootIssued

// ParseNodeState reads Slurm's words, in any letter case, and leaves out those that it does not know.
func ParseNodeState(words ...string) (state NodeState) {
	for _, word := range words {
		// A star marks a node that is not responding.
		if i := slices.Index(stateNames, strings.ToUpper(strings.TrimSuffix(word, "*"))); i >= 0 {
			state |= 1 << i
		}
	}
	return state
}

// Is reports whether the node has any of the states and flags.
func (n Node) Is(state NodeState) bool { return n.State&state != 0 }

// IsEmpty reports whether the node is known to run no job and no epilog. A suspended job does not show in its state.
// A node whose first registration was invalid has no base state.
func (n Node) IsEmpty() bool { return n.Is(Idle|Down|InvalidReg) && !n.Is(Allocated|Mixed|Completing) }

// String returns the form that scontrol has, like DOWN+DRAIN.
func (s NodeState) String() string {
	var names []string
	for i, name := range stateNames {
		if s&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, "+")
}
