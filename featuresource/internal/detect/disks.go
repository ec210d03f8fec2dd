package detect

import (
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/api/labels"
)

const (
	blockDevices = "/sys/block/"
	// sectorSize is the unit of a disk's size file, whatever its real sectors.
	sectorSize = 512
)

// remoteBuses show in the device path of a disk that is not inside this machine:
// iSCSI, Fibre Channel, USB, and NVMe over Fabrics.
var remoteBuses = []string{"/session", "/rport-", "/usb", "/nvme-fabrics/"}

// remoteModels begin the model names of network and virtual disks that pose as local ones.
var remoteModels = []string{
	"Amazon Elastic Block Store", "nvme_card-pd", "PersistentDisk", "MSFT NVMe Accelerator", "Virtual Disk", "Virtual disk",
	"BlockVolume", "Alibaba Cloud Elastic Block Storage", "Volume", "QEMU", "VMware Virtual", "VBOX",
}

// disks gives the kinds of local disk, and their size in all.
func disks(p *probe) {
	bytes := 0
	for _, name := range p.List(blockDevices) {
		dir := blockDevices + name
		kinds := localKinds(p, name, dir)
		if len(kinds) == 0 {
			continue
		}
		sectors, ok := p.readNumber(dir + "/size")
		if ok && sectors == 0 {
			continue // A slot without a medium.
		}
		bytes += sectors * sectorSize
		for _, kind := range kinds {
			p.set(kind.Key(), labels.True, dir)
		}
	}
	p.setNumber(labels.StorageLocal, bytes/1e9, blockDevices+"*/size")
}

// localKinds returns what kinds of local disk a block device is. Only NVMe and
// SCSI disks can be one: loop, optical and virtio devices do not say
// anything about what backs them.
func localKinds(p *probe, name, dir string) []labels.StorageKind {
	nvme := strings.HasPrefix(name, "nvme")
	if !nvme && !strings.HasPrefix(name, "sd") {
		return nil
	}
	link := p.Link(dir)
	errors := len(p.Errors)
	model := p.Text(dir + "/device/model")
	// A disk whose model cannot be read may well be on the network.
	if len(p.Errors) > errors ||
		slices.ContainsFunc(remoteBuses, func(bus string) bool { return strings.Contains(link, bus) }) ||
		slices.ContainsFunc(remoteModels, func(remote string) bool { return strings.HasPrefix(model, remote) }) ||
		// A hidden device is one path to a disk that is listed as well.
		p.Text(dir+"/removable") == "1" || p.Text(dir+"/hidden") == "1" {
		return nil
	}
	if nvme {
		if !overPCIe(p, dir+"/device") {
			return nil
		}
		return []labels.StorageKind{labels.NVMe, labels.SSD}
	}
	// Google's local SCSI disk is the one behind virtio that says what it is.
	if strings.Contains(link, "/virtio") && model != "EphemeralDisk" {
		return nil
	}
	switch rotational, ok := p.Read(dir + "/queue/rotational"); {
	case rotational == "0":
		return []labels.StorageKind{labels.SSD}
	case rotational == "1":
		return []labels.StorageKind{labels.HDD}
	case ok:
		p.Malformed(dir+"/queue/rotational", "0 or 1")
	}
	return nil
}

// overPCIe reads the transport of an NVMe device. With native multipathing the
// device is a subsystem, and its controllers have the transport.
func overPCIe(p *probe, device string) bool {
	transport := p.Text(device + "/transport")
	if transport == "" {
		for _, name := range p.List(device) {
			if strings.HasPrefix(name, "nvme") && transport == "" {
				transport = p.Text(device + "/" + name + "/transport")
			}
		}
	}
	return transport == "" || transport == "pcie"
}
