package gres

import (
	"regexp"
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
	{nvidiaGPU, hardware.NVIDIA, ""},
	{nvidiaGPU + sharedSuffix, hardware.NVIDIA, ""},
	{"amd.com/gpu", hardware.AMD, ""},
	{"habana.ai/gaudi", hardware.Intel, "gaudi"},
	{"gpu.intel.com/xe", hardware.Intel, "arc-pro-b"},
	{"gpu.intel.com/i915", hardware.Intel, ""},
}

const (
	nvidiaGPU = "nvidia.com/gpu"
	migPrefix = "nvidia.com/mig-"
	// sharedSuffix ends the resources that NVIDIA's plugin shares, if it is set to rename them.
	sharedSuffix = ".shared"
)

// amdPartitions matches the resources of AMD's mixed strategy: a compute and a memory partition mode.
var amdPartitions = regexp.MustCompile(`^amd\.com/([a-z]px)_nps\d+$`)

// kindOf returns what a resource's name tells of its GPUs, if it counts GPUs.
func kindOf(name corev1.ResourceName) (gpuKind, bool) {
	if profile, ok := strings.CutPrefix(string(name), migPrefix); ok && word.MatchString(profile) {
		return gpuKind{vendor: hardware.NVIDIA}.withProfile(strings.TrimSuffix(profile, sharedSuffix)), true
	}
	if match := amdPartitions.FindStringSubmatch(string(name)); match != nil {
		return gpuKind{vendor: hardware.AMD}.withMode(match[1]), true
	}
	if i := slices.IndexFunc(gpuResources, func(r gpuResource) bool { return r.name == name }); i >= 0 {
		return gpuKind{vendor: gpuResources[i].vendor}, true
	}
	return gpuKind{}, false
}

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
func HasGPUs(limits corev1.ResourceList) bool {
	for name, limit := range limits {
		if _, ok := kindOf(name); ok && limit.Sign() > 0 {
			return true
		}
	}
	return false
}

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
