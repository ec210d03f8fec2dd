package slurm

import (
	"slices"
	"strings"
)

// Node is a Slurm node, as slurm.conf, slurmrestd or scontrol tells of it. A field that the source does not have is zero.
type Node struct {
	Hostname, Address string
	State             NodeState
	// Reason is its first line, without the user and the time.
	Reason string
}

// NodeState is a set of a node's base state and its flags.
type NodeState uint32

// The states and flags that slurmgate acts on, in the order of stateNames.
const (
	Down NodeState = 1 << iota
	Drain
	Fail
	Dynamic
	InvalidReg
	Reserved
)

var stateNames = []string{"DOWN", "DRAIN", "FAIL", "DYNAMIC_NORM", "INVALID_REG", "RESERVED"}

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
