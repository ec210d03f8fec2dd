package detect

import (
	"cmp"
	"path"
	"slices"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/hardware"
)

// card is one GPU. Its MemoryGB is the least that a Pod gets of it, and zero if that is not known.
type card struct {
	hardware.GPU
	// id tells unknown products apart.
	id string
	// module is the kernel driver that it is bound to.
	module string
	// product is a loaded driver's name for it.
	product string
	// partition is its AMD compute partition mode, unless that is SPX.
	partition              string
	mig, virtual, excluded bool

	origin, memoryOrigin, productOrigin string
}

func (c card) partitioned() bool { return c.mig || c.partition != "" }

// inventory is a host's GPUs.
type inventory struct {
	usable []card
	// main are the usable cards of one vendor. A device plugin offers them as one resource, so a Pod may get any of them.
	main []card
	// passedThrough are bound to vfio-pci.
	passedThrough []card
}

func findCards(p *probe) inventory {
	found := pciCards(p)
	if onboard, ok := jetson(p); ok && !slices.ContainsFunc(found.usable, func(c card) bool { return c.Model == onboard.Model }) {
		found.usable = append(found.usable, onboard)
	}
	if len(found.usable) > 0 {
		found.main = ofVendor(found.usable, mainVendor(found.usable))
	}
	return found
}

// mainVendor returns the vendor of the largest card. Models that the table has come
// before others, since a card for compute may be of unknown size beside one for a screen.
func mainVendor(cards []card) hardware.Vendor {
	known := func(c card) int { return min(len(c.Model), 1) }
	return slices.MaxFunc(cards, func(a, b card) int {
		return cmp.Or(known(a)-known(b), a.MemoryGB-b.MemoryGB, cmp.Compare(a.Vendor, b.Vendor))
	}).Vendor
}

func ofVendor(cards []card, vendor hardware.Vendor) []card {
	return slices.DeleteFunc(slices.Clone(cards), func(c card) bool { return c.Vendor != vendor })
}

// common returns what holds for each of some cards of one vendor, but for memory.
func common(cards []card) hardware.GPU {
	all := cards[0].GPU
	for _, c := range cards {
		if c.Model != all.Model {
			all.Model = ""
		}
		if c.Family != all.Family {
			all.Family = ""
		}
		all.Compute = min(all.Compute, c.Compute)
	}
	return all
}

// count leaves out partitioned cards beside whole ones, because their slices are offered as other resources.
func count(cards []card) int {
	return cmp.Or(len(slices.DeleteFunc(slices.Clone(cards), card.partitioned)), len(cards))
}

// gpus gives what holds for any GPU that a Pod gets on the node, and counts every model.
func gpus(p *probe) {
	found := p.inventory(p)
	if len(found.passedThrough) > 0 {
		p.setNumber(labels.GPUVFIO, len(found.passedThrough), found.passedThrough[0].origin)
	}
	if len(found.usable) == 0 {
		return
	}

	perModel := map[string]int{}
	for _, c := range found.usable {
		perModel[c.Model]++
	}
	for _, c := range found.usable {
		if c.Model != "" {
			p.setNumber(labels.GPUModelCount(c.Model), perModel[c.Model], c.origin)
		}
		if c.mig {
			p.set(labels.GPUMIG, labels.True, migCapabilities)
		}
		if c.virtual {
			p.set(labels.GPUVirtual, labels.True, c.memoryOrigin)
		}
	}
	// Of several modes, the one with the smallest partitions.
	finest := slices.MaxFunc(found.usable, func(a, b card) int { return partitions[a.partition] - partitions[b.partition] })
	p.set(labels.GPUPartition, finest.partition, path.Dir(finest.origin)+partitionFile)

	// slurm.gpu-memory names no vendor, so it must hold for the cards of all.
	smallest := slices.MinFunc(found.usable, func(a, b card) int { return a.MemoryGB - b.MemoryGB })
	p.setNumber(labels.GPUMemory, smallest.MemoryGB, smallest.memoryOrigin)
	gpu := common(found.main)
	gpu.MemoryGB = 0
	for key, value := range gpu.Labels(count(found.main)) {
		p.set(key, value, found.main[0].origin)
	}

	if nvidia := ofVendor(found.usable, hardware.NVIDIA); p.Skippy && len(nvidia) > 0 {
		p.features = append(p.features, Feature{Key: labels.SkippyGPU, Origin: nvidia[0].origin})
	}
}

// product gives the driver's name for the main vendor's cards, if they are all the same product.
func product(p *probe) {
	main := p.inventory(p).main
	i := slices.IndexFunc(main, func(c card) bool { return c.product != "" })
	differs := func(c card) bool { return c.product != main[i].product && (c.product != "" || c.id != main[i].id) }
	if i >= 0 && !slices.ContainsFunc(main, differs) {
		p.set(labels.GPUProduct, main[i].product, main[i].productOrigin)
	}
}
