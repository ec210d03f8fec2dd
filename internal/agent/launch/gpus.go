package launch

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/devices"
	"github.com/slurmgate/slurmgate/internal/hardware"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// gpu is one that the node declares.
type gpu struct {
	devices.GPU
	// slurmType is empty for all of a node's GPUs, or for none.
	slurmType string
}

// findGPUs returns the GPUs that the container has and that Kubernetes allocated to it, and those allocations.
func (l *Launcher) findGPUs() (gpus []gpu, allocations []api.GPUAllocation, err error) {
	if err := HideOthersGPUs(l.Root, l.Getenv); err != nil {
		l.warn("cannot hide the GPUs of other Pods from jobs: %v", err)
	}
	visible := l.Root.GPUs()
	if text := l.Getenv(api.GPUsVariable); text != "" {
		if allocations, err = api.ParseGPUs(text); err != nil {
			return nil, nil, fmt.Errorf("%s: %w", api.GPUsVariable, err)
		}
	} else {
		// Without node facts, the devices are all that is known.
		for _, device := range visible {
			allocations = append(allocations, api.GPUAllocation{Vendor: device.Vendor, Count: api.AllGPUs})
		}
	}
	for _, vendor := range hardware.Vendors {
		seen, given := ofVendor(vendor, visible, allocations)
		for i, device := range l.choose(vendor, seen, given) {
			if device.Files[0] != seen[i].Files[0] || len(gpus) != i {
				l.warn("Slurm calls %s GPU %d, and %s has another number for it; jobs may use the wrong GPU", device.Files[0], len(gpus), device.Runtime)
			}
			slurmType := typeOf(device, given)
			if mayBeShared(device, given) {
				slurmType = api.SharedType(slurmType)
			}
			gpus = append(gpus, gpu{device, slurmType})
		}
	}
	return l.keepNumbers(gpus), allocations, nil
}

func ofVendor(vendor hardware.Vendor, visible []devices.GPU, allocations []api.GPUAllocation) (seen []devices.GPU, given []api.GPUAllocation) {
	return slices.DeleteFunc(slices.Clone(visible), func(d devices.GPU) bool { return d.Vendor != vendor }),
		slices.DeleteFunc(slices.Clone(allocations), func(a api.GPUAllocation) bool { return a.Vendor != vendor })
}

// unitsOf adds up the allocations. The result may be api.AllGPUs.
func unitsOf(given []api.GPUAllocation) (units int) {
	for _, allocation := range given {
		if allocation.Count == api.AllGPUs {
			return api.AllGPUs
		}
		units += allocation.Count
	}
	return units
}

// mayBeShared is true for every card of a Pod that has replicas of cards, because nothing says which cards those are. The same holds for parts of cards.
func mayBeShared(device devices.GPU, given []api.GPUAllocation) bool {
	return slices.ContainsFunc(given, func(a api.GPUAllocation) bool {
		return a.Shared && (a.Type == "" || partitionType.MatchString(a.Type) == (device.Partition != ""))
	})
}

// choose returns those of a vendor's devices that are the Pod's.
func (l *Launcher) choose(vendor hardware.Vendor, seen []devices.GPU, given []api.GPUAllocation) []devices.GPU {
	limit := unitsOf(given)
	disagreement := fmt.Sprintf("the Pod was given %s of %s, and its container has %d", plural(limit, "GPU"), vendor, len(seen))
	areReplicas := len(seen) > 0 && slices.ContainsFunc(given, func(a api.GPUAllocation) bool { return a.Shared })
	switch {
	case limit == api.AllGPUs:
		return withoutIntegrated(seen)
	case len(seen) == limit, len(seen) < limit && areReplicas:
		return seen
	case len(seen) < limit:
		l.warn("%s; declaring %d. Shared units of one card count once. Otherwise check the device plugin and the runtime class", disagreement, len(seen))
		return seen
	case limit == 0:
		l.warn("%s; declaring 0. If another worker has declared them, the Pod's annotation %s says so", disagreement, api.GPUsTakenAnnotation)
		return nil
	}
	// Any other would also be declared by the Pod that has it.
	own := ownGPUs(l.Root, l.Getenv, seen, limit)
	l.warn("%s; declaring %d, which are known to be its own. Is the container privileged?", disagreement, len(own))
	return own
}

// withoutIntegrated leaves out what the catalog lacks, such as a processor's own graphics, if there are cards beside it.
func withoutIntegrated(seen []devices.GPU) []devices.GPU {
	known := slices.DeleteFunc(slices.Clone(seen), func(d devices.GPU) bool { return d.Model == "" && d.Runtime != devices.CUDA })
	if len(known) == 0 {
		return seen
	}
	return known
}

// partitionType matches a MIG profile such as 1g.10gb or 1c.3g.20gb, and a type of AMD's such as mi300x_cpx.
var partitionType = regexp.MustCompile(`^\d+[cg]\.|(^|_)[a-z]px$`)

// typeOf takes the device's word for it, and else Kubernetes', if that has only one for such a device.
func typeOf(device devices.GPU, given []api.GPUAllocation) string {
	model := strings.ReplaceAll(device.Model, "-", "_")
	if model != "" && device.Partition != devices.MIG {
		return strings.TrimSuffix(model+"_"+device.Partition, "_")
	}
	var types []string
	for _, allocation := range given {
		if partitionType.MatchString(allocation.Type) == (device.Partition != "") && !slices.Contains(types, allocation.Type) {
			types = append(types, allocation.Type)
		}
	}
	if len(types) != 1 {
		types = []string{""}
	}
	return cmp.Or(types[0], device.Partition, string(device.Vendor))
}

// keepNumbers drops the types if they alternate. Slurm numbers GPUs type by type, so a job would get another's.
func (l *Launcher) keepNumbers(gpus []gpu) []gpu {
	var runs []string
	for _, g := range gpus {
		runs = append(runs, g.slurmType)
	}
	runs = slices.Compact(runs)
	if len(slices.Compact(slices.Sorted(slices.Values(runs)))) < len(runs) {
		l.warn("the GPUs' types alternate (%s), which Slurm cannot number; declaring them without types", strings.Join(runs, ", "))
		for i := range gpus {
			gpus[i].slurmType = ""
		}
	}
	return gpus
}

// withGres always names gpu, or Slurm 26.05 would add what it detects on the host. The user's other resources stay.
func (l *Launcher) withGres(node nodeConf, gpus []gpu, shards int) nodeConf {
	var items []string
	for count, i := 1, 0; i < len(gpus); count, i = count+1, i+1 {
		if i+1 == len(gpus) || gpus[i+1].slurmType != gpus[i].slurmType {
			items, count = append(items, fmt.Sprint(strings.TrimSuffix("gpu:"+gpus[i].slurmType, ":"), ":", count)), 0
		}
	}
	if len(items) == 0 {
		items = []string{"gpu:0"}
	}
	if shards > 0 {
		items = append(items, fmt.Sprint("shard:", shards))
	}
	for _, item := range slurm.SplitList(node.get("Gres")) {
		if name, _, _ := strings.Cut(item, ":"); strings.EqualFold(name, "gpu") {
			l.warn("%s in --conf is ignored: the GPUs are those that the container has", item)
		} else if shards > 0 && strings.EqualFold(name, "shard") {
			l.warn("%s in --conf is ignored: slurm.shards sets the number", item)
		} else {
			items = append(items, item)
		}
	}
	return append(node.without("Gres"), "Gres="+strings.Join(items, ","))
}

func describe(gpus []gpu) string {
	if len(gpus) == 0 {
		return "no GPU"
	}
	var files []string
	for _, g := range gpus {
		files = append(files, g.Files[len(g.Files)-1])
	}
	return fmt.Sprintf("%s (%s)", plural(len(gpus), "GPU"), strings.Join(files, ", "))
}
