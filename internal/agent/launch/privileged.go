package launch

import (
	"slices"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/devices"
	"github.com/slurmgate/slurmgate/internal/hardware"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// ownGPUs returns those of a privileged container's GPUs that Kubernetes has allocated to it, as far as NVIDIA's runtime or CDI shows that.
func ownGPUs(root devices.Root, getenv func(string) string, seen []devices.GPU, limit int) []devices.GPU {
	named := slurm.SplitList(getenv("NVIDIA_VISIBLE_DEVICES"))
	own := slices.DeleteFunc(slices.Clone(seen), func(d devices.GPU) bool { return !slices.Contains(named, d.UUID) })
	if len(own) > 0 {
		return own[:min(len(own), limit)]
	}
	// More than the limit did not come from the Pod's allocation.
	if own = slices.DeleteFunc(slices.Clone(seen), func(d devices.GPU) bool { return !root.IsFromCDI(d) }); len(own) <= limit {
		return own
	}
	return nil
}

// HideOthersGPUs takes the NVIDIA GPUs of other Pods out of a privileged container. Slurm numbers the worker's GPUs from zero,
// and CUDA numbers all that it can open, so the jobs of every such worker would otherwise run on the Node's first GPU.
func HideOthersGPUs(root devices.Root, getenv func(string) string) error {
	allocations, _ := api.ParseGPUs(getenv(api.GPUsVariable)) // Without a limit, no GPU is known to be another Pod's.
	seen, given := ofVendor(hardware.NVIDIA, root.GPUs(), allocations)
	if limit := unitsOf(given); limit > 0 && len(seen) > limit {
		if own := ownGPUs(root, getenv, seen, limit); len(own) > 0 {
			return root.KeepOnly(own)
		}
	}
	return nil
}
