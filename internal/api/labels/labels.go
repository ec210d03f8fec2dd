// Package labels names every label that slurmgate writes or selects on.
package labels

// Key is a label's full name.
type Key string

// Prefix begins every key but those of partitions.
const Prefix = "slurmgate.io/"

// True is the value of a label that only says that something is there.
const True = "true"

// Role is on every injected Pod.
const Role Key = Prefix + "role"

// State is on the worker Pods that a worker controller manages.
const State Key = Prefix + "state"

// The labels of a Node. docs/labels.md explains each.
const (
	Detected Key = Prefix + "detected"

	GPUPresent Key = Prefix + "gpu.present"
	GPUVendor  Key = Prefix + "gpu.vendor"
	GPUModel   Key = Prefix + "gpu.model"
	GPUProduct Key = Prefix + "gpu.product"
	GPUCount   Key = Prefix + "gpu.count"
	GPUMemory  Key = Prefix + "gpu.memory-gb"
	GPUFamily  Key = Prefix + "gpu.family"
	GPUCompute Key = Prefix + "gpu.compute"
	GPUDriver  Key = Prefix + "gpu.driver"
	GPUVFIO    Key = Prefix + "gpu.vfio-count"

	GPUMIG       Key = Prefix + "gpu.mig"
	GPUPartition Key = Prefix + "gpu.partition"
	GPUVirtual   Key = Prefix + "gpu.vgpu"

	CUDAVersion Key = Prefix + "cuda.version"
	CUDACode    Key = Prefix + "cuda.code"
	CUDAToolkit Key = Prefix + "cuda.toolkit"
	ROCmVersion Key = Prefix + "rocm.version"

	StorageLocal Key = Prefix + "storage.local-gb"
	NetworkRate  Key = Prefix + "network.gbps"

	Locality         Key = Prefix + "locality"
	LocalityProvider Key = Prefix + "locality.provider"

	WorkloadManager Key = Prefix + "workload-manager"
)

// The labels of skippy-daemon, for the schedulers that read them.
const (
	SkippyCUDA Key = "capability.skippy.io/nvidia-cuda"
	SkippyGPU  Key = "capability.skippy.io/nvidia-gpu"

	SkippyStorage  Key = "data.skippy.io/storage-node"
	SkippyLocality Key = "locality.skippy.io/type"
)

// Feature is the key by which an admin gives a node's workers a Slurm feature of any name.
func Feature(name string) Key { return Prefix + "feature." + Key(name) }

// GPUModelCount is the key whose value counts the cards of one model.
func GPUModelCount(model string) Key { return GPUModel + "." + Key(model) }

// StorageKind is a kind of local disk or shared storage.
type StorageKind string

// The kinds of storage.
const (
	NVMe   StorageKind = "nvme"
	SSD    StorageKind = "ssd"
	HDD    StorageKind = "hdd"
	NFS    StorageKind = "nfs"
	Lustre StorageKind = "lustre"
	GPFS   StorageKind = "gpfs"
	BeeGFS StorageKind = "beegfs"
	Ceph   StorageKind = "ceph"
	Weka   StorageKind = "weka"
	Object StorageKind = "object"
)

// StorageKinds lists every StorageKind.
var StorageKinds = []StorageKind{NVMe, SSD, HDD, NFS, Lustre, GPFS, BeeGFS, Ceph, Weka, Object}

// Key returns the label of the nodes that have this kind.
func (k StorageKind) Key() Key { return Prefix + "storage." + Key(k) }

// NetworkKind is a kind of RDMA network.
type NetworkKind string

// The kinds of network.
const (
	InfiniBand NetworkKind = "infiniband"
	RoCE       NetworkKind = "roce"
	EFA        NetworkKind = "efa"
)

// NetworkKinds lists every NetworkKind.
var NetworkKinds = []NetworkKind{InfiniBand, RoCE, EFA}

// Key returns the label of the nodes that have this kind.
func (k NetworkKind) Key() Key { return Prefix + "network." + Key(k) }

// Site is a value of the Locality label.
type Site string

// The sites.
const (
	Edge   Site = "edge"
	Cloud  Site = "cloud"
	OnPrem Site = "on-prem"
)

// Sites lists every Site.
var Sites = []Site{Edge, Cloud, OnPrem}
