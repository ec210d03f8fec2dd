package api

// Condition is the type of a condition that the worker controller sets on a worker Pod.
type Condition string

// The conditions.
const (
	// TakesJobs is `True` for an idle or a busy worker, and `Unknown` while Slurm does not answer.
	// Its reason is the worker's state with a capital letter, and its message is Slurm's reason.
	TakesJobs Condition = "slurmgate.io/TakesJobs"
	// Held is `True` while a drain keeps jobs off the worker. Its reason says whose drain that is.
	Held Condition = "slurmgate.io/Held"
	// Failing is `True` while the worker needs a person to repair it.
	Failing Condition = "slurmgate.io/Failing"
	// Outdated is `True` while the Pod of an `OnDelete` StatefulSet has an old template. Its reason says what the rollout does about that.
	Outdated Condition = "slurmgate.io/Outdated"
	// Unhealthy is `True` while the worker's machine or one of its devices has a fault, and while it recovers. Its message names the signal.
	Unhealthy Condition = "slurmgate.io/Unhealthy"
	// Maintenance is `True` while the Pod's Node has a notice of maintenance, or of its end.
	Maintenance Condition = "slurmgate.io/Maintenance"
	// SlurmDrain is `True` while a health check, a prolog, an epilog, a lost device or an admin has drained the worker on this Node.
	// Its message is Slurm's reason. The name is Slinky's, which NVSentinel reads.
	SlurmDrain Condition = "SlurmNodeStateDrain"
)

// Conditions lists every Condition.
var Conditions = []Condition{TakesJobs, Held, Failing, Outdated, Unhealthy, Maintenance, SlurmDrain}

// HoldReason is the reason of the condition Held.
type HoldReason string

// The reasons for Held.
const (
	// HeldByAdmin is a drain that a person or a script has set. slurmgate never lifts it.
	HeldByAdmin HoldReason = "Admin"
	// HeldForMachine is Slurm's drain after a failed prolog, epilog or kill. It is lifted when the worker leaves that Node.
	HeldForMachine HoldReason = "MachineFault"
	// HeldForSlurmd is Slurm's drain for a slurmd that was silent, restarted or reported too little. It is lifted for the next slurmd.
	HeldForSlurmd HoldReason = "SlurmdFault"
	// HeldForCordon means that the Pod's Node is cordoned, or about to be removed.
	HeldForCordon HoldReason = "Cordoned"
	// HeldForHealth means that the Pod's Node or one of its devices has a fault, or had one within `slurm.recovery-time`.
	HeldForHealth HoldReason = "Unhealthy"
	// HeldForEnding means that the Pod's machine is about to go, for instance after a spot notice.
	HeldForEnding HoldReason = "MachineEnding"
	// HeldForShortage means that a worker of the elastic worker's StatefulSet has just got no machine. The message says why, and when it is tried again.
	HeldForShortage HoldReason = "NoMachine"
	// HeldForReboot means that `scontrol reboot` has asked for a new Pod.
	HeldForReboot HoldReason = "Rebooting"
	// HeldForRollout means that the Pod is outdated, and is about to be replaced.
	HeldForRollout HoldReason = "Rollout"
	// HeldForTermination means that the Pod is deleted, and waits for its jobs.
	HeldForTermination HoldReason = "Terminating"
	// HeldForNewShape means that Slurm's record does not have the new Pod's CPUs, memory, GPUs and features yet.
	HeldForNewShape HoldReason = "NewShape"
	// HeldForRestart means that slurmd has ended, and the next one has not registered yet.
	HeldForRestart HoldReason = "Restarting"
)

// FailureReason is the reason of the condition Failing.
type FailureReason string

// The reasons for Failing.
const (
	// FailedPull means that the kubelet cannot pull an image that slurmd needs to start.
	FailedPull FailureReason = "ImageNotPulled"
	// FailedContainer means that the Slurm container, or an init container, ends or cannot be created.
	FailedContainer FailureReason = "ContainerFailing"
	// FailedScheduling means that the Pod has fitted no Node for 15 minutes.
	FailedScheduling FailureReason = "Unschedulable"
	// FailedGate means that the gate has waited for a minute, although slurmctld serves. Its log says for what.
	FailedGate FailureReason = "GateClosed"
	// FailedRegistration means that the Slurm container has run for a minute, and slurmd has not registered. A wrong key is the usual cause.
	FailedRegistration FailureReason = "NotRegistered"
	// FailedValidation means that slurmd registered with less than its node declares.
	FailedValidation FailureReason = "Invalid"
	// FailedResponse means that Slurm has set the node down, because slurmd did not answer.
	FailedResponse FailureReason = "NotResponding"
	// FailedWake means that an elastic worker of this template did not register within `ResumeTimeout`, and none has ever registered.
	FailedWake FailureReason = WakeFailed
	// FailedPowerSaving means that Slurm cannot wake the elastic worker, for instance because slurm.conf lacks a line.
	FailedPowerSaving FailureReason = "CannotWake"
)

// UpdateReason is the reason of the condition Outdated.
type UpdateReason string

// The reasons for Outdated.
const (
	// UpdateWaiting is a Pod that waits for its turn, because `slurm.max-unavailable` is used up.
	UpdateWaiting UpdateReason = "Waiting"
	// UpdateDraining is a Pod that is replaced as soon as it has no job.
	UpdateDraining UpdateReason = "Draining"
	// UpdateHalted is a Pod that stays because a new Pod fails. The message names that Pod.
	UpdateHalted UpdateReason = "RolloutHalted"
	// UpdateManual is a Pod that nothing replaces, because its template lacks `slurm.max-unavailable`.
	UpdateManual UpdateReason = "Manual"
)
