package gres

import (
	"cmp"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/slurmgate/slurmgate/internal/hardware"
)

// gpuDrivers has, for each DRA driver of GPUs, what one of its devices is, and whether a job can use it.
var gpuDrivers = map[string]func(attributes) (gpuKind, bool){
	"gpu.nvidia.com": func(a attributes) (gpuKind, bool) {
		card := gpuKind{vendor: hardware.NVIDIA, product: a.get("productName")}
		if a.get("type") == "mig" {
			return card.withProfile(a.get("profile")), true
		}
		return card, a.get("type") == "gpu"
	},
	"gpu.amd.com": func(a attributes) (gpuKind, bool) {
		// A card's first partition has the type of a whole card, so the profile decides.
		mode, _, _ := strings.Cut(a.get("partitionProfile"), "_")
		card := gpuKind{vendor: hardware.AMD, product: a.get("productName"), partial: a.get("type") == "amdgpu-partition"}
		return card.withMode(mode), card.partial || a.get("type") == "amdgpu"
	},
	"gpu.intel.com": func(a attributes) (gpuKind, bool) {
		return gpuKind{vendor: hardware.Intel, product: a.get("model"), partial: a.get("type") == "vf"}, !strings.Contains(a.get("driver"), "vfio")
	},
	"gaudi.intel.com": func(a attributes) (gpuKind, bool) {
		return gpuKind{vendor: hardware.Intel, product: a.get("model")}, true
	},
}

type attributes struct {
	driver string
	device *resourcev1.Device
}

// get returns a string attribute, whose name may have the driver's in front.
func (a attributes) get(name resourcev1.QualifiedName) string {
	qualified := resourcev1.QualifiedName(a.driver) + "/" + name
	return *cmp.Or(a.device.Attributes[name].StringValue, a.device.Attributes[qualified].StringValue, new(""))
}
