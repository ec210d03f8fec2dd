package conf

import (
	"cmp"
	"fmt"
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
	// nodes maps a name to the node's comma-separated features.
	nodes            map[string]unique.Handle[string]
	sets, partitions map[string]*group
	// addresses has the nodes that have any; nil if they are not kept.
	addresses map[string]slurm.Node
}

// group is a partition or a NodeSet.
type group struct {
	name string
	at   position
	// order is the place among its kind in the file. NodeSets count from one.
	order   int
	all     bool
	names   hostlist.List
	feature string
}

func newTopology() topology {
	return topology{
		nodes:      map[string]unique.Handle[string]{},
		sets:       map[string]*group{},
		partitions: map[string]*group{},
	}
}

func inFileOrder(groups map[string]*group) []*group {
	return slices.SortedFunc(maps.Values(groups), func(a, b *group) int { return cmp.Compare(a.order, b.order) })
}

// walk visits a partition and each NodeSet that it reaches, but for those in
// seen, with the names in each that are not NodeSets. Slurm substitutes
// NodeSets in one pass, so a NodeSet can use only those that follow it.
func (t *topology) walk(partition *group, seen map[*group]bool, visit func(g *group, names []string)) {
	for queue := []*group{partition}; len(queue) > 0; queue = queue[1:] {
		g := queue[0]
		var names []string
		for name := range g.names.All() {
			switch set := t.sets[name]; {
			case set == nil || g != partition && set.order <= g.order:
				names = append(names, name)
			case !seen[set]:
				seen[set] = true
				queue = append(queue, set)
			}
		}
		visit(g, names)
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
	for _, set := range inFileOrder(t.sets) {
		if _, clash := t.nodes[set.name]; clash {
			p.warn(set.at, fmt.Sprintf("the NodeSet %q has the name of a node, which newer releases refuse", set.name))
		}
	}
	seen := map[*group]bool{}
	for _, partition := range inFileOrder(t.partitions) {
		t.walk(partition, seen, func(g *group, names []string) {
			unknown := slices.DeleteFunc(names, func(name string) bool {
				_, defined := t.nodes[name]
				// Braces mark a function such as feature{gpu}, which slurmctld evaluates.
				return defined || strings.Contains(name, "{")
			})
			if len(unknown) == 0 {
				return
			}
			others := ""
			if len(unknown) > 1 {
				others = fmt.Sprintf(" (and %d more)", len(unknown)-1)
			}
			p.missing(g.at, fmt.Sprintf("the partition %.80q uses %q%s, which is neither a node nor a NodeSet",
				partition.name, unknown[0], others))
		})
	}
}
