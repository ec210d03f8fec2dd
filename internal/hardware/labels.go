package hardware

import (
	"maps"
	"slices"
	"strconv"

	"github.com/slurmgate/slurmgate/internal/api/labels"
)

// Labels returns those of a node that has count of this GPU. What is not known has none.
func (g GPU) Labels(count int) map[labels.Key]string {
	all := map[labels.Key]string{
		labels.GPUPresent: labels.True, labels.GPUVendor: string(g.Vendor), labels.GPUModel: g.Model, labels.GPUFamily: g.Family,
		labels.GPUCount: strconv.Itoa(count), labels.GPUMemory: strconv.Itoa(g.MemoryGB), labels.GPUCompute: strconv.Itoa(g.Compute),
	}
	maps.DeleteFunc(all, func(_ labels.Key, value string) bool { return value == "" || value == "0" })
	return all
}

// Labels returns those of a node that runs this version; none for zero.
func (v CUDA) Labels() map[labels.Key]string {
	if v == 0 {
		return nil
	}
	return map[labels.Key]string{labels.CUDAVersion: v.String(), labels.CUDACode: strconv.Itoa(int(v))}
}

// Sizes returns, sorted, the sizes that a model's cards come in. Zero stands for cards whose size is not known.
func (c *Catalog) Sizes(model string) (sizes []int) {
	for _, card := range c.byID {
		if card.Model == model {
			sizes = append(sizes, card.MemoryGB)
		}
	}
	slices.Sort(sizes)
	return slices.Compact(sizes)
}

// Least returns what holds for every card of a model: the smallest memory, and a family and a compute capability if they all agree.
func (c *Catalog) Least(model GPU) GPU {
	for _, card := range c.byID {
		if card.Model != model.Model {
			continue
		}
		model.MemoryGB = min(model.MemoryGB, card.MemoryGB)
		if card.Family != model.Family || card.Compute != model.Compute {
			model.Family, model.Compute = "", 0
		}
	}
	return model
}
