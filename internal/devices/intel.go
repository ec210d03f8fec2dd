package devices

import (
	"path"
	"strings"

	"github.com/slurmgate/slurmgate/internal/hardware"
)

const renderDevice = "/dev/dri/renderD"

func (r Root) intel() []GPU { return r.intelClass(LevelZero, renderDevice, "drm", "8086") }

// gaudi finds the cards under their old name too, which they have on kernels without the accel subsystem.
func (r Root) gaudi() []GPU {
	const habana = "1da3"
	return append(r.intelClass(Gaudi, "/dev/accel/accel", "accel", habana), r.intelClass(Gaudi, "/dev/hl", "habanalabs", habana)...)
}

// intelClass returns those devices of a class in sysfs that have a PCI vendor.
func (r Root) intelClass(runtime Runtime, prefix, class, vendor string) (gpus []GPU) {
	for _, file := range r.numbered(prefix) {
		if card := path.Join("/sys/class", class, path.Base(file), "device"); strings.HasPrefix(r.pciID(card), vendor+":") && r.usable(file) {
			gpus = append(gpus, GPU{Vendor: hardware.Intel, Runtime: runtime, Model: r.model(card), Files: []string{file}, card: card})
		}
	}
	return gpus
}
