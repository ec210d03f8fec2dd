// Package machine turns a description of hardware into the labels that
// slurmgate's sources will give it, for autoscalers to read before it exists.
package machine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/internal/hardware"
	"github.com/slurmgate/slurmgate/internal/placement"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// Words describe a machine as people type it. Each item of a slice may be a list with commas.
type Words struct {
	GPU, GPUCount, GPUMemory, CUDA, Locality string
	Storage, Network, Partition              []string
	Labels, Taints                           []string
	// SelfLabelled is for an autoscaler that puts the labels on its nodes, so that the node source need not.
	SelfLabelled bool
}

// Machine is what can be promised of a node. Whatever its Words leave open is left out.
type Machine struct {
	// Detected are the labels that come some time after the node, by way of NFD.
	Detected map[string]string
	// Labels and Taints are those that its kubelet registers with.
	Labels map[string]string
	Taints []corev1.Taint
	// GPUs is what a device plugin will offer; empty without any.
	GPUs corev1.ResourceList
	// Warnings tell where less is promised than the Words may have meant. Each begins with a key.
	Warnings []string
}

// Parse checks the words. Each line of an error begins with the key that it is about.
func Parse(w Words, catalog *hardware.Catalog) (Machine, error) {
	m := Machine{Detected: map[string]string{string(labels.Detected): labels.True}, Labels: map[string]string{}, GPUs: corev1.ResourceList{}}
	err := errors.Join(
		m.addGPUs(w, catalog),
		each("storage", w.Storage, m.addStorage),
		each("network", w.Network, func(text string) error {
			kind, err := labels.ParseWord(text, labels.NetworkKinds)
			m.set(kind.Key(), labels.True)
			return err
		}),
		optional("locality", w.Locality, func(text string) error {
			site, err := labels.ParseWord(text, labels.Sites)
			m.set(labels.Locality, string(site))
			return err
		}),
		each("partition", w.Partition, func(text string) error {
			cluster, name, err := slurm.ParsePartition(text)
			m.set(labels.Partition("", name), labels.True)
			m.set(labels.Partition(cluster, name), labels.True)
			return err
		}),
		each("labels", w.Labels, m.addLabel),
		each("taints", w.Taints, m.addTaint),
	)
	if err == nil {
		err = m.checkMemory(w, catalog)
	}
	return m, err
}

func optional(key, text string, read func(string) error) error {
	if text = strings.TrimSpace(text); text != "" {
		if err := read(text); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	return nil
}

func each(key string, lists []string, read func(string) error) (err error) {
	for _, item := range slurm.SplitList(strings.Join(lists, ",")) {
		err = errors.Join(err, optional(key, item, read))
	}
	return err
}

func (m Machine) set(key labels.Key, value string) { m.Detected[string(key)] = value }

func (m *Machine) warn(format string, args ...any) {
	m.Warnings = append(m.Warnings, fmt.Sprintf(format, args...))
}

func (m Machine) addStorage(text string) error {
	kind, err := labels.ParseWord(text, labels.StorageKinds)
	m.set(kind.Key(), labels.True)
	if kind == labels.NVMe {
		m.set(labels.SSD.Key(), labels.True)
	}
	return err
}

func (m *Machine) addGPUs(w Words, catalog *hardware.Catalog) error {
	var (
		gpu   hardware.GPU
		cuda  hardware.CUDA
		count = 1
	)
	err := errors.Join(
		optional("gpu", w.GPU, func(text string) (err error) { gpu, err = parseGPU(text, catalog); return err }),
		optional("gpu-count", w.GPUCount, func(text string) (err error) { count, err = placement.ParseCount(text); return err }),
		optional("gpu-memory", w.GPUMemory, func(text string) (err error) { gpu.MemoryGB, err = placement.ParseMemory(text); return err }),
		optional("cuda", w.CUDA, func(text string) (err error) { cuda, err = hardware.ParseCUDA(text); return err }),
	)
	switch {
	case err != nil:
		return err
	case gpu.Vendor == "" && (count > 0 && strings.TrimSpace(w.GPUCount) != "" || gpu.MemoryGB > 0 || cuda > 0):
		return errors.New("gpu: gpu-count, gpu-memory and cuda need it; name a model like a100, or a vendor")
	case gpu.Vendor == "":
		return nil
	case count == 0:
		return errors.New("gpu-count: a machine with a gpu has at least 1")
	case cuda > 0 && gpu.Vendor != hardware.NVIDIA:
		return fmt.Errorf("cuda: only NVIDIA's GPUs have it, and the gpu is %s's", gpu.Vendor)
	}
	if labelled := cuda.On(gpu.Compute); labelled < cuda {
		m.warn("cuda: %s is promised instead of %s, since the node source gives this gpu no newer version", labelled, cuda)
		cuda = labelled
	}
	for _, all := range []map[labels.Key]string{gpu.Labels(count), cuda.Labels()} {
		for key, value := range all {
			m.set(key, value)
		}
	}
	if gpu.Model != "" {
		m.set(labels.GPUModelCount(gpu.Model), strconv.Itoa(count))
	}
	m.GPUs[gres.ResourceOf(gpu)] = *resource.NewQuantity(int64(count), resource.DecimalSI)
	return nil
}

func parseGPU(text string, catalog *hardware.Catalog) (hardware.GPU, error) {
	if vendor, ok := labels.FindWord(text, hardware.Vendors); ok || slices.Contains([]string{"false", "none"}, strings.ToLower(text)) {
		return hardware.GPU{Vendor: vendor}, nil
	}
	model, err := catalog.ParseModel(text)
	if err != nil {
		// The catalog's advice is for an annotation.
		return model, fmt.Errorf("%s; name one model, or a vendor", strings.Replace(err.Error(), "ask for a size with slurm.", "give its size as ", 1))
	}
	return catalog.Least(model), nil
}

// GPUType returns the model, or else the vendor; empty for a machine without GPUs.
func (m Machine) GPUType() string {
	return cmp.Or(m.Detected[string(labels.GPUModel)], m.Detected[string(labels.GPUVendor)])
}
