package devices

import (
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// Vital is a GPU or an RDMA port of the container, with the files that show whether it is still there.
type Vital struct {
	// Name is like "/dev/nvidia0" or "mlx5_0/1".
	Name   string
	Device string
	// Config is a GPU's PCI configuration space, and State that of a port. Either may be empty.
	Config, State string
}

// Vitals returns the GPUs, and all ports of the RDMA devices, also those without a cable.
func (r Root) Vitals() (all []Vital) {
	for _, gpu := range r.GPUs() {
		v := Vital{Name: gpu.Files[0], Device: gpu.Files[0]}
		if _, err := os.Stat(filepath.Join(string(r), gpu.card, "config")); err == nil && gpu.card != "" {
			v.Config = gpu.card + "/config"
		}
		all = append(all, v)
	}
	for _, file := range r.numbered("/dev/infiniband/uverbs") {
		name := r.read("/sys/class/infiniband_verbs/" + path.Base(file) + "/ibdev")
		if name == "" || !r.usable(file) {
			continue
		}
		for _, port := range r.numbered("/sys/class/infiniband/" + name + "/ports/") {
			all = append(all, Vital{Name: name + "/" + path.Base(port), Device: file, State: port + "/state"})
		}
	}
	return all
}

// Trouble says what is wrong with a device. It is empty if nothing is. It asks no driver of a GPU, since that can hang.
func (r Root) Trouble(v Vital) string {
	if !r.usable(v.Device) {
		return "the container can no longer open " + v.Device
	}
	if v.Config != "" && !r.answers(v.Config) {
		return "the GPU has fallen off the PCI bus"
	}
	if v.State == "" {
		return ""
	}
	// The file has a number and a word, like "4: ACTIVE".
	switch _, state, _ := strings.Cut(r.read(v.State), ": "); {
	case state == "":
		return "the RDMA port is gone"
	case !strings.HasPrefix(state, "ACTIVE"):
		return "the RDMA port is " + state
	}
	return ""
}

// answers reads the revision and the class, which are all ones if nothing answers. The vendor is that in a virtual function too.
func (r Root) answers(config string) bool {
	file, err := os.Open(filepath.Join(string(r), config)) //nolint:gosec // The name is the kernel's.
	if err != nil {
		return false
	}
	defer file.Close()
	var start [12]byte
	_, err = io.ReadFull(file, start[:])
	return err == nil && string(start[8:]) != "\xff\xff\xff\xff"
}
