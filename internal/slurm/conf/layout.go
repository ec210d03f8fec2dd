package conf

import (
	"slices"
	"strings"
	"unique"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/hostlist"
)

// Partitions maps each partition to its nodes' names, sorted. Dynamic nodes
// join at run time, so they are not among them.
func (c *Config) Partitions() (map[string][]string, error) {
	layout, err := c.Layout()
	partitions := make(map[string][]string, len(layout.Partitions))
	for _, partition := range layout.Partitions {
		names := make([]string, len(partition.Members))
		for i, member := range partition.Members {
			names[i] = layout.Nodes[member].Name
		}
		slices.Sort(names)
		partitions[partition.Name] = names
	}
	return partitions, err
}

// NodeCount is the number of nodes that NodeName lines define.
func (c *Config) NodeCount() int { return len(c.topology.nodes) }

// HasNode reports whether a NodeName line defines a node.
func (c *Config) HasNode(name string) bool {
	_, defined := c.topology.nodes[name]
	return defined
}

// HasNodeSet reports whether a NodeSet has this name.
func (c *Config) HasNodeSet(name string) bool { return c.topology.sets[name] != nil }

// Layout returns the nodes and the partitions, in the order of the file.
func (c *Config) Layout() (slurm.Layout, error) {
	t := &c.topology
	layout := slurm.Layout{Cluster: c.Cluster, Dynamic: c.MaxNodes > len(t.nodes), Nodes: make([]slurm.NamedNode, len(t.nodes))}
	for name, i := range t.nodes {
		layout.Nodes[i].Name = name
	}
	for i, addresses := range t.addresses {
		layout.Nodes[i].Node = addresses
	}
	r := newResolver(t)
	for _, partition := range t.partitions {
		resolved, err := r.resolve(partition.nodes)
		if err != nil {
			return slurm.Layout{}, err
		}
		resolved.Name = partition.name
		layout.Partitions = append(layout.Partitions, resolved)
	}
	return layout, nil
}

// Reaches returns the reach of partitions, each given by its list of NodeSets, or ALL.
func (c *Config) Reaches(nodeSets map[string]string) (map[string]slurm.Reach, error) {
	r, reaches := newResolver(&c.topology), map[string]slurm.Reach{}
	for name, list := range nodeSets {
		g := &group{all: strings.EqualFold(list, "ALL")}
		g.names, _ = hostlist.Parse(list) // What is no list names no NodeSet.
		resolved, err := r.resolve(g)
		if err != nil {
			return nil, err
		}
		reaches[name] = resolved.Reach
	}
	return reaches, nil
}

// resolver finds the members of partitions, and stops at the limits of a Layout.
type resolver struct {
	*topology
	// withFeature has a feature's nodes, in one batch for each feature list that has it.
	withFeature map[string][][]int32
	resolved    map[*group]slurm.Partition
	// memberOf has, for each node, the last group that took it.
	memberOf       []*group
	work, selected int
}

func newResolver(t *topology) *resolver {
	r := &resolver{topology: t, withFeature: map[string][][]int32{}, resolved: map[*group]slurm.Partition{}, memberOf: make([]*group, len(t.nodes))}
	batches := map[unique.Handle[string]][]int32{}
	for _, i := range t.nodes {
		batches[t.features[i]] = append(batches[t.features[i]], i)
	}
	for features, nodes := range batches {
		for _, feature := range slurm.SplitList(features.Value()) {
			r.withFeature[feature] = append(r.withFeature[feature], nodes)
		}
	}
	return r
}

// spend counts work, in names read.
func (r *resolver) spend(work int) error {
	r.work += work
	switch {
	case r.work > slurm.MaxMemberships:
		return slurm.ErrTooManyMembers
	case r.selected > slurm.MaxFeatures:
		return slurm.ErrTooManyFeatures
	}
	return nil
}

// resolve returns a partition without its name.
func (r *resolver) resolve(start *group) (slurm.Partition, error) {
	p, known := r.resolved[start]
	if known {
		r.selected += len(p.Features)
		return p, r.spend(len(p.Members))
	}
	add := func(node int32) {
		if r.memberOf[node] != start {
			r.memberOf[node], p.Members = start, append(p.Members, node)
		}
	}
	for g, names := range r.walk(start, map[*group]bool{}) {
		p.All = p.All || g.all
		if g.feature != "" {
			p.Features = append(p.Features, g.feature)
			r.selected++
		}
		if err := r.spend(g.names.Cost() + len(g.feature)); err != nil {
			return p, err
		}
		for name := range names {
			if node, defined := r.nodes[name]; defined {
				add(node)
			} else if feature, ok := featureFunction(name); ok {
				p.Features = append(p.Features, feature)
				r.selected++
			}
			if r.selected > slurm.MaxFeatures {
				return p, slurm.ErrTooManyFeatures
			}
		}
	}
	slices.Sort(p.Features)
	p.Features = slices.Compact(p.Features)
	if p.All {
		r.work += len(r.nodes)
		for node := range int32(len(r.nodes)) { //nolint:gosec // MaxHosts bounds it.
			add(node)
		}
	}
	for _, feature := range p.Features {
		for _, batch := range r.withFeature[feature] {
			if err := r.spend(len(batch)); err != nil {
				return p, err
			}
			for _, node := range batch {
				add(node)
			}
		}
	}
	r.resolved[start] = p
	return p, r.spend(0)
}
