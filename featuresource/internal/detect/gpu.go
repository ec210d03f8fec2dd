package detect

import (
	"cmp"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/hardware"
)

// card is one GPU.
type card struct {
	hardware.GPU
	// id tells unknown products apart.
	id                   string
	origin, memoryOrigin string
	// productFile is where a loaded driver gives the product's name.
	productFile string
}

// inventory is a host's GPUs.
type inventory struct {
	usable []card
	// main are the usable cards that placement selects on.
	main []card
	// passedThrough are kept for virtual machines.
	passedThrough []card
}

func findCards(p *probe) inventory {
	found := pciCards(p)
	if onboard, ok := jetson(p); ok && !slices.ContainsFunc(found.usable, func(c card) bool { return c.Model == onboard.Model }) {
		found.usable = append(found.usable, onboard)
	}
	if len(found.usable) > 0 {
		found.main = mainCards(found.usable)
	}
	return found
}

// mainCards returns the cards with the most memory; of several such models the
// most numerous, then the first by name. Cards of one model but different sizes
// are not added up, or the count would promise more large cards than there are.
func mainCards(cards []card) []card {
	type kind struct {
		name   string
		memory int
	}
	groups := map[kind][]card{}
	var kinds []kind
	for _, c := range cards {
		// The tilde sorts unknown products after every named one.
		k := kind{cmp.Or(c.Model, "~"+c.id), c.MemoryGB}
		if groups[k] = append(groups[k], c); len(groups[k]) == 1 {
			kinds = append(kinds, k)
		}
	}
	return groups[slices.MinFunc(kinds, func(a, b kind) int {
		return cmp.Or(b.memory-a.memory, len(groups[b])-len(groups[a]), cmp.Compare(a.name, b.name))
	})]
}

// gpus describes the main model, and counts every model.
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
	}

	first := found.main[0]
	for key, value := range first.Labels(len(found.main)) {
		if key == labels.GPUMemory {
			p.set(key, value, cmp.Or(first.memoryOrigin, first.origin))
		} else {
			p.set(key, value, first.origin)
		}
	}

	if i := slices.IndexFunc(found.usable, func(c card) bool { return c.Vendor == hardware.NVIDIA }); p.Skippy && i >= 0 {
		p.features = append(p.features, Feature{Key: labels.SkippyGPU, Origin: found.usable[i].origin})
	}
}

// product gives the driver's name for the main model.
func product(p *probe) {
	for _, c := range p.inventory(p).main {
		name := p.Text(c.productFile)
		if strings.HasSuffix(c.productFile, "/information") {
			name = nvidiaModel(name)
		}
		if p.set(labels.GPUProduct, name, c.productFile); len(p.features) > 0 {
			return
		}
	}
}

func nvidiaModel(information string) string {
	for line := range strings.Lines(information) {
		if key, value, _ := strings.Cut(line, ":"); key == "Model" && strings.TrimSpace(value) != "Unknown" {
			return value
		}
	}
	return ""
}
