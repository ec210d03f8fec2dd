package detect

import (
	"strings"

	"github.com/slurmgate/slurmgate/internal/hardware"
)

// deviceTree is where /proc/device-tree leads. Containers mask it, but not in a mount of the host's /sys.
const deviceTree = "/sys/firmware/devicetree/base"

// jetson finds the GPU of a Tegra chip, which is not on the PCI bus.
func jetson(p *probe) (card, bool) {
	const compatible = deviceTree + "/compatible"
	// The strings run from the most specific, the board, to the least, the chip.
	boards := p.Text(compatible)
	gpu, known := p.Catalog.Lookup(strings.Split(boards, "\x00")...)
	gpu.Vendor = hardware.NVIDIA
	if !known && !strings.Contains(boards, "nvidia,tegra") {
		return card{}, false
	}
	const model = deviceTree + "/model"
	return card{GPU: gpu, id: "tegra", product: p.Text(model), origin: compatible, memoryOrigin: compatible, productOrigin: model}, true
}

// isJetson also accepts L4T's release file, for hosts that hide the device tree.
func isJetson(p *probe) bool {
	_, found := jetson(p)
	return found || p.Text("/etc/nv_tegra_release") != ""
}
