package api

import "time"

// The annotations that an admin can give a Node.
const (
	// IgnoreHealthAnnotation is "true", or a list of the signals that do not count on this Node.
	IgnoreHealthAnnotation = "slurmgate.io/ignore-health"
	// MaintenanceAnnotation is the time at which maintenance of the Node starts.
	MaintenanceAnnotation = "slurmgate.io/maintenance"
)

// The defaults of slurm.recovery-time and slurm.max-unhealthy.
const (
	RecoveryTime = 5 * time.Minute
	MaxUnhealthy = "20%"
)

// HealthReason is the reason of the condition Unhealthy.
type HealthReason string

// The reasons for Unhealthy.
const (
	// NodeFault means that a condition, a taint or a label of the Pod's Node reports a fault.
	NodeFault HealthReason = "NodeFault"
	// DeviceFault means that the kubelet calls a device of this Pod unhealthy.
	DeviceFault HealthReason = "DeviceFault"
	// DeviceLost means that the worker's own check has missed a GPU or an RDMA port, now or within `slurm.recovery-time`.
	DeviceLost HealthReason = "DeviceLost"
	// Recovering means that the fault is no longer reported. The worker resumes once it has been healthy for `slurm.recovery-time`.
	Recovering HealthReason = "Recovering"
	// OverCap means that the worker has a fault and is not drained for it, because `slurm.max-unhealthy` others are.
	OverCap HealthReason = "OverCap"
)

// NoticeReason is the reason of the condition Maintenance.
type NoticeReason string

// The reasons for Maintenance.
const (
	// NoticeScheduled is maintenance at a known time. Slurm starts only the jobs that end before it.
	NoticeScheduled NoticeReason = "Scheduled"
	// NoticeImminent is a machine that is about to go. The worker drains, and its jobs get a signal.
	NoticeImminent NoticeReason = "Imminent"
	// NoticeUnreadable is a notice whose time cannot be read. It has no effect.
	NoticeUnreadable NoticeReason = "Unreadable"
)
