package detect

import (
	"path"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/hardware"
)

const pciDevices = "/sys/bus/pci/devices/"

// The PCI classes that GPUs come in. An NVSwitch is a bridge.
const (
	classVGA         = "0300"
	class3D          = "0302"
	classDisplay     = "0380"
	classAccelerator = "1200"
)

// consoleChips are ATI's old console chips, which servers have under AMD's vendor id.
var consoleChips = []string{"1002:4752", "1002:5159", "1002:515e"}

// pciCards finds GPUs on the bus, where they show with or without a driver.
func pciCards(p *probe) (found inventory) {
	for _, address := range p.List(pciDevices) {
		dir := pciDevices + address
		c, ok := pciCard(p, address, dir)
		switch {
		case !ok:
		case p.Link(dir+"/physfn") != "":
			// A virtual function of a card in this host is that card again. In a
			// guest it has no physfn, and is the GPU.
		case isPassedThrough(path.Base(p.Link(dir + "/driver"))):
			found.passedThrough = append(found.passedThrough, c)
		default:
			found.usable = append(found.usable, c)
		}
	}
	return found
}

// isPassedThrough knows vfio-pci, and its variants such as nvgrace_gpu_vfio_pci.
func isPassedThrough(driver string) bool { return strings.Contains(driver, "vfio") }

func pciCard(p *probe, address, dir string) (card, bool) {
	class := readHex(p, dir+"/class", 6)
	class = class[:min(len(class), 4)]
	if !slices.Contains([]string{classVGA, class3D, classDisplay, classAccelerator}, class) {
		return card{}, false
	}
	id := readHex(p, dir+"/vendor", 4) + ":" + readHex(p, dir+"/device", 4)
	vendor, ok := hardware.VendorOf(id)
	if !ok || slices.Contains(consoleChips, id) {
		return card{}, false
	}
	gpu, known := p.Catalog.Lookup(id+":"+readHex(p, dir+"/subsystem_device", 4), id)
	// Intel's id is also on every desktop's graphics, always at 00:02.0, and on its NPU.
	if !known && strings.HasPrefix(id, "8086:") && (class != classDisplay || strings.HasSuffix(address, ":00:02.0")) {
		return card{}, false
	}
	gpu.Vendor = vendor
	c := card{GPU: gpu, id: id, origin: dir + "/device", productFile: dir + "/product_name"}
	switch {
	case vendor == hardware.NVIDIA:
		c.productFile = "/proc/driver/nvidia/gpus/" + address + "/information"
	case vendor == hardware.AMD && c.MemoryGB == 0:
		// The driver keeps a little back, so the nominal size is the nearest whole one.
		const gibibyte = 1 << 30
		c.memoryOrigin = dir + "/mem_info_vram_total"
		bytes, _ := p.readNumber(c.memoryOrigin)
		c.MemoryGB = (bytes + gibibyte/2 - 1) / gibibyte
	}
	return c, true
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
