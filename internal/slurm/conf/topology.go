package conf

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"unique"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/hostlist"
)

// topology is the nodes and their groups. Groups stay compact until someone
// asks for their members, which the gate never does.
type topology struct {
	// nodes maps a name to the node's index in features and addresses.
	nodes map[string]int32
	// features are comma-separated.
	features []unique.Handle[string]
	// addresses is empty unless they are kept.
	addresses  []slurm.Node
	sets       map[string]*group
	partitions []partition
}

type partition struct {
	name  string
	nodes *group
}

// group is a NodeSet, or the Nodes of one or more partitions.
type group struct {
	at    position
	all   bool
	names hostlist.List
	// Only a NodeSet has these. Its order in the file counts from one.
	name, feature string
	order         int
}

// walk yields a partition's group and each NodeSet that it reaches, but for those in seen,
// with the names in each that are not NodeSets. The caller reads all the names, or stops.
// Slurm substitutes NodeSets in one pass, so a NodeSet can use only those that follow it.
func (t *topology) walk(start *group, seen map[*group]bool) iter.Seq2[*group, iter.Seq[string]] {
	return func(yield func(*group, iter.Seq[string]) bool) {
		var queue []*group
		add := func(g *group) {
			if !seen[g] {
				seen[g], queue = true, append(queue, g)
			}
		}
		for add(start); len(queue) > 0; queue = queue[1:] {
			g := queue[0]
			names := func(yield func(string) bool) {
				for name := range g.names.All() {
					if set := t.sets[name]; set != nil && set.order > g.order {
						add(set)
					} else if !yield(name) {
						return
					}
				}
			}
			if !yield(g, names) {
				return
			}
		}
	}
}

// featureFunction reads feature{name}, which stands for the nodes that have it.
func featureFunction(name string) (feature string, ok bool) {
	feature, ok = strings.CutPrefix(name, "feature{")
	return strings.TrimSuffix(feature, "}"), ok
}

// checkTopology finds the names that partitions use and nothing defines.
func (p *parser) checkTopology() {
	t := &p.config.topology
	for _, set := range slices.SortedFunc(maps.Values(t.sets), func(a, b *group) int { return cmp.Compare(a.order, b.order) }) {
		if _, clash := t.nodes[set.name]; clash {
			p.warn(set.at, fmt.Sprintf("the NodeSet %q has the name of a node, which newer releases refuse", set.name))
		}
	}
	seen := map[*group]bool{}
	for _, partition := range t.partitions {
		for g, names := range t.walk(partition.nodes, seen) {
			first, unknown := "", 0
			for name := range names {
				// Braces mark a function such as feature{gpu}, which slurmctld evaluates.
				if _, defined := t.nodes[name]; !defined && !strings.Contains(name, "{") {
					first = cmp.Or(first, name)
					unknown++
				}
			}
			others := ""
			if unknown > 1 {
				others = fmt.Sprintf(" (and %d more)", unknown-1)
			}
			if unknown > 0 {
				p.missing(g.at, fmt.Sprintf("the partition %.80q uses %q%s, which is neither a node nor a NodeSet", partition.name, first, others))
			}
		}
	}
}
