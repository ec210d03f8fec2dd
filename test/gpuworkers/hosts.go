package gpuworkers

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// files are contents by path, which are added to a machine's.
type files map[string]string

// devices are empty files. For a real slurmd, each becomes a link to /dev/null.
func devices(names string) files {
	all := files{}
	for name := range strings.FieldsSeq(names) {
		all["dev/"+name] = ""
	}
	return all
}

func join(parts ...files) files {
	all := files{}
	for _, part := range parts {
		maps.Copy(all, part)
	}
	return all
}

// nvidia has the control devices, which every container gets, and more.
func nvidia(names string) files {
	return devices("nvidiactl nvidia-uvm nvidia-uvm-tools nvidia-modeset " + names)
}

// TwoSockets makes hwloc, and so slurmd, see two sockets of 56 cores with hyperthreads.
const TwoSockets = "HWLOC_SYNTHETIC=package:2 core:56 pu:2(indexes=2*112:1*2)"

// h100Sockets puts the first four cards of the machine dgx-h100 on one socket, and the rest on the other.
func h100Sockets() files {
	all := files{}
	for i, bus := range strings.Fields("1b 43 52 61 9d c3 d1 df") {
		all["sys/bus/pci/drivers/nvidia/0000:"+bus+":00.0/local_cpulist"] = []string{"0-55,112-167\n", "56-111,168-223\n"}[i/4]
	}
	return all
}

// mi300x has the topology of amdkfd: two CPUs, and then a node for each partition of eight cards.
// Each card has eight render nodes, whatever its mode.
func mi300x(mode string, partitions int) files {
	const nodes = "sys/class/kfd/kfd/topology/nodes/"
	const properties = "cpu_cores_count %d\nsimd_count %d\nvendor_id %d\ndevice_id %d\nlocation_id %d\ndomain 0\ndrm_render_minor %d\n"
	all := devices("kfd")
	for cpu := range 2 {
		all[fmt.Sprint(nodes, cpu, "/properties")] = fmt.Sprintf(properties, 112, 0, 0, 0, 0, 0)
	}
	for card, bus := range []int{0x05, 0x26, 0x46, 0x65, 0x85, 0xa6, 0xc6, 0xe5} {
		all[fmt.Sprintf("sys/bus/pci/devices/0000:%02x:00.0/current_compute_partition", bus)] = mode + "\n"
		for part := range partitions {
			all[fmt.Sprint(nodes, 2+card*partitions+part, "/properties")] = fmt.Sprintf(properties, 0, 1216/partitions, 0x1002, 0x74a1, bus<<8|part, 128+8*card+part)
		}
	}
	return all
}

// pciClass has a device of a class in sysfs, with the ids of its card.
func pciClass(device, id string) files {
	vendor, product, _ := strings.Cut(id, ":")
	return files{"sys/class/" + device + "/device/vendor": "0x" + vendor + "\n", "sys/class/" + device + "/device/device": "0x" + product + "\n"}
}

func renderNodes(from, to int) (names string) {
	for minor := from; minor <= to; minor++ {
		names += fmt.Sprint(" dri/renderD", minor)
	}
	return names
}

var ownDev = files{"proc/self/mounts": "overlay / overlay rw 0 0\ntmpfs /dev tmpfs rw,nosuid,size=65536k,mode=755 0 0\n"}

// orderDevices gives the files below /dev the inode numbers that a runtime would: rising by name, with those from CDI last.
func orderDevices(root, fromCDI string) error {
	var names, spare []string
	inodes, last := map[string]uint64{}, strings.Fields(fromCDI)
	err := fs.WalkDir(os.DirFS(root+"/dev"), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if !slices.Contains(last, name) {
			names = append(names, name)
		}
		// This file system may give out its numbers in any order, so the files trade names.
		var status unix.Stat_t
		path := fmt.Sprint(root, "/spare-", len(spare))
		err = errors.Join(os.Rename(root+"/dev/"+name, path), unix.Stat(path, &status))
		spare, inodes[path] = append(spare, path), status.Ino
		return err
	})
	if len(spare) == 0 {
		return nil
	}
	slices.SortFunc(spare, func(a, b string) int { return cmp.Compare(inodes[a], inodes[b]) })
	for i, name := range append(names, last...) {
		err = errors.Join(err, os.Rename(spare[i], root+"/dev/"+name))
	}
	return err
}
