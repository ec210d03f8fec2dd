package gres

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/hardware"
)

type gpuResource struct {
	name   corev1.ResourceName
	vendor hardware.Vendor
	// models begins the names of the models that have a resource of their own.
	models string
}

// gpuResources are the device plugins' resources that count GPUs. A GPU is offered under the first that fits it.
var gpuResources = []gpuResource{
	{"nvidia.com/gpu", hardware.NVIDIA, ""},
	{"nvidia.com/gpu.shared", hardware.NVIDIA, ""},
	{"amd.com/gpu", hardware.AMD, ""},
	{"habana.ai/gaudi", hardware.Intel, "gaudi"},
	{"gpu.intel.com/i915", hardware.Intel, ""},
	{"gpu.intel.com/xe", hardware.Intel, ""},
}

const migPrefix = "nvidia.com/mig-"

// ResourceOf returns the name under which the vendor's device plugin offers a GPU.
func ResourceOf(gpu hardware.GPU) corev1.ResourceName {
	for _, r := range gpuResources {
		if r.vendor == gpu.Vendor && strings.HasPrefix(gpu.Model, r.models) {
			return r.name
		}
	}
	return ""
}

// HasGPUs reports whether the limits allocate a GPU that Slurm can be told of.
func HasGPUs(limits corev1.ResourceList) bool { return gresOf(limits, "") != "" }

// HasGPUShare is also true for the resources that count a GPU's memory or time, and for those of other plugins.
func HasGPUShare(limits corev1.ResourceList) bool {
	for name, limit := range limits {
		domain, _, _ := strings.Cut(string(name), "/")
		ofVendor := func(r gpuResource) bool { return strings.HasPrefix(string(r.name), domain+"/") }
		if !limit.IsZero() && (strings.Contains(string(name), "gpu") || slices.ContainsFunc(gpuResources, ofVendor)) {
			return true
		}
	}
	return false
}

func gresOf(limits corev1.ResourceList, model string) string {
	counts := map[string]int64{}
	for name, limit := range limits {
		switch profile, isMIG := strings.CutPrefix(string(name), migPrefix); {
		case limit.Sign() <= 0:
		case isMIG && word.MatchString(profile):
			counts["gpu:"+strings.TrimSuffix(profile, ".shared")] += limit.Value()
		case slices.ContainsFunc(gpuResources, func(r gpuResource) bool { return r.name == name }):
			counts[strings.TrimSuffix("gpu:"+model, ":")] += limit.Value()
		}
	}
	var items []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		items = append(items, fmt.Sprint(kind, ":", counts[kind]))
	}
	return strings.Join(items, ",")
}
