// Package labels names every label that slurmgate writes or selects on.
package labels

// Key is a label's full name.
type Key string

// Prefix begins every key but those of partitions.
const Prefix = "slurmgate.io/"

// True is the value of a label that only says that something is there.
const True = "true"

// The labels of a Pod.
const (
	// Role is the Pod's `slurm.role`, on every injected Pod.
	Role Key = Prefix + "role"
	// State is a worker's state in Slurm, on the Pods that a worker controller manages.
	State Key = Prefix + "state"
)

// The labels of a Node. "make docs" copies each comment into the reference.
const (
	// Detected is `true` on every Node where the node source has run.
	Detected Key = Prefix + "detected"

	// GPUPresent is `true` for an NVIDIA or AMD GPU, an Intel data-centre or Arc Pro GPU, or a Gaudi.
	GPUPresent Key = Prefix + "gpu.present"
	// GPUVendor is `nvidia`, `amd` or `intel`. With several vendors, this and the next labels are about the vendor of the largest
	// card.
	GPUVendor Key = Prefix + "gpu.vendor"
	// GPUModel is the model, such as `h100`. It is absent for mixed or unknown models. `gpu.model.MODEL` counts the cards of each
	// model.
	GPUModel Key = Prefix + "gpu.model"
	// GPUProduct is the driver's name, such as `NVIDIA-H100-80GB-HBM3`. It is absent for mixed products.
	GPUProduct Key = Prefix + "gpu.product"
	// GPUCount is the number of PCI devices, not of slices. A K80, an MI250 or a Flex 140 is two.
	GPUCount Key = Prefix + "gpu.count"
	// GPUMemory is the nominal size of the smallest GPU, partition or vGPU. It is absent with MIG, on a Jetson, or if a size is
	// unknown.
	GPUMemory Key = Prefix + "gpu.memory-gb"
	// GPUFamily is the architecture, such as `hopper` or `cdna3`. It is absent for mixed families.
	GPUFamily Key = Prefix + "gpu.family"
	// GPUCompute is the lowest CUDA compute capability, times ten, such as `90`.
	GPUCompute Key = Prefix + "gpu.compute"
	// GPUDriver is the version of the loaded driver. It is absent on a Jetson, and for a module that came with the kernel.
	GPUDriver Key = Prefix + "gpu.driver"
	// GPUVFIO is the number of cards bound to `vfio-pci`. No other label counts them.
	GPUVFIO Key = Prefix + "gpu.vfio-count"

	// GPUMIG is `true` if a card has MIG instances.
	GPUMIG Key = Prefix + "gpu.mig"
	// GPUPartition is the finest AMD compute partition mode in use: `cpx`, `qpx`, `tpx` or `dpx`.
	GPUPartition Key = Prefix + "gpu.partition"
	// GPUVirtual is `true` for an NVIDIA vGPU.
	GPUVirtual Key = Prefix + "gpu.vgpu"

	// CUDAVersion is the newest CUDA that the driver and every GPU support, such as `12.4`. On a Jetson it is the host's toolkit.
	CUDAVersion Key = Prefix + "cuda.version"
	// CUDACode is the same version as 1000 × major + 10 × minor, such as `12040`.
	CUDACode Key = Prefix + "cuda.code"
	// CUDAToolkit is the version of the host's toolkit in `/usr/local/cuda*` or `/opt/cuda`.
	CUDAToolkit Key = Prefix + "cuda.toolkit"
	// ROCmVersion is the version of the host's `/opt/rocm*`.
	ROCmVersion Key = Prefix + "rocm.version"

	// StorageLocal is the size of all local disks, in decimal GB. Network, virtual and removable disks do not count.
	StorageLocal Key = Prefix + "storage.local-gb"
	// NetworkRate is the rate of the fastest active RDMA port.
	NetworkRate Key = Prefix + "network.gbps"

	// Locality is `cloud` if DMI names a provider, `edge` for a device-tree board, and otherwise `on-prem`.
	Locality Key = Prefix + "locality"
	// LocalityProvider is the cloud, such as `aws`, `gcp` or `azure`.
	LocalityProvider Key = Prefix + "locality.provider"

	// WorkloadManager is `slurm` on each Node that has an entry in the node config.
	WorkloadManager Key = Prefix + "workload-manager"
)

// The labels of skippy-daemon, for the schedulers that read them.
const (
	// SkippyCUDA is the major version of the host's CUDA toolkit.
	SkippyCUDA Key = "capability.skippy.io/nvidia-cuda"
	// SkippyGPU is present, with an empty value, on a Node with an NVIDIA GPU.
	SkippyGPU Key = "capability.skippy.io/nvidia-gpu"

	// SkippyStorage is present on a Node that runs a storage Pod.
	SkippyStorage Key = "data.skippy.io/storage-node"
	// SkippyLocality is `edge` on every Node that has no other value. If you change it, your value stays until `--skippy` is turned off.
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
	// NVMe is a local NVMe disk, which also counts as an SSD.
	NVMe StorageKind = "nvme"
	// SSD is a local solid-state disk.
	SSD StorageKind = "ssd"
	// HDD is a local spinning disk.
	HDD StorageKind = "hdd"
	// NFS is an NFS share that is mounted on the host. An automounted share counts only while it is mounted.
	NFS StorageKind = "nfs"
	// Lustre is a Lustre mount.
	Lustre StorageKind = "lustre"
	// GPFS is a GPFS mount.
	GPFS StorageKind = "gpfs"
	// BeeGFS is a BeeGFS mount.
	BeeGFS StorageKind = "beegfs"
	// Ceph is a CephFS mount.
	Ceph StorageKind = "ceph"
	// Weka is a WEKA mount.
	Weka StorageKind = "weka"
	// Object is a storage Pod, such as MinIO, on the Node.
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
	// InfiniBand is an active InfiniBand port. The ports that manage NVLink do not count.
	InfiniBand NetworkKind = "infiniband"
	// RoCE is an active RoCE port. Soft-RoCE, iWARP and Azure's Accelerated Networking do not count.
	RoCE NetworkKind = "roce"
	// EFA is an active port of AWS's Elastic Fabric Adapter.
	EFA NetworkKind = "efa"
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
