package impact

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

// offersLess reports whether a partition may lose nodes, or a node lose something that jobs ask for.
func (e Edit) offersLess() bool {
	for name, was := range e.before.nodes {
		if is := e.after.nodes[name]; !covers(is.Hardware, was.Hardware) {
			return true
		}
	}
	for name, was := range e.before.partitions {
		is := e.after.partitions[name]
		if is.All {
			continue
		}
		left := func(member string) bool { return !is.has(member, e.after.nodes[member]) }
		if was.All || !hasAll(is.Features, was.Features) || slices.ContainsFunc(was.members, left) {
			return true
		}
	}
	return !hasAll(e.after.gresTypes, e.before.gresTypes) || e.splitsNodes()
}

func hasAll(list, items []string) bool {
	has := make(map[string]bool, len(list))
	for _, item := range list {
		has[item] = true
	}
	return !slices.ContainsFunc(items, func(item string) bool { return !has[item] })
}

func covers(is, was slurm.Hardware) bool {
	return is == was || is.CPUs >= was.CPUs && is.MemoryMiB >= was.MemoryMiB && is.Gres == was.Gres &&
		hasAll(slurm.SplitList(is.Features), slurm.SplitList(was.Features))
}

// judgeFit finds the waiting jobs that fit one of their partitions before the edit, and none after it.
// Whether a node is busy, drained or down does not count, because that passes.
func (e Edit) judgeFit(slurm.Queue) judge {
	before, after := newOffers(e.before), newOffers(e.after)
	taking := "taking nodes, or their features or resources, from"
	// A dynamic node can bring its own place among the switches, so they count only if the edit is about them.
	if e.splitsNodes() {
		before.islands, after.islands, taking = e.before.islands, e.after.islands, "what topology.conf leaves connected of"
	}
	verdicts := map[slurm.Request]harm{}
	verdict := func(r slurm.Request) harm {
		for _, gres := range slurm.ParseGres(r.GresPerNode + "," + r.Gres) {
			if slices.Contains(e.before.gresTypes, gres.Name) && !slices.Contains(e.after.gresTypes, gres.Name) {
				return harm{change: fmt.Sprintf("taking %s out of GresTypes%v", gres.Name, e.after.outline.where("GresTypes")), effect: deprives}
			}
		}
		if name, fitted := before.partitionFor(r); fitted {
			if _, fits := after.partitionFor(r); !fits {
				return harm{fmt.Sprintf("%s the partition %s%v", taking, name, e.after.partitions[name].at), strands, "Partition=OTHER"}
			}
		}
		return harm{}
	}
	return func(job slurm.QueuedJob) harm {
		if !job.Waits() {
			return harm{}
		}
		found, known := verdicts[job.Request]
		if !known {
			found = verdict(job.Request)
			verdicts[job.Request] = found
		}
		return found
	}
}

// offers counts each partition's nodes by their kind, so that a job costs as much as there are kinds, and not nodes.
type offers struct {
	*cluster
	islands islands
	// kinds are by partition, and then by island.
	kinds map[string]map[string]kinds
}

type kinds map[slurm.Hardware]int64

func newOffers(c *cluster) offers { return offers{cluster: c, kinds: map[string]map[string]kinds{}} }

func (o offers) kindsIn(name string) map[string]kinds {
	if o.kinds[name] == nil {
		o.kinds[name] = map[string]kinds{}
		p := o.partitions[name]
		for member, n := range o.nodes {
			island, listed := o.islands[member]
			if !p.has(member, n) || !listed && o.islands != nil {
				continue
			}
			if o.kinds[name][island] == nil {
				o.kinds[name][island] = kinds{}
			}
			o.kinds[name][island][n.Hardware]++
		}
	}
	return o.kinds[name]
}

// partitionFor returns the first of the job's partitions that could ever run it.
func (o offers) partitionFor(r slurm.Request) (string, bool) {
	for _, name := range slurm.SplitList(r.Partitions) {
		for island := range o.kindsIn(name) {
			if o.fits(name, island, r) {
				return name, true
			}
		}
	}
	return "", false
}

func (o offers) fits(partition, island string, r slurm.Request) bool {
	p, perNode, inAll := o.partitions[partition], slurm.ParseGres(r.GresPerNode), slurm.ParseGres(r.Gres)
	isMember := func(name string) bool {
		n, defined := o.nodes[name]
		return defined && p.has(name, n) && o.islands[name] == island
	}
	suits := func(h slurm.Hardware) bool {
		has := slurm.ParseGres(h.Gres)
		return h.CPUs >= r.CPUsPerNode && h.MemoryMiB >= r.MemoryMiBPerNode && satisfies(h.Features, r.Constraint) &&
			!slices.ContainsFunc(perNode, func(gres slurm.Gres) bool { return amount(has, gres.Name, gres.Type) < gres.Count })
	}
	var usable int64
	for name := range r.Required.All() {
		if isMember(name) && suits(o.nodes[name].Hardware) {
			usable++
		}
	}
	// A job that names more nodes than it needs takes any of them.
	if usable < min(int64(r.Required.Len()), max(r.NodeCount, 1)) {
		return false
	}
	excluded := kinds{}
	for name := range r.Excluded.All() {
		if isMember(name) {
			excluded[o.nodes[name].Hardware]++
		}
	}
	nodes, cpus := max(r.NodeCount, 1), r.CPUs
	for kind, count := range o.kindsIn(partition)[island] {
		if count -= excluded[kind]; count <= 0 || !suits(kind) {
			continue
		}
		nodes, cpus = nodes-count, cpus-count*kind.CPUs
		for i, gres := range inAll {
			inAll[i].Count -= count * amount(slurm.ParseGres(kind.Gres), gres.Name, gres.Type)
		}
		if nodes <= 0 && cpus <= 0 && !slices.ContainsFunc(inAll, func(gres slurm.Gres) bool { return gres.Count > 0 }) {
			return true
		}
	}
	return false
}

// satisfies reports whether a node with the features can be part of a job with the constraint. Slurm reads that from left to right.
// A part with a count, as in [a*2&b*1], is about some of the job's nodes only, so any node passes it.
func satisfies(features, constraint string) bool {
	type level struct{ value, or bool }
	stack := []level{{value: true}}
	combine := func(value bool) {
		top := &stack[len(stack)-1]
		top.value = top.or && (top.value || value) || top.value && value
	}
	for constraint != "" {
		length := len(constraint)
		if sign := strings.IndexAny(constraint, "&,|()[]"); sign >= 0 {
			length = max(sign, 1)
		}
		switch token := constraint[:length]; token {
		case "&", ",", "|":
			stack[len(stack)-1].or = token == "|"
		case "(", "[":
			stack = append(stack, level{value: true})
		case ")", "]":
			if last := len(stack) - 1; last > 0 {
				value := stack[last].value || strings.HasPrefix(constraint[length:], "*")
				stack = stack[:last]
				combine(value)
			}
		default:
			combine(strings.Contains(token, "*") || hasFeature(features, token))
		}
		constraint = constraint[length:]
	}
	return stack[0].value
}
