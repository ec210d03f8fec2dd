package detect

import (
	"cmp"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/hardware"
)

const (
	nvidiaGPUs      = "/proc/driver/nvidia/gpus/"
	migCapabilities = "/proc/driver/nvidia/capabilities/"
)

// inspectNVIDIA adds what the driver says of a card: its name, and whether it is excluded, a vGPU, or in MIG mode.
func inspectNVIDIA(p *probe, c *card, address, subsystem string) {
	errors := len(p.Errors)
	c.productOrigin = nvidiaGPUs + address + "/information"
	information := readInformation(p, c.productOrigin)
	if name := information["Model"]; name != "Unknown" {
		c.product = name
	}
	c.excluded = information["GPU Excluded"] == "Yes" || information["Blacklisted"] == "Yes"

	// Other makers of boards number their subsystems as they like.
	if readHex(p, pciDevices+address+"/subsystem_vendor", 4) != "10de" {
		subsystem = ""
	}
	if vgpu, ok := hardware.FindVGPU(c.id, subsystem, c.product); ok {
		// The largest profile of a GB200 is named for more than the card has.
		c.MemoryGB = min(vgpu.MemoryGB, cmp.Or(c.MemoryGB, vgpu.MemoryGB))
		c.virtual, c.memoryOrigin = true, pciDevices+address+"/subsystem_device"
		if c.product != "" {
			c.memoryOrigin = c.productOrigin
		}
		// The A2's vGPUs and the A16's have one id.
		if named, err := p.Catalog.ParseModel(vgpu.Card); err == nil && named.Family == c.Family {
			c.Model = named.Model
		}
	}

	// No file has the size of an instance. A card whose files cannot be read may be a slice too.
	if c.mig = hasMIGInstances(p, information["Device Minor"]); c.mig || len(p.Errors) > errors {
		c.MemoryGB = 0
	}
}

func readInformation(p *probe, name string) map[string]string {
	text, ok := p.Read(name)
	fields := map[string]string{}
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(line, ":")
		fields[key] = strings.TrimSpace(value)
	}
	if ok && fields["Model"] == "" {
		p.Malformed(name, "a GPU's model")
	}
	return fields
}

// hasMIGInstances looks for a GPU instance, since the directory mig is there with MIG off too.
// Any card's instance counts for a card whose minor number is not known.
func hasMIGInstances(p *probe, minor string) bool {
	dirs := []string{"gpu" + minor}
	if minor == "" {
		dirs = p.List(migCapabilities)
	}
	return slices.ContainsFunc(dirs, func(dir string) bool {
		return slices.ContainsFunc(p.List(migCapabilities+dir+"/mig"), func(name string) bool { return strings.HasPrefix(name, "gi") })
	})
}
