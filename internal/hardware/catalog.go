// Package hardware knows GPUs and CUDA versions. The node source and the
// webhook both ask it, so a label and a selector always agree on a word.
package hardware

import (
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/slurmgate/slurmgate/internal/suggest"
	"github.com/slurmgate/slurmgate/internal/text"
)

// Vendor is a maker of GPUs.
type Vendor string

// The vendors.
const (
	NVIDIA Vendor = "nvidia"
	AMD    Vendor = "amd"
	Intel  Vendor = "intel"
)

// Vendors lists every Vendor.
var Vendors = []Vendor{NVIDIA, AMD, Intel}

// vendorIDs maps how an id in the catalog begins to its vendor. Gaudi carries the id of Habana Labs.
var vendorIDs = map[string]Vendor{"10de:": NVIDIA, "nvidia,": NVIDIA, "1002:": AMD, "8086:": Intel, "1da3:": Intel}

// VendorOf returns the vendor of an id such as 10de:2330, if it makes GPUs.
func VendorOf(id string) (Vendor, bool) {
	vendor, ok := vendorIDs[id[:strings.IndexAny(id, ":,")+1]]
	return vendor, ok
}

// GPU is a product. A field is zero where it is not known.
type GPU struct {
	Vendor   Vendor
	Model    string
	MemoryGB int
	Family   string
	// Compute is the CUDA compute capability times ten.
	Compute int
}

// Catalog finds GPUs by their ids and by the names that people call them.
type Catalog struct {
	byID map[string]GPU
	// byName has one GPU of each model, under its normalised name.
	byName map[string]GPU
}

//go:embed gpus.txt
var builtinTable string

// Builtin returns the catalog of gpus.txt.
var Builtin = sync.OnceValue(func() *Catalog {
	catalog := &Catalog{byID: map[string]GPU{}, byName: map[string]GPU{}}
	if err := catalog.add(builtinTable); err != nil {
		panic(err) // The table is compiled in, and every test reads it.
	}
	return catalog
})

// Extended returns the built-in catalog with the rows of an admin's table, which win over its own.
func Extended(table string) (*Catalog, error) {
	catalog := &Catalog{byID: maps.Clone(Builtin().byID), byName: maps.Clone(Builtin().byName)}
	if err := catalog.add(text.Decode([]byte(table))); err != nil {
		return nil, err
	}
	return catalog, nil
}

var (
	wordPattern = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?$`)
	idPattern   = regexp.MustCompile(`^([0-9a-f]{4}(:[0-9a-f]{4}){1,2}|nvidia,[a-z0-9-]+)$`)
)

func (c *Catalog) add(table string) error {
	// Files that were joined with cat have a byte order mark in the middle.
	table = strings.NewReplacer("\ufeff", "", "\r\n", "\n", "\r", "\n").Replace(strings.ToLower(table))
	for i, line := range strings.Split(table, "\n") {
		line, _, _ = strings.Cut(line, "#")
		if fields := strings.Fields(line); len(fields) > 0 {
			if err := c.addRow(fields); err != nil {
				return fmt.Errorf("line %d: %w", i+1, err)
			}
		}
	}
	return nil
}

func (c *Catalog) addRow(fields []string) error {
	if len(fields) < 5 {
		return errors.New("a row is: model memory-gb family compute id...; write - for what you do not know")
	}
	memory, memoryErr := parseFigure("memory-gb", fields[1])
	compute, computeErr := parseFigure("compute", fields[3])
	if err := errors.Join(memoryErr, computeErr); err != nil {
		return err
	}
	gpu := GPU{Model: fields[0], MemoryGB: memory, Family: strings.Trim(fields[2], "-"), Compute: compute}
	if !wordPattern.MatchString(gpu.Model) || normalise(gpu.Model) == "" || gpu.Family != "" && !wordPattern.MatchString(gpu.Family) {
		return fmt.Errorf("%.80q %.80q: a model and a family are at most 40 letters, digits and inner dashes", gpu.Model, gpu.Family)
	}
	// Two spellings of one model would give nodes a label that no annotation selects.
	if known, ok := c.byName[normalise(gpu.Model)]; ok {
		gpu.Model = known.Model
	}
	for _, id := range fields[4:] {
		var ok bool
		gpu.Vendor, ok = VendorOf(id)
		if !ok || !idPattern.MatchString(id) {
			return fmt.Errorf("%.80q is not the id of an NVIDIA, AMD or Intel device; write it like 10de:2330", id)
		}
		c.byID[id] = gpu
	}
	c.byName[normalise(gpu.Model)] = gpu
	return nil
}

func parseFigure(column, text string) (int, error) {
	if text == "-" {
		return 0, nil
	}
	figure, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0, fmt.Errorf("%s: %.80q is neither a whole number nor -", column, text)
	}
	return int(figure), nil
}

// Lookup returns the GPU of the first of ids that the catalog has.
func (c *Catalog) Lookup(ids ...string) (GPU, bool) {
	for _, id := range ids {
		if gpu, ok := c.byID[id]; ok {
			return gpu, true
		}
	}
	return GPU{}, false
}

// ParseModel finds a model by any of its usual spellings. Only the Vendor and
// the Model of the result hold for every card of that model.
func (c *Catalog) ParseModel(text string) (GPU, error) {
	name := normalise(text)
	for _, series := range []string{"", "rtx", "gtx", "jetson", "pro", "arcpro"} {
		if gpu, ok := c.byName[series+name]; ok {
			return gpu, nil
		}
	}
	var models []string
	for _, gpu := range c.byName {
		models = append(models, gpu.Model)
	}
	slices.Sort(models)
	// A100-80GB asks for more than a100 does, so it must not quietly become a100.
	if all := words(text); len(all) > 1 && slices.Contains(models, all[0]) {
		return GPU{}, fmt.Errorf("%.80q says more than a model; write %s, and ask for a size with slurm.gpu-memory", text, all[0])
	}
	return GPU{}, fmt.Errorf("%.80q is not a known GPU model%s", text, suggest.Hint(name, models))
}

// brands are the words of a product's name that do not tell models apart.
var brands = []string{"nvidia", "tesla", "geforce", "generation", "agx", "amd", "instinct", "radeon", "intel", "habana", "data", "center", "gpu"}

func words(name string) []string {
	all := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return r == ' ' || r == '-' || r == '_' })
	return slices.DeleteFunc(all, func(word string) bool { return slices.Contains(brands, word) })
}

func normalise(name string) string { return strings.Join(words(name), "") }
