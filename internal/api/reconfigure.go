package api

const (
	// RefreshAnnotation is what the worker controller changes on a Slurm Pod, to have the kubelet refresh its volumes.
	RefreshAnnotation = "slurmgate.io/config-refreshed"
	// ReconfigureLeasePrefix begins the name of the Lease in which it notes the configuration that Slurm runs with.
	ReconfigureLeasePrefix = "slurmgate-reconfigure-"
)

// ConfigEvent is the reason of an Event about an edit of the configuration.
type ConfigEvent string

// The reasons. Their values are stable, and "make docs" copies each comment into the reference.
const (
	// Reconfigured means that slurmctld runs with the new slurm.conf, and has told every slurmd to read its files.
	Reconfigured ConfigEvent = "Reconfigured"
	// ConfigInEffect means that no reconfigure was needed: the edit was undone, or slurmctld has restarted with it.
	ConfigInEffect ConfigEvent = "ConfigInEffect"
	// PodsNotUpdated means that the named Pods may still have the old files, or get edits that are not accepted.
	PodsNotUpdated ConfigEvent = "PodsNotUpdated"
	// ConfigInvalid means that the edit has a mistake, at the named line, and is not applied.
	ConfigInvalid ConfigEvent = "ConfigInvalid"
	// RestartNeeded means that the edit is not applied until the named daemons restart.
	RestartNeeded ConfigEvent = "RestartNeeded"
	// WaitingForJobs means that the edit would end the named jobs. It goes through by itself once they are over.
	WaitingForJobs ConfigEvent = "WaitingForJobs"
	// ConfigRolledBack means that slurmctld could not run with the edit, and has the last good files again. The edit is not tried again
	// until the ConfigMap or the image changes.
	ConfigRolledBack ConfigEvent = "ConfigRolledBack"
	// ConfigMapMissing means that Pods keep the accepted files until the ConfigMap is back. This Event is on the controller's Pod.
	ConfigMapMissing ConfigEvent = "ConfigMapMissing"
	// ReconfigureWaiting means that the edit waits for slurmctld, for a kubelet, or for the file `ready`.
	ReconfigureWaiting ConfigEvent = "ReconfigureWaiting"
	// ReconfigureFailed means that slurmctld refused the reconfigure, or has another file. It is tried once more after 5 s.
	ReconfigureFailed ConfigEvent = "ReconfigureFailed"
)
