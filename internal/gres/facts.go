package gres

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/api"
)

// Facts describe a worker to Slurm. None is ever empty: Slurm takes the word
// after an empty "Key=" for its value.
type Facts struct {
	Features, Gres string
	// NodeConf is for slurmd's --conf.
	NodeConf string
	// GPUs is for run-slurmd.
	GPUs string
}

const (
	noFeatures = "unlabelled"
	noGPUs     = "gpu:0"
	// autoDetectLayout puts every core near every GPU. AutoDetect looks for a GPU's CPUs among as many of the host's as the
	// node has threads. With fewer, a GPU on the second socket gets no jobs, and one on the first makes the node invalid.
	// Slurm counts no threads on a node whose CPUs are its cores.
	autoDetectLayout = "Sockets=1 CoresPerSocket=%d ThreadsPerCore=1024"
)

// allocation is so many units of one kind. Where devices are shared, they are sure to be only so many devices.
type allocation struct {
	gpuKind
	units, devices int
	// shared is set if the units are replicas or shares, so that other Pods may have the same devices.
	shared bool
}

// Facts returns those of a container on the host, whose resource claims hold what is claimed.
func (h Host) Facts(c *Container, claimed Claimed) Facts {
	gpus := cmp.Or(h.gpus, &hostGPUs{})
	allocations := gpus.allocations(c, claimed)
	uncounted := len(allocations) == 0 && (c.otherGPUs || claimed.otherGPUs)

	facts := Facts{Features: h.plainFeatures, GPUs: api.FormatGPUs(exactGPUs(allocations))}
	if c.asksForGPU || uncounted || slices.ContainsFunc(allocations, gpus.isMain) {
		facts.Features = h.features
	}
	pairs := []string{"Feature=" + facts.Features}
	gres := formatGres(allocations, allocation.detectedType)
	facts.Gres = cmp.Or(gres, noGPUs)
	// Without the key, Slurm 26.05 declares the GPUs that it detects, even those that the container cannot open.
	if gres != "" || h.gpus != nil && len(allocations) == 0 && !uncounted {
		pairs = append(pairs, "Gres="+facts.Gres)
	}
	milliCPU := usable(c.milliCPU, h.milliCPU)
	// Where Pods can have every core, slurmd finds them by itself, with their real layout.
	if milliCPU == 0 && !c.ownLayout && h.reservesCores {
		milliCPU = h.milliCPU
	}
	cpus := max(1, milliCPU/1000)
	if milliCPU > 0 {
		pairs = append(pairs, fmt.Sprint("CPUs=", cpus))
	}
	if memory := c.realMemory(h.memory); memory > 0 {
		pairs = append(pairs, fmt.Sprint("RealMemory=", memory))
	}
	if milliCPU > 0 && gres != "" && !c.ownLayout {
		pairs = append(pairs, fmt.Sprintf(autoDetectLayout, cpus))
	}
	if c.topology {
		pairs = append(pairs, "Topology="+h.topology)
	}
	facts.NodeConf = strings.Join(pairs, " ")
	return facts
}

// usable cuts a limit down to the Node, since Slurm drains a worker that has less than it declared.
func usable(limit, most int64) int64 { return min(limit, cmp.Or(most, limit)) }

func (g *hostGPUs) allocations(c *Container, claimed Claimed) (all []allocation) {
	for _, limit := range c.gpus {
		if !slices.Contains(claimed.resources, limit.name) {
			all = append(all, g.ofLimit(limit, c.typedBlind))
		}
	}
	for _, a := range claimed.gpus {
		all = append(all, allocation{g.ofDevice(a.gpuKind), a.units, a.devices, a.shared && !c.typedBlind})
	}
	if len(all) > 0 || !c.privileged || c.otherGPUs || claimed.otherGPUs || claimed.notForJobs || g.card.vendor == "" {
		return all
	}
	every := allocation{gpuKind: g.unit, units: api.AllGPUs}
	if g.mig && !g.unit.partial {
		every.gpuKind = g.card.withProfile("")
	}
	// Many workers are privileged only for cgroups. They have no gres.conf, so a count would make them invalid.
	if c.asksForGPU && !every.partial {
		every.devices = g.cards
	}
	return []allocation{every}
}

// isMain reports whether the Node's GPU features may describe the allocation.
func (g *hostGPUs) isMain(a allocation) bool {
	return (g.card.vendor == "" || a.vendor == g.card.vendor) && (a.model == "" || g.mainModel == "" || a.model == g.mainModel || g.card.model != "")
}

func exactGPUs(allocations []allocation) (all []api.GPUAllocation) {
	counts := map[api.GPUAllocation]int{}
	for _, a := range allocations {
		counts[api.GPUAllocation{Vendor: a.vendor, Type: a.exactType(), Shared: a.shared}] += a.units
	}
	for kind, count := range counts {
		kind.Count = count
		all = append(all, kind)
	}
	return all
}

// formatGres is empty for no GPUs.
func formatGres(allocations []allocation, typeOf func(allocation) string) string {
	counts, total := map[string]int{}, 0
	for _, a := range allocations {
		counts[typeOf(a)] += a.devices
		total += a.devices
	}
	switch {
	case total == 0:
		return ""
	case counts[""] > 0: // Slurm wants a type on all of a node's GPUs, or on none.
		return fmt.Sprint("gpu:", total)
	}
	var items []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		items = append(items, fmt.Sprint("gpu:", kind, ":", counts[kind]))
	}
	return strings.Join(items, ",")
}
