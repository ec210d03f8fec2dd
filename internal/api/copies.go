package api

const (
	// CopyLabel is `true` on the accepted copies that the relay has made. It deletes no other.
	CopyLabel = "slurmgate.io/accepted-copy"
	// MaxCopies is the number of ConfigMaps that the relay follows for one Pod.
	MaxCopies = 32
	// RootCA is the ConfigMap that every Pod with a token mounts. It has no copy, and no gate waits for it.
	RootCA = "kube-root-ca.crt"
)

// CopyFailed means that the relay cannot write the ConfigMap's accepted copy, for instance because of a quota. New Pods wait for it.
const CopyFailed ConfigEvent = "CopyFailed"
