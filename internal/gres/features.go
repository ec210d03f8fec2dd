// Package gres says in Slurm's words what a Node's labels, and a container's
// limits and resource claims, say in those of Kubernetes.
package gres

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/hardware"
)

// word matches text that is one feature or one type, and can be nothing more, to Slurm.
var word = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// nodeLabels are a Node's labels.
type nodeLabels map[string]string

func (l nodeLabels) get(key labels.Key) string { return l[string(key)] }

// number returns zero for a label that is absent or is no number.
func (l nodeLabels) number(key labels.Key) int {
	n, _ := strconv.ParseUint(l.get(key), 10, 16)
	return int(n)
}

// Features returns the Slurm features of a Node with these labels. It may be empty.
func Features(all map[string]string) []string { return nodeLabels(all).features(true) }

func (l nodeLabels) features(withGPU bool) []string {
	var features []string
	add := func(feature string) {
		if word.MatchString(feature) && !slices.Contains(features, feature) {
			features = append(features, feature)
		}
	}
	if withGPU {
		add(l.get(labels.GPUVendor))
		add(l.get(labels.GPUModel))
		for _, major := range l.cudaMajors() {
			add("cuda-" + strconv.Itoa(major))
		}
	}
	for _, kind := range labels.StorageKinds {
		if l.get(kind.Key()) == labels.True {
			add(string(kind))
		}
	}
	for _, kind := range labels.NetworkKinds {
		if l.get(kind.Key()) == labels.True {
			add(string(kind))
		}
	}
	add(l.get(labels.Locality))
	for _, name := range labels.Members(l, string(labels.Feature(""))) {
		add(name)
	}
	return features
}

func (l nodeLabels) cudaMajors() []int {
	newest := hardware.CUDA(l.number(labels.CUDACode))
	// A Jetson's driver comes with its toolkit, and runs no older one.
	if newest > 0 && strings.HasPrefix(l.get(labels.GPUModel), "jetson") {
		return []int{newest.Major()}
	}
	return newest.MajorsFor(l.number(labels.GPUCompute))
}
