// Package gpuworkers is a table of simulated containers, each with what Slurm must be told of it.
// run-slurmd's own tests use it, and the end-to-end tests give each case to a real slurmd.
package gpuworkers

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/test/machines"
)

// Case is a container on a host.
type Case struct {
	Name string
	// machine is from package machines. labels and limits are words like a=b.
	machine, labels, limits string
	privileged              bool
	files                   files
	// onlyInProc is the one card that the legacy hook leaves in /proc.
	onlyInProc string
	// fromCDI are the devices that CDI adds to those of a privileged container, in its order.
	fromCDI string
	// Env is a variable that the runtime sets.
	Env string

	// Gres and Files are what Slurm must have, in its order. Warning is a part of the only warning.
	Gres, Files, Warning string
	// Job asks for GPUs, and Sees is the variable that it must get.
	Job, Sees string
}

const migA100 = "nvidia2 nvidia-caps/nvidia-cap282 nvidia-caps/nvidia-cap283 nvidia-caps/nvidia-cap390 nvidia-caps/nvidia-cap391"

// Cases has each kind of GPU, and each way in which devices and limits disagree.
var Cases = []Case{
	{
		Name: "cdi", machine: "dgx-h100", limits: "nvidia.com/gpu=1 cpu=8", files: nvidia("nvidia5"), Env: "NVIDIA_VISIBLE_DEVICES=void",
		Gres: "gpu:h100:1", Files: "/dev/nvidia5", Job: "gpu:h100:1", Sees: "CUDA_VISIBLE_DEVICES=0",
	},
	{
		Name: "legacy-hook", machine: "dgx-h100", limits: "nvidia.com/gpu=1 cpu=4", files: nvidia("nvidia1"), onlyInProc: "0000:43:00.0",
		Gres: "gpu:h100:1", Files: "/dev/nvidia1", Job: "gpu:1", Sees: "CUDA_VISIBLE_DEVICES=0",
	},
	{
		Name: "legacy-hook-socket-1", machine: "dgx-h100", limits: "nvidia.com/gpu=1 cpu=16", files: nvidia("nvidia6"), onlyInProc: "0000:d1:00.0",
		Gres: "gpu:h100:1", Files: "/dev/nvidia6", Job: "gpu:1", Sees: "CUDA_VISIBLE_DEVICES=0",
	},
	{
		Name: "both-sockets", machine: "dgx-h100", limits: "nvidia.com/gpu=2 cpu=224", files: nvidia("nvidia3 nvidia4"),
		Gres: "gpu:h100:2", Files: "/dev/nvidia3 /dev/nvidia4", Job: "gpu:h100:2", Sees: "CUDA_VISIBLE_DEVICES=0,1",
	},
	{Name: "no-gpu", machine: "dgx-h100", limits: "cpu=4", Gres: "gpu:0"},
	{
		Name: "cuda-image-without-a-limit", machine: "dgx-h100", files: nvidia("nvidia0 nvidia1"), Env: "NVIDIA_VISIBLE_DEVICES=all",
		Gres: "gpu:0", Warning: "given 0 GPUs of nvidia, and its container has 2; declaring 0",
	},
	{
		Name: "time-sliced", machine: "dgx-h100", labels: "nvidia.com/gpu.replicas=4", limits: "nvidia.com/gpu=2 cpu=4", files: nvidia("nvidia7"),
		Gres: "gpu:h100_shared:1,shard:2", Files: "/dev/nvidia7", Job: "shard:2", Sees: "CUDA_VISIBLE_DEVICES=0",
	},
	{
		Name: "replicas-of-two-cards", machine: "dgx-h100", limits: "nvidia.com/gpu.shared=3 cpu=4", files: nvidia("nvidia6 nvidia7"),
		Gres: "gpu:h100_shared:2,shard:3", Files: "/dev/nvidia6 /dev/nvidia7", Job: "gpu:h100_shared:2", Sees: "CUDA_VISIBLE_DEVICES=0,1",
	},
	{
		Name: "shards", machine: "dgx-h100", limits: "nvidia.com/gpu=2 cpu=4", files: nvidia("nvidia2 nvidia3"), Env: "SLURMGATE_SHARDS=4",
		Gres: "gpu:h100:2,shard:8", Files: "/dev/nvidia2 /dev/nvidia3", Job: "shard:4", Sees: "CUDA_VISIBLE_DEVICES=0",
	},
	{
		Name: "shards-of-amd", machine: "mi300x", limits: "amd.com/gpu=1 cpu=4", files: join(mi300x("SPX", 1), devices("dri/card2 dri/renderD136")), Env: "SLURMGATE_SHARDS=2",
		Gres: "gpu:mi300x:1,shard:2", Files: "/dev/dri/renderD136", Job: "shard:1", Sees: "ROCR_VISIBLE_DEVICES=0",
	},
	{
		Name: "shards-of-a-slice", machine: "a100-mig", limits: "nvidia.com/mig-1g.10gb=1 cpu=4", files: nvidia("nvidia2 nvidia-caps/nvidia-cap390 nvidia-caps/nvidia-cap391"), Env: "SLURMGATE_SHARDS=2",
		Gres: "gpu:1g.10gb:1,shard:2", Files: "/dev/nvidia2,/dev/nvidia-caps/nvidia-cap390,/dev/nvidia-caps/nvidia-cap391", Job: "shard:1", Sees: "CUDA_VISIBLE_DEVICES=0",
	},
	{Name: "no-runtime", machine: "dgx-h100", limits: "nvidia.com/gpu=1", Gres: "gpu:0", Warning: "check the device plugin and the runtime class"},
	{
		Name: "privileged", machine: "dgx-h100", privileged: true, files: nvidia("nvidia0 nvidia1 nvidia2 nvidia3 nvidia4 nvidia5 nvidia6 nvidia7"),
		Gres: "gpu:h100:8", Files: "/dev/nvidia0 /dev/nvidia1 /dev/nvidia2 /dev/nvidia3 /dev/nvidia4 /dev/nvidia5 /dev/nvidia6 /dev/nvidia7",
		Job: "gpu:h100:8", Sees: "CUDA_VISIBLE_DEVICES=0,1,2,3,4,5,6,7",
	},
	{
		Name: "privileged-with-a-limit", machine: "dgx-h100", privileged: true, limits: "nvidia.com/gpu=1", files: nvidia("nvidia0 nvidia1"),
		Env:  "NVIDIA_VISIBLE_DEVICES=GPU-00000000-0000-0000-0000-000000000000",
		Gres: "gpu:h100:1", Files: "/dev/nvidia0", Job: "gpu:1", Sees: "CUDA_VISIBLE_DEVICES=0",
	},
	{
		Name: "privileged-under-cdi", machine: "dgx-h100", privileged: true, limits: "nvidia.com/gpu=2", files: nvidia("nvidia0 nvidia1 nvidia2 nvidia3"),
		fromCDI: "nvidia-modeset nvidia-uvm nvidia-uvm-tools nvidiactl nvidia3 nvidia1", Env: "NVIDIA_VISIBLE_DEVICES=void",
		Gres: "gpu:h100:2", Files: "/dev/nvidia1 /dev/nvidia3", Job: "gpu:2", Sees: "CUDA_VISIBLE_DEVICES=0,1",
	},
	{
		Name: "privileged-with-a-slice", machine: "a100-mig", privileged: true, limits: "nvidia.com/mig-1g.10gb=1", files: nvidia("nvidia0 " + migA100),
		fromCDI: "nvidiactl nvidia2 nvidia-caps/nvidia-cap390 nvidia-caps/nvidia-cap391",
		Gres:    "gpu:1g.10gb:1", Files: "/dev/nvidia2,/dev/nvidia-caps/nvidia-cap390,/dev/nvidia-caps/nvidia-cap391", Job: "gpu:1", Sees: "CUDA_VISIBLE_DEVICES=0",
	},
	{
		Name: "privileged-without-a-sign", machine: "dgx-h100", privileged: true, limits: "nvidia.com/gpu=1", files: nvidia("nvidia0 nvidia1"),
		Gres: "gpu:0", Warning: "has 2; declaring 0",
	},
	{
		Name: "mig-mixed", machine: "a100-mig", limits: "nvidia.com/mig-1g.10gb=1 cpu=4", files: nvidia("nvidia2 nvidia-caps/nvidia-cap390 nvidia-caps/nvidia-cap391"),
		Gres: "gpu:1g.10gb:1", Files: "/dev/nvidia2,/dev/nvidia-caps/nvidia-cap390,/dev/nvidia-caps/nvidia-cap391", Job: "gpu:1g.10gb:1", Sees: "CUDA_VISIBLE_DEVICES=0",
	},
	{
		Name: "mig-single", machine: "a100-mig", labels: "nvidia.com/mig.strategy=single nvidia.com/gpu.product=NVIDIA-A100-SXM4-80GB-MIG-3g.40gb",
		limits: "nvidia.com/gpu=2 cpu=8", files: nvidia(migA100), Gres: "gpu:3g.40gb:2", Job: "gpu:3g.40gb:2", Sees: "CUDA_VISIBLE_DEVICES=0,1",
		Files: "/dev/nvidia2,/dev/nvidia-caps/nvidia-cap282,/dev/nvidia-caps/nvidia-cap283 /dev/nvidia2,/dev/nvidia-caps/nvidia-cap390,/dev/nvidia-caps/nvidia-cap391",
	},
	{
		// The card with minor 2 is the first on the bus. No file says which slice has which profile.
		Name: "mig-and-cards", machine: "a100-mig", limits: "nvidia.com/mig-3g.40gb=1 nvidia.com/mig-1g.10gb=1 nvidia.com/gpu=1", files: nvidia("nvidia0 " + migA100),
		Gres: "gpu:mig:2,gpu:a100:1", Job: "gpu:a100:1", Sees: "CUDA_VISIBLE_DEVICES=2",
		Files: "/dev/nvidia2,/dev/nvidia-caps/nvidia-cap282,/dev/nvidia-caps/nvidia-cap283 /dev/nvidia2,/dev/nvidia-caps/nvidia-cap390,/dev/nvidia-caps/nvidia-cap391 /dev/nvidia0",
	},
	{
		Name: "vgpu", machine: "vgpu-a10", limits: "nvidia.com/gpu=1 cpu=4", files: nvidia("nvidia0"),
		Gres: "gpu:a10:1", Files: "/dev/nvidia0", Job: "gpu:a10:1", Sees: "CUDA_VISIBLE_DEVICES=0",
	},
	{
		Name: "amd", machine: "mi300x", limits: "amd.com/gpu=2 cpu=16", files: join(mi300x("SPX", 1), devices("dri/card2 dri/renderD136 dri/card8 dri/renderD184")),
		Gres: "gpu:mi300x:2", Files: "/dev/dri/renderD136 /dev/dri/renderD184", Job: "gpu:mi300x:1", Sees: "ROCR_VISIBLE_DEVICES=0",
	},
	{
		Name: "amd-privileged", machine: "mi300x", privileged: true, files: join(mi300x("SPX", 1), devices(renderNodes(128, 143))),
		Gres: "gpu:mi300x:2", Files: "/dev/dri/renderD128 /dev/dri/renderD136", Job: "gpu:2", Sees: "ROCR_VISIBLE_DEVICES=0,1",
	},
	{
		Name: "amd-partitions", machine: "mi300x", labels: "slurmgate.io/gpu.partition=cpx", limits: "amd.com/cpx_nps4=3 cpu=8",
		files: join(mi300x("CPX", 8), devices(renderNodes(134, 136))),
		Gres:  "gpu:mi300x_cpx:3", Files: "/dev/dri/renderD134 /dev/dri/renderD135 /dev/dri/renderD136", Job: "gpu:mi300x_cpx:3", Sees: "ROCR_VISIBLE_DEVICES=0,1,2",
	},
	{
		Name: "intel", machine: "cpu-server", limits: "gpu.intel.com/i915=1 cpu=4",
		files: join(pciClass("drm/renderD128", "8086:0bda"), pciClass("drm/renderD129", "8086:0bda"), devices("dri/card2 dri/renderD129")),
		Gres:  "gpu:max_1100:1", Files: "/dev/dri/renderD129", Job: "gpu:max_1100:1", Sees: "ZE_AFFINITY_MASK=0",
	},
	{
		// The first accelerator is a processor's NPU.
		Name: "gaudi", machine: "gaudi2", limits: "habana.ai/gaudi=1 cpu=8",
		files: join(pciClass("accel/accel0", "8086:7d1d"), pciClass("accel/accel1", "1da3:1020"), pciClass("accel/accel2", "1da3:1020"), devices("accel/accel0 accel/accel2 accel/accel_controlD2")),
		Gres:  "gpu:gaudi2:1", Files: "/dev/accel/accel2", Job: "gpu:gaudi2:1", Sees: "SLURM_STEP_GPUS=0",
	},
}

// CPUs returns the container's limit, or zero.
func (c Case) CPUs() int64 { return new(quantities(c.limits)).Cpu().Value() }

// Write puts what the container sees of /dev, /proc and /sys below root, and returns the facts that the relay would give it.
func (c Case) Write(root string) (gres.Facts, error) {
	labels, err := machines.Extract(c.machine, root)
	for name, content := range join(h100Sockets(), ownDev, c.files) {
		path := filepath.Join(root, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644))
	}
	err = errors.Join(err, orderDevices(root, c.fromCDI))
	cards, _ := filepath.Glob(root + "/proc/driver/nvidia/gpus/*") // The pattern is valid.
	for _, card := range cards {
		if c.onlyInProc != "" && filepath.Base(card) != c.onlyInProc {
			err = errors.Join(err, os.RemoveAll(card))
		}
	}

	var node corev1.Node
	node.Labels, node.Status.Allocatable = pairs(labels+" "+c.labels), quantities("cpu=224")
	container := corev1.Container{Resources: corev1.ResourceRequirements{Limits: quantities(c.limits)}, SecurityContext: &corev1.SecurityContext{Privileged: &c.privileged}}
	return gres.HostOf(&node, nil).Facts(gres.ContainerOf(&corev1.Pod{}, &container), gres.Claimed{}), err
}

func pairs(words string) map[string]string {
	all := map[string]string{}
	for word := range strings.FieldsSeq(words) {
		key, value, _ := strings.Cut(word, "=")
		all[key] = value
	}
	return all
}

func quantities(words string) corev1.ResourceList {
	all := corev1.ResourceList{}
	for name, amount := range pairs(words) {
		all[corev1.ResourceName(name)] = resource.MustParse(amount)
	}
	return all
}
