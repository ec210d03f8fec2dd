// Package devices finds the GPUs, CPUs and RDMA ports that a container may use.
//
// A container often sees the whole host in /proc and /sys, so those only describe
// a device. Whether it is the container's is decided by its files in /dev.
package devices

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/slurmgate/slurmgate/internal/hardware"
)

// Runtime is the library through which a job uses a GPU.
type Runtime string

// The runtimes.
const (
	CUDA      Runtime = "CUDA"
	ROCm      Runtime = "ROCm"
	LevelZero Runtime = "Level Zero"
	Gaudi     Runtime = "Gaudi"
)

// MIG is the Partition of an instance of an NVIDIA card.
const MIG = "mig"

// GPU is a card, or a part of one that a job can have to itself.
type GPU struct {
	Vendor  hardware.Vendor
	Runtime Runtime
	// Model is empty if the catalog does not have the card.
	Model string
	// Partition is MIG, or AMD's mode such as cpx. It is empty for a whole card.
	Partition string
	Files     []string
	// UUID is NVIDIA's, of a whole card.
	UUID string
	// card is its PCI device's directory in sysfs, if that is known.
	card string
}

// Root is the directory that has /dev, /proc and /sys.
type Root string

// GPUs returns them in the order in which each runtime numbers them.
func (r Root) GPUs() []GPU { return slices.Concat(r.nvidia(), r.amd(), r.intel(), r.gaudi()) }

// read returns nothing for a file that is missing or closed to this container.
func (r Root) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(string(r), name)) //nolint:gosec // The names are the kernel's.
	return strings.TrimSpace(string(content))
}

// fields reads a file that has a key, a separator and a value on each line.
func (r Root) fields(name, separator string) map[string]string {
	fields := map[string]string{}
	for line := range strings.Lines(r.read(name)) {
		key, value, _ := strings.Cut(line, separator)
		fields[key] = strings.TrimSpace(value)
	}
	return fields
}

func (r Root) list(dir string) (names []string) {
	entries, _ := os.ReadDir(filepath.Join(string(r), dir))
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// numbered returns the paths that are a prefix and a number, by rising number.
func (r Root) numbered(prefix string) (paths []string) {
	dir, stem := filepath.Split(prefix)
	for _, name := range r.list(dir) {
		if digits, ok := strings.CutPrefix(name, stem); ok && digits != "" && strings.Trim(digits, "0123456789") == "" {
			paths = append(paths, dir+name)
		}
	}
	slices.SortFunc(paths, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
	return paths
}

// usable also asks the device cgroup. Opening the file would start the card, which takes seconds.
func (r Root) usable(files ...string) bool {
	return !slices.ContainsFunc(files, func(file string) bool {
		return unix.Access(filepath.Join(string(r), file), unix.R_OK|unix.W_OK) != nil
	})
}

// pciDevices has a directory for each PCI address.
const pciDevices = "/sys/bus/pci/devices/"

// pciID returns vendor:device, as the catalog has it, of a directory in sysfs.
func (r Root) pciID(dir string) string { return r.hex(dir+"/vendor") + ":" + r.hex(dir+"/device") }

func (r Root) hex(name string) string { return strings.TrimPrefix(r.read(name), "0x") }

func (r Root) model(dir string) string {
	id := r.pciID(dir)
	gpu, _ := hardware.Builtin().Lookup(id+":"+r.hex(dir+"/subsystem_device"), id)
	return gpu.Model
}

// number returns zero for text that is none.
func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}
