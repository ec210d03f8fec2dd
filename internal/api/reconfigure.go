package api

const (
	// RefreshAnnotation is what the worker controller changes on a Slurm Pod, to have the kubelet refresh its volumes.
	RefreshAnnotation = "slurmgate.io/config-refreshed"
	// ReconfigureLeasePrefix begins the name of the Lease in which it notes the configuration that Slurm runs with.
	ReconfigureLeasePrefix = "slurmgate-reconfigure-"
)

// ConfigEvent is the reason of an Event about an edit of the configuration.
type ConfigEvent string

// The reasons. Their values are stable, and docs/maintenance.md explains each.
const (
	Reconfigured       ConfigEvent = "Reconfigured"
	ReconfiguredAgain  ConfigEvent = "ReconfiguredAgain"
	ConfigInEffect     ConfigEvent = "ConfigInEffect"
	PodsNotUpdated     ConfigEvent = "PodsNotUpdated"
	ConfigInvalid      ConfigEvent = "ConfigInvalid"
	RestartNeeded      ConfigEvent = "RestartNeeded"
	ConfigMapMissing   ConfigEvent = "ConfigMapMissing"
	ReconfigureWaiting ConfigEvent = "ReconfigureWaiting"
	ReconfigureFailed  ConfigEvent = "ReconfigureFailed"
)
