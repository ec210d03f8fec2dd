package conf

import (
	"maps"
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
		partitions[partition.Name] = partition.Nodes
	}
	return partitions, err
}

// Layout returns the partitions in the order of the file, with their nodes sorted.
func (c *Config) Layout() (slurm.Layout, error) {
	t := &c.topology
	layout := slurm.Layout{Cluster: c.Cluster, Dynamic: c.MaxNodes > len(t.nodes), Nodes: t.addresses}
	withFeature, work := t.featureIndex(), 0
	for _, g := range inFileOrder(t.partitions) {
		listed, reach, mentioned := t.resolve(g)
		batches := [][]string{listed}
		if reach.All {
			batches = [][]string{slices.Collect(maps.Keys(t.nodes))}
		} else {
			for _, feature := range reach.Features {
				batches = append(batches, withFeature[feature]...)
			}
		}
		work += mentioned
		for _, batch := range batches {
			work += len(batch)
		}
		if work > slurm.MaxMemberships {
			return slurm.Layout{}, slurm.ErrTooManyMembers
		}
		layout.Partitions = append(layout.Partitions, slurm.Partition{Name: g.name, Nodes: append([]string{}, slices.Concat(batches...)...), Reach: reach})
	}
	for i := range layout.Partitions {
		p := &layout.Partitions[i]
		slices.Sort(p.Nodes)
		p.Nodes = slices.Compact(p.Nodes)
	}
	return layout, nil
}

// ReachOf returns the reach of a partition whose Nodes are this list of NodeSets, or ALL.
func (c *Config) ReachOf(nodeSets string) slurm.Reach {
	g := &group{all: strings.EqualFold(nodeSets, "ALL")}
	g.names, _ = hostlist.Parse(nodeSets) // What is no list names no NodeSet.
	_, reach, _ := c.topology.resolve(g)
	return reach
}

// resolve returns the nodes that a partition lists, what else it takes, and how many names that took reading.
func (t *topology) resolve(partition *group) (listed []string, reach slurm.Reach, mentioned int) {
	t.walk(partition, map[*group]bool{}, func(g *group, names []string) {
		mentioned += g.names.Len()
		if reach.All = reach.All || g.all; g.feature != "" {
			reach.Features = append(reach.Features, g.feature)
		}
		for _, name := range names {
			if _, defined := t.nodes[name]; defined {
				listed = append(listed, name)
			} else if feature, ok := featureFunction(name); ok {
				reach.Features = append(reach.Features, feature)
			}
		}
	})
	slices.Sort(reach.Features)
	reach.Features = slices.Compact(reach.Features)
	return listed, reach, mentioned
}

// featureIndex maps a feature to its nodes, in one batch for each feature list that has it.
func (t *topology) featureIndex() map[string][][]string {
	batches := map[unique.Handle[string]][]string{}
	for name, features := range t.nodes {
		batches[features] = append(batches[features], name)
	}
	index := map[string][][]string{}
	for features, nodes := range batches {
		for _, feature := range slurm.SplitList(features.Value()) {
			index[feature] = append(index[feature], nodes)
		}
	}
	return index
}
