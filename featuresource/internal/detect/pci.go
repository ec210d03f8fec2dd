package detect

import (
	"path"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/hardware"
)

const pciDevices = "/sys/bus/pci/devices/"

// gpuClasses are the PCI classes of VGA and 3D controllers. An NVSwitch is a bridge.
var gpuClasses = []string{"0300", "0302"}

// pciCards finds GPUs on the bus, where they show with or without a driver.
func pciCards(p *probe) []card {
	var cards []card
	for _, address := range p.List(pciDevices) {
		dir := pciDevices + address
		if class := readHex(p, dir+"/class", 6); class == "" || !slices.Contains(gpuClasses, class[:4]) {
			continue
		}
		id := readHex(p, dir+"/vendor", 4) + ":" + readHex(p, dir+"/device", 4)
		vendor, _ := hardware.VendorOf(id)
		// A virtual function of a card in this host is that card again. In a
		// guest it has no physfn, and is the GPU.
		if vendor != hardware.NVIDIA || p.Link(dir+"/physfn") != "" || path.Base(p.Link(dir+"/driver")) == "vfio-pci" {
			continue
		}
		gpu, _ := p.Catalog.Lookup(id+":"+readHex(p, dir+"/subsystem_device", 4), id)
		gpu.Vendor = vendor
		cards = append(cards, card{gpu, id, dir + "/device", "/proc/driver/nvidia/gpus/" + address + "/information"})
	}
	return cards
}

// readHex returns the digits of a file like 0x10de, or nothing.
func readHex(p *probe, name string, length int) string {
	text, ok := p.Read(name)
	digits := strings.ToLower(strings.TrimPrefix(text, "0x"))
	if ok && (len(digits) != length || strings.Trim(digits, "0123456789abcdef") != "") {
		p.Malformed(name, "a hexadecimal id")
		return ""
	}
	return digits
}
