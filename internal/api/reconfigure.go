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
	// ReconfiguredAgain means that the reconfigure was repeated, in case a kubelet was slow to deliver the files.
	ReconfiguredAgain ConfigEvent = "ReconfiguredAgain"
	// ConfigInEffect means that no reconfigure was needed: the edit was undone, or slurmctld has restarted with it.
	ConfigInEffect ConfigEvent = "ConfigInEffect"
	// PodsNotUpdated means that the named Pods may still have the old files.
	PodsNotUpdated ConfigEvent = "PodsNotUpdated"
	// ConfigInvalid means that the edit has a mistake, at the named line, and is not applied.
	ConfigInvalid ConfigEvent = "ConfigInvalid"
	// RestartNeeded means that the edit is not applied until the named daemons restart.
	RestartNeeded ConfigEvent = "RestartNeeded"
	// ConfigMapMissing means that Slurm is left alone until the ConfigMap is back. This Event is on the controller's Pod.
	ConfigMapMissing ConfigEvent = "ConfigMapMissing"
	// ReconfigureWaiting means that the edit waits for slurmctld, for a kubelet, or for the file `ready`.
	ReconfigureWaiting ConfigEvent = "ReconfigureWaiting"
	// ReconfigureFailed means that slurmctld refused, has another file, or has not come back. It is tried again after 5 s, after 2
	// minutes, and after the next edit.
	ReconfigureFailed ConfigEvent = "ReconfigureFailed"
)
