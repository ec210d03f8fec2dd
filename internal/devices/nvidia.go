package devices

import (
	"cmp"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/hardware"
)

const (
	nvidiaDriver = "/proc/driver/nvidia/"
	nvidiaDevice = "/dev/nvidia"
)

// nvidia returns the cards by PCI address, as CUDA numbers them. Their minor numbers can have any order.
func (r Root) nvidia() (gpus []GPU) {
	files := slices.DeleteFunc(r.numbered(nvidiaDevice), func(file string) bool { return !r.usable(file) })
	for _, address := range r.list(nvidiaDriver + "gpus") {
		information := r.fields(nvidiaDriver+"gpus/"+address+"/information", ":")
		file := nvidiaDevice + information["Device Minor"]
		i := slices.Index(files, file)
		if i < 0 {
			continue
		}
		files = slices.Delete(files, i, i+1)
		if information["GPU Excluded"] != "Yes" {
			named, _ := hardware.Builtin().ParseModel(information["Model"]) // A card need not have a name.
			gpus = append(gpus, r.nvidiaCard(file, GPU{Model: cmp.Or(r.model(pciDevices+address), named.Model), UUID: information["GPU UUID"], card: pciDevices + address})...)
		}
	}
	// A sandboxed runtime has the devices, and no /proc/driver.
	for _, file := range files {
		gpus = append(gpus, r.nvidiaCard(file, GPU{})...)
	}
	return gpus
}

// nvidiaCard returns a card or, if MIG has divided it, those of its instances that the container has.
func (r Root) nvidiaCard(file string, card GPU) (gpus []GPU) {
	card.Vendor, card.Runtime, card.Files = hardware.NVIDIA, CUDA, []string{file}
	instances := r.numbered(nvidiaDriver + "capabilities/gpu" + strings.TrimPrefix(file, nvidiaDevice) + "/mig/gi")
	if len(instances) == 0 {
		return []GPU{card}
	}
	capability := func(instance string) string {
		return "/dev/nvidia-caps/nvidia-cap" + r.fields(instance+"/access", ":")["DeviceFileMinor"]
	}
	card.Partition, card.UUID = MIG, ""
	for _, instance := range instances {
		for _, compute := range r.numbered(instance + "/ci") {
			if card.Files = []string{file, capability(instance), capability(compute)}; r.usable(card.Files...) {
				gpus = append(gpus, card)
			}
		}
	}
	return gpus
}
