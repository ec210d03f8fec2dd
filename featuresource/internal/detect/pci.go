package detect

import (
	"path"
	"regexp"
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

// integratedAMD matches the ids that AMD gives only to the graphics in its processors and chipsets.
var integratedAMD = regexp.MustCompile(`^1002:(1|9[6-9])`)

// reservingModules keep a card for virtual machines, as vfio-pci does. gim is AMD's SR-IOV host driver.
var reservingModules = []string{"pci-stub", "pciback", "gim"}

// computeModules are the drivers that the device plugins need.
var computeModules = map[hardware.Vendor]string{hardware.NVIDIA: "nvidia", hardware.AMD: "amdgpu"}

// pciCards finds GPUs on the bus, where they show with or without a driver.
func pciCards(p *probe) (found inventory) {
	loaded := map[hardware.Vendor]bool{}
	for _, address := range p.List(pciDevices) {
		dir := pciDevices + address
		c, subsystem, ok := pciCard(p, address, dir)
		switch {
		case !ok || slices.Contains(reservingModules, c.module):
			continue
		case p.Link(dir+"/physfn") != "":
			// A virtual function of a card in this host is that card again. In a
			// guest it has no physfn, and is the GPU.
			continue
		case isPassedThrough(c.module):
			found.passedThrough = append(found.passedThrough, c)
			continue
		case c.Vendor == hardware.NVIDIA:
			inspectNVIDIA(p, &c, address, subsystem)
		case c.Vendor == hardware.AMD:
			inspectAMD(p, &c, dir)
		}
		if c.module != "" && c.module == computeModules[c.Vendor] {
			loaded[c.Vendor] = true
		}
		found.usable = append(found.usable, c)
	}
	// A loaded driver leaves out the cards that it no longer supports, and those that failed.
	found.usable = slices.DeleteFunc(found.usable, func(c card) bool {
		return c.excluded || loaded[c.Vendor] && c.module != computeModules[c.Vendor]
	})
	return found
}

// isPassedThrough knows vfio-pci, and its variants such as nvgrace_gpu_vfio_pci.
func isPassedThrough(driver string) bool { return strings.Contains(driver, "vfio") }

func pciCard(p *probe, address, dir string) (c card, subsystem string, ok bool) {
	class := readHex(p, dir+"/class", 6)
	class = class[:min(len(class), 4)]
	if !slices.Contains([]string{classVGA, class3D, classDisplay, classAccelerator}, class) {
		return card{}, "", false
	}
	id := readHex(p, dir+"/vendor", 4) + ":" + readHex(p, dir+"/device", 4)
	vendor, ok := hardware.VendorOf(id)
	if !ok || slices.Contains(consoleChips, id) {
		return card{}, "", false
	}
	subsystem = readHex(p, dir+"/subsystem_device", 4)
	gpu, known := p.Catalog.Lookup(id+":"+subsystem, id)
	// Intel's id is also on every desktop's graphics, always at 00:02.0, and on its NPU.
	integratedIntel := strings.HasPrefix(id, "8086:") && (class != classDisplay || strings.HasSuffix(address, ":00:02.0"))
	if !known && (integratedIntel || integratedAMD.MatchString(id)) {
		return card{}, "", false
	}
	gpu.Vendor = vendor
	_, module := path.Split(p.Link(dir + "/driver"))
	return card{GPU: gpu, id: id, module: module, origin: dir + "/device", memoryOrigin: dir + "/device"}, subsystem, true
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
