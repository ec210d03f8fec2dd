package machine

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/hardware"
)

// datasheetMargin is how far a datasheet's size may be above the driver's. A B300 is sold with 288 GB, and its driver shows 269.
const datasheetMargin = 1.08

// checkMemory refuses a size that no node would be labelled with, since its server would stay
// tainted and be paid for. It warns where it had to guess a size.
func (m *Machine) checkMemory(w Words, catalog *hardware.Catalog) error {
	model := m.Detected[string(labels.GPUModel)]
	if model == "" {
		return nil
	}
	all := catalog.Sizes(model)
	known := slices.DeleteFunc(slices.Clone(all), func(size int) bool { return size == 0 })
	promised, _ := strconv.Atoi(m.Detected[string(labels.GPUMemory)])
	if strings.TrimSpace(w.GPUMemory) == "" {
		switch {
		case len(all) > 1 && promised > 0:
			m.warn("gpu-memory: the %s comes with %s GB, and only %d is promised, so a Pod that asks for more will not grow the pool; give the size", model, list(known), promised)
		case len(all) > 1:
			m.warn("gpu-memory: the %s comes with %s GB and in other sizes, so none is promised, and a Pod that asks for one will not grow the pool; give the size", model, list(known))
		}
		return nil
	}

	// AMD's driver tells the size that the table lacks.
	fromDriver := m.Detected[string(labels.GPUVendor)] == string(hardware.AMD) && slices.Contains(all, 0)
	_, fromKubelet := m.Labels[string(labels.GPUMemory)]
	if promised == 0 || fromDriver || fromKubelet || w.SelfLabelled || len(known) > 0 && promised <= slices.Max(known) {
		return nil
	}
	if len(known) > 0 && float64(promised) <= datasheetMargin*float64(slices.Max(known)) {
		m.Detected[string(labels.GPUMemory)] = strconv.Itoa(slices.Max(known))
		m.warn("gpu-memory: the driver shows %s GB of the %s, so that is promised, and not %d", list(known), model, promised)
		return nil
	}
	has := "no size"
	if len(known) > 0 {
		has = "only " + list(known) + " GB"
	}
	return fmt.Errorf("gpu-memory: no node would get %s=%d, because the GPU table has %s for the %s; add a row with the card's id and size to the table, or leave gpu-memory out",
		labels.GPUMemory, promised, has, model)
}

func list(sizes []int) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(sizes), "[]"), " ", " or ")
}
