package lifecycle

import (
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
)

// Pod is what an observer knows of a worker's Pod. A field that the observer cannot know is zero.
type Pod struct {
	Namespace, Name, UID string
	// Machine is the Kubernetes Node.
	Machine string
	// Hostname has no domain.
	Hostname, Address string
	HostNetwork       bool
	// Set is its StatefulSet, and Revision that of its template.
	Set, Revision string
	Created       time.Time
	Stage         Stage
	// Since is when the Pod entered its Stage.
	Since time.Time
	Ready bool
	// Terminating is set once the Pod is deleted, and Overdue once the time for its jobs is over.
	Terminating, Overdue bool
	// Failure is the last that the kubelet has reported of the containers that slurmd needs.
	Failure Failure
	Cordon  Cordon
	Health  Health
	Cluster Affiliation

	// HasAgent is set if the Pod claims its record by itself, and Drains if deleting it waits for its jobs.
	HasAgent, Drains bool
	Elastic          bool
	// Shape is the digest of what its record should declare. It is empty if that is not known, or not slurmgate's to change.
	Shape string
	// Problem is why Slurm cannot wake an elastic worker.
	Problem string
	// LacksSuspendTime is set for an elastic worker that Slurm is known never to power down.
	LacksSuspendTime bool
	// WakesEarly is set for one whose Pod may start before Slurm has powered its node up, since its agent holds slurmd back until then.
	WakesEarly bool
	Supply     Supply

	// HasGPUs is set if it has a limit for any.
	HasGPUs bool
	// Lost is the device that the agent misses.
	Lost Signal
	// RecoveryTime is how long the worker must be healthy before it resumes.
	RecoveryTime time.Duration
	// MayReboot is set if another Pod would take its place, and slurm.manage-node is not false.
	MayReboot bool

	Memory Memory
	Slurmd Slurmd
}

// Stage is how far a Pod has come.
type Stage int

// The stages.
const (
	// Running is a Pod whose Slurm container runs.
	Running Stage = iota
	// Gated is an elastic worker's Pod, behind its scheduling gate.
	Gated
	Unscheduled
	// AtGate is a Pod whose init container waits for the configuration, the key or slurmctld.
	AtGate
	// Pending is a Pod whose Slurm container does not run for any other reason.
	Pending
	// Ended is a Pod that has ended for good, or that no longer exists.
	Ended
)

// Cordon is the state of a Pod's Node.
type Cordon int

// The states of a Node.
const (
	CordonUnknown Cordon = iota
	Schedulable
	// Cordoned is also a Node that an autoscaler is about to remove.
	Cordoned
)

// Failure is why a worker needs a person. The zero Failure is none.
type Failure struct {
	Reason  api.FailureReason
	Message string
}

// Slurmd is what is known of the Pod's slurmd. Only the agent knows more than Since.
type Slurmd struct {
	// Since is a time before its start, and after that of any earlier slurmd. It is zero until slurmd can have registered.
	Since time.Time
	// Running is set while its process exists, and PortTaken while any process listens on its port in the Pod's network.
	Running, PortTaken bool
	// Dynamic is set if it makes its own record, as slurmd -Z does.
	Dynamic bool
	// New is set from its start until the agent has had nothing more to do for it.
	New bool
	// Late is set once it has had enough time to register.
	Late bool
	// Stopped is set once the container is ending, and slurmd will not start again.
	Stopped bool
	// HasSteps is set while a job has processes in the container.
	HasSteps bool

	// Managed is false if slurm.manage-node is.
	Managed bool
	// Fresh is set from the container's start until its record is prepared. No job can have run in it until then.
	Fresh bool
	// NameIsGuess is set while a script has yet to show the name that it gives slurmd.
	NameIsGuess bool
}
