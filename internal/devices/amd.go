package devices

import (
	"fmt"
	"strings"

	"github.com/slurmgate/slurmgate/internal/hardware"
)

// amd returns the GPUs in the order of the compute driver's topology, as ROCm numbers them.
// That has a node for each partition. An MI300X has eight render nodes in any mode, so those would count too many.
func (r Root) amd() (gpus []GPU) {
	if !r.usable("/dev/kfd") {
		return nil
	}
	for _, node := range r.numbered("/sys/class/kfd/kfd/topology/nodes/") {
		properties := r.fields(node+"/properties", " ")
		file := renderDevice + properties["drm_render_minor"]
		if number(properties["simd_count"]) == 0 || !r.usable(file) {
			continue
		}
		// A partition has its number where the card has its PCI function.
		location := number(properties["location_id"])
		card := fmt.Sprintf("%s%04x:%02x:%02x.0", pciDevices, number(properties["domain"]), location>>8, location>>3&0x1f)
		known, _ := hardware.Builtin().Lookup(fmt.Sprintf("1002:%04x", number(properties["device_id"])))
		gpu := GPU{Vendor: hardware.AMD, Runtime: ROCm, Model: known.Model, Files: []string{file}, card: card}
		if mode := strings.ToLower(r.read(card + "/current_compute_partition")); mode != "spx" && strings.HasSuffix(mode, "px") {
			gpu.Partition = mode
		}
		gpus = append(gpus, gpu)
	}
	return gpus
}
