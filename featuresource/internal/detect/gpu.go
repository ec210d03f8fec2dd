package detect

import (
	"cmp"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/hardware"
	"github.com/slurmgate/slurmgate/internal/labels"
)

// card is one GPU.
type card struct {
	hardware.GPU
	// id tells unknown products apart.
	id     string
	origin string
	// productFile is where a loaded driver gives the product's name.
	productFile string
}

// gpus describes the main model, which is what placement selects on, and counts every model.
func gpus(p *probe) {
	cards := pciCards(p)
	if onboard, ok := jetson(p); ok && !slices.ContainsFunc(cards, func(c card) bool { return c.Model == onboard.Model }) {
		cards = append(cards, onboard)
	}
	if len(cards) == 0 {
		return
	}

	perModel := map[string]int{}
	for _, c := range cards {
		perModel[c.Model]++
	}
	delete(perModel, "")
	for model, count := range perModel {
		first := cards[slices.IndexFunc(cards, func(c card) bool { return c.Model == model })]
		p.setNumber(labels.GPUModelCount(model), count, first.origin)
	}

	main := mainCards(cards)
	first := main[0]
	p.set(labels.GPUPresent, labels.True, first.origin)
	p.set(labels.GPUVendor, string(first.Vendor), first.origin)
	p.set(labels.GPUModel, first.Model, first.origin)
	p.set(labels.GPUFamily, first.Family, first.origin)
	p.setNumber(labels.GPUCount, len(main), first.origin)
	p.setNumber(labels.GPUMemory, first.MemoryGB, first.origin)
	p.setNumber(labels.GPUCompute, first.Compute, first.origin)
	for _, c := range main {
		if product := productOf(p, c); product != "" {
			p.set(labels.GPUProduct, product, c.productFile)
			break
		}
	}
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

func productOf(p *probe, c card) string {
	text := strings.TrimRight(p.Text(c.productFile), "\x00")
	if !strings.HasSuffix(c.productFile, "/information") {
		return text
	}
	for line := range strings.Lines(text) {
		if key, value, _ := strings.Cut(line, ":"); key == "Model" && strings.TrimSpace(value) != "Unknown" {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
