// Package placement turns the annotations that ask for hardware into
// requirements on Node labels.
package placement

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/hardware"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

type expression = corev1.NodeSelectorRequirement

// Rule is one placement annotation.
type Rule struct {
	// Name is the annotation's key without "slurm.".
	Name  string
	parse func(value string, catalog *hardware.Catalog) ([]expression, error)
}

// Rules lists the placement annotations. A new one needs only a row here, whose comment "make docs" copies into the reference.
var Rules = []Rule{
	// Selects Nodes by GPU: `true`, `false`, any of some vendors (`nvidia`, `amd`, `intel`), or any of some models (`h100,a100`).
	{"gpu", parseGPU},
	// Selects Nodes with at least this many GPUs. It allocates none.
	{"min-gpus", atLeast(labels.GPUCount, ParseCount)},
	// Selects Nodes whose GPUs all have at least this many gigabytes, such as `80` or `80Gi`. A Node with MIG never matches.
	{"gpu-memory", atLeast(labels.GPUMemory, ParseMemory)},
	// Selects Nodes that can run at least this CUDA version, such as `12` or `12.4`.
	{"cuda", atLeast(labels.CUDACode, hardware.ParseCUDA)},
	// Selects Nodes with all of the listed kinds of storage, such as `nvme,lustre`.
	{"storage", allOf(labels.StorageKinds)},
	// Selects Nodes with all of the listed networks: `infiniband`, `roce`, `efa`.
	{"network", allOf(labels.NetworkKinds)},
	// Selects Nodes at any of the listed sites: `edge`, `cloud`, `on-prem`.
	{"locality", parseLocality},
	// Selects the Nodes of a Slurm partition, given as `NAME` or `CLUSTER/NAME`.
	{"partition", parsePartition},
}

// Parse returns what a value of the rule's annotation asks of a node.
func (r Rule) Parse(value string, catalog *hardware.Catalog) ([]Requirement, error) {
	expressions, err := r.parse(value, catalog)
	requirements := make([]Requirement, len(expressions))
	for i, e := range expressions {
		requirements[i] = Requirement{NodeSelectorRequirement: e, Origin: fmt.Sprintf("slurm.%s: %.80q", r.Name, value)}
	}
	return requirements, err
}

func oneOf(key labels.Key, values ...string) []expression {
	slices.Sort(values)
	return []expression{{Key: string(key), Operator: corev1.NodeSelectorOpIn, Values: slices.Compact(values)}}
}

func parseGPU(value string, catalog *hardware.Catalog) ([]expression, error) {
	const accepted = "use true, false, a vendor (nvidia, amd, intel), or models like h100,a100"
	switch strings.ToLower(value) {
	case "true":
		return oneOf(labels.GPUPresent, labels.True), nil
	case "false":
		return []expression{{Key: string(labels.GPUPresent), Operator: corev1.NodeSelectorOpDoesNotExist}}, nil
	}
	var vendors, models []string
	for _, item := range slurm.SplitList(value) {
		if vendor, ok := labels.FindWord(item, hardware.Vendors); ok {
			vendors = append(vendors, string(vendor))
			continue
		}
		if strings.Trim(item, "0123456789") == "" && len(item) < 4 {
			return nil, fmt.Errorf("%q is a number, which belongs in slurm.min-gpus; %s", item, accepted)
		}
		gpu, err := catalog.ParseModel(item)
		if err != nil {
			return nil, fmt.Errorf("%w; %s", err, accepted)
		}
		models = append(models, gpu.Model)
	}
	switch {
	case len(models) == 0:
		return oneOf(labels.GPUVendor, vendors...), nil
	case len(vendors) == 0:
		return oneOf(labels.GPUModel, models...), nil
	}
	return nil, fmt.Errorf("%.80q mixes vendors and models; %s", value, accepted)
}

// atLeast makes a rule for a least number. Kubernetes has only "greater than".
func atLeast[N ~int](key labels.Key, parse func(string) (N, error)) func(string, *hardware.Catalog) ([]expression, error) {
	return func(value string, _ *hardware.Catalog) ([]expression, error) {
		least, err := parse(value)
		if err != nil || least == 0 {
			return nil, err
		}
		return []expression{{Key: string(key), Operator: corev1.NodeSelectorOpGt, Values: []string{strconv.Itoa(int(least) - 1)}}}, nil
	}
}

// ParseCount reads a number of cards.
func ParseCount(value string) (int, error) {
	count, err := strconv.ParseUint(value, 10, 16)
	if err != nil {
		return 0, fmt.Errorf("%.80q is not a count; write a whole number like 4", value)
	}
	return int(count), nil
}

// memoryPattern has room for three digits, so that a size in MiB is refused, not left Pending.
var memoryPattern = regexp.MustCompile(`(?i)^(\d{1,3}) ?(?:g|gb|gi|gib)?$`)

// ParseMemory reads a card's nominal size, in gigabytes.
func ParseMemory(value string) (int, error) {
	match := memoryPattern.FindStringSubmatch(value)
	if match == nil {
		return 0, fmt.Errorf("%.80q is not a card's nominal size; write whole gigabytes like 80, 80G, 80GB or 80Gi", value)
	}
	return strconv.Atoi(match[1])
}

// kind is a word that has a label of its own.
type kind interface {
	~string
	Key() labels.Key
}

func allOf[K kind](kinds []K) func(string, *hardware.Catalog) ([]expression, error) {
	return func(value string, _ *hardware.Catalog) ([]expression, error) {
		var all []expression
		words, err := parseWords(value, kinds)
		for _, word := range words {
			all = append(all, oneOf(K(word).Key(), labels.True)...)
		}
		return all, err
	}
}

func parseLocality(value string, _ *hardware.Catalog) ([]expression, error) {
	sites, err := parseWords(value, labels.Sites)
	return oneOf(labels.Locality, sites...), err
}

// parseWords reads a list of known words, and returns each once.
func parseWords[W ~string](value string, known []W) ([]string, error) {
	var words []string
	for _, item := range slurm.SplitList(value) {
		word, err := labels.ParseWord(item, known)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(words, string(word)) {
			words = append(words, string(word))
		}
	}
	return words, nil
}

func parsePartition(value string, _ *hardware.Catalog) ([]expression, error) {
	cluster, name, err := slurm.ParsePartition(value)
	return oneOf(labels.Partition(cluster, name), labels.True), err
}
