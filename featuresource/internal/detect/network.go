package detect

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/slurmgate/slurmgate/internal/api/labels"
)

const rdmaDevices = "/sys/class/infiniband/"

var (
	portState = regexp.MustCompile(`^\d+: (\w+)$`)
	portRate  = regexp.MustCompile(`^(\d{1,6})(?:\.\d+)? Gb/sec`)
)

// nvlinkBridges are the board ids of the ConnectX-7 on an HGX B200 and B300 baseboard. Its
// InfiniBand ports are active, but lead only to the NVSwitches, which they manage.
var nvlinkBridges = []string{"MT_0000001121", "NVD0000000079"}

// network gives the kinds of RDMA network that have an active port, and the fastest such port's rate.
func network(p *probe) {
	fastest, origin := 0, ""
	for _, name := range p.List(rdmaDevices) {
		device := rdmaDevices + name
		// Soft-RoCE and soft-iWARP are the kernel's emulations, on any Ethernet card.
		if strings.Contains(p.Link(device), "/virtual/") || p.Text(device+"/parent") != "" {
			continue
		}
		if slices.Contains(nvlinkBridges, p.Text(device+"/board_id")) {
			continue
		}
		for _, number := range p.List(device + "/ports") {
			port := device + "/ports/" + number
			if state, _ := firstField(p, port, field{"/state", portState}); state != "ACTIVE" {
				continue
			}
			kind := networkKind(p, device, port)
			if kind == labels.RoCE && isAzure(p) {
				continue
			}
			if kind != "" {
				p.set(kind.Key(), labels.True, port+"/state")
			}
			text, from := firstField(p, port, field{"/rate", portRate})
			if rate, _ := strconv.Atoi(text); rate > fastest {
				fastest, origin = rate, from
			}
		}
	}
	p.setNumber(labels.NetworkRate, fastest, origin)
}

// isAzure reports whether an Ethernet port is that of Azure's Accelerated Networking. Its Mellanox or MANA card has an
// RDMA device for DPDK, under any name, but carries no RoCE. Azure's RDMA network is InfiniBand.
func isAzure(p *probe) bool { return strings.Contains(p.Text(dmi+"chassis_asset_tag"), azureTag) }

// networkKind goes by the driver as well, since a device can be renamed and its link layer can mislead.
func networkKind(p *probe, device, port string) labels.NetworkKind {
	driver, name := path.Base(p.Link(device+"/device/driver")), path.Base(device)
	layer, ok := p.Read(port + "/link_layer")
	switch {
	case driver == "efa" || strings.HasPrefix(name, "efa") || p.Text(device+"/device/vendor") == "0x1d0f":
		return labels.EFA
	case driver == "hfi1" || strings.HasPrefix(name, "hfi1"):
		// Omni-Path calls itself InfiniBand.
	case strings.HasSuffix(p.Text(device+"/node_type"), "RNIC"):
		// iWARP runs on Ethernet too.
	case layer == "InfiniBand":
		return labels.InfiniBand
	case layer == "Ethernet":
		return labels.RoCE
	case ok && layer != "Unknown":
		p.Malformed(port+"/link_layer", "a link layer")
	}
	return ""
}
