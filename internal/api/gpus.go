package api

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/slurmgate/slurmgate/internal/hardware"
)

// The variables that run-slurmd reads.
const (
	// GPUsVariable says which GPUs Kubernetes allocated, as FormatGPUs writes them.
	GPUsVariable = "SLURMGATE_GPUS"
	// NodeConfVariable is a value for slurmd's --conf.
	NodeConfVariable = "SLURMGATE_NODE_CONF"
)

// GPUsTakenAnnotation says why a worker declares no GPU although it can open some: another worker has declared them.
const GPUsTakenAnnotation = "slurmgate.io/gpus-taken"

// AllGPUs is the Count of a privileged container that has no GPU limit or claim, and so sees all of its Node's.
const AllGPUs = -1

const noGPUs, allGPUs = "none", "all"

// GPUAllocation is so many units of one kind of GPU. Time-sliced units count one each, so they may be fewer cards.
type GPUAllocation struct {
	Vendor hardware.Vendor
	// Type is what a job asks Slurm for, such as h100, 1g.10gb or mi300x_cpx; empty if that is not known.
	Type  string
	Count int
	// Shared is set if a unit is a time-sliced or MPS replica, so that other Pods may have the same GPU.
	Shared bool
}

const sharedWord = "shared"

// SharedType returns the type of a GPU that other Pods may have too, such as h100_shared.
func SharedType(plain string) string { return strings.TrimPrefix(plain+"_"+sharedWord, "_") }

// String returns VENDOR:TYPE:COUNT.
func (a GPUAllocation) String() string {
	count := strconv.Itoa(a.Count)
	if a.Count == AllGPUs {
		count = allGPUs
	}
	if a.Shared {
		a.Type = SharedType(a.Type)
	}
	return string(a.Vendor) + ":" + a.Type + ":" + count
}

// FormatGPUs returns a sorted, comma-separated list, or "none".
func FormatGPUs(allocations []GPUAllocation) string {
	if len(allocations) == 0 {
		return noGPUs
	}
	items := make([]string, len(allocations))
	for i, allocation := range allocations {
		items[i] = allocation.String()
	}
	slices.Sort(items)
	return strings.Join(items, ",")
}

var gpuPattern = regexp.MustCompile(`^([a-z]+):([a-z0-9][a-z0-9._-]*)?:(all|[1-9][0-9]{0,8})$`)

// ParseGPUs reads what FormatGPUs wrote, in any letter case and with spaces around its items.
func ParseGPUs(text string) ([]GPUAllocation, error) {
	if text = strings.ToLower(strings.TrimSpace(text)); text == noGPUs {
		return nil, nil
	}
	var allocations []GPUAllocation
	for item := range strings.SplitSeq(text, ",") {
		parts := gpuPattern.FindStringSubmatch(strings.TrimSpace(item))
		if parts == nil || !slices.Contains(hardware.Vendors, hardware.Vendor(parts[1])) {
			return nil, fmt.Errorf("%.80q is not VENDOR:TYPE:COUNT; write it like nvidia:h100:2, amd::all or intel:gaudi2:8, or write %s", item, noGPUs)
		}
		count, err := strconv.Atoi(parts[3])
		if err != nil {
			count = AllGPUs
		}
		plain, shared := strings.CutSuffix("_"+parts[2], "_"+sharedWord)
		allocations = append(allocations, GPUAllocation{hardware.Vendor(parts[1]), strings.TrimPrefix(plain, "_"), count, shared})
	}
	return allocations, nil
}
