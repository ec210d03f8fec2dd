package api

import (
	"strings"
	"time"
)

// WorkerState is the value of a worker Pod's label slurmgate.io/state.
type WorkerState string

// The states.
const (
	// StateStarting is a worker whose slurmd has not registered yet. An elastic worker has it while it wakes, and until its node is declared.
	StateStarting WorkerState = "starting"
	// StateIdle is a worker that takes jobs and has none.
	StateIdle WorkerState = "idle"
	// StateBusy is a worker that takes jobs and has some.
	StateBusy WorkerState = "busy"
	// StateDraining is a worker that finishes its jobs and takes no new ones.
	StateDraining WorkerState = "draining"
	// StateDrained is a worker that has no jobs and takes none.
	StateDrained WorkerState = "drained"
	// StateDown is a worker whose node is down in Slurm.
	StateDown WorkerState = "down"
	// StateInvalid is a worker that registered with less than its node declares.
	StateInvalid WorkerState = "invalid"
	// StateFailed is a worker whose slurmd does not start or does not register. The condition `slurmgate.io/Failing` says why.
	StateFailed WorkerState = "failed"
	// StateAsleep is an elastic worker that is powered down.
	StateAsleep WorkerState = "asleep"
)

// WorkerStates lists every WorkerState.
var WorkerStates = []WorkerState{StateStarting, StateIdle, StateBusy, StateDraining, StateDrained, StateDown, StateInvalid, StateFailed, StateAsleep}

// TakesJobs reports whether Slurm sends jobs to a worker in this state.
func (s WorkerState) TakesJobs() bool { return s == StateIdle || s == StateBusy }

// Reason returns the state as the reason of a condition or an Event.
func (s WorkerState) Reason() string { return strings.ToUpper(string(s[:1])) + string(s[1:]) }

// ReportAnnotation holds a WorkerReport, as JSON.
const ReportAnnotation = "slurmgate.io/slurm"

// WorkerReport is what the worker controller knows of a worker, besides its state.
type WorkerReport struct {
	// Cluster is Slurm's ClusterName, and Node the worker's name there.
	Cluster string `json:"cluster"`
	Node    string `json:"node"`
	// Jobs counts the jobs on the node. JobIDs has the first 20.
	Jobs   int      `json:"jobs,omitempty"`
	JobIDs []string `json:"jobIDs,omitempty"`
	// Until is when the last of the jobs must end. It is absent if one has no time limit.
	Until time.Time `json:"until,omitzero"`
	// HeldOn is the Node that an earlier Pod ran on when an admin drained the worker, if that is not this Pod's.
	HeldOn string `json:"heldOn,omitempty"`
	// Problem is why Slurm cannot wake an elastic worker, or put it to sleep.
	Problem string `json:"problem,omitempty"`
}

const (
	// WorkersRole is the ClusterRole that a RoleBinding gives the worker controller in its namespace.
	WorkersRole = "slurmgate-workers"
	// WorkersNodesRole lets it read Nodes, which only a ClusterRoleBinding can grant.
	WorkersNodesRole = "slurmgate-workers-nodes"
	// WorkersLeasePrefix begins the name of its Lease. The rest stands for the Slurm cluster.
	WorkersLeasePrefix = "slurmgate-workers-"
)

// The variables from which the node agent knows its Pod.
const (
	NamespaceVariable = "SLURMGATE_POD_NAMESPACE"
	PodVariable       = "SLURMGATE_POD_NAME"
	UIDVariable       = "SLURMGATE_POD_UID"
	IPVariable        = "SLURMGATE_POD_IP"
	MachineVariable   = "SLURMGATE_POD_NODE"
)
