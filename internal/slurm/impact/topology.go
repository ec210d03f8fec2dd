package impact

import (
	"path"

	"github.com/slurmgate/slurmgate/internal/slurm/conf"
)

// islands has the top switch of each node in topology.conf. A job runs below one top switch, and never on a node that has none.
type islands map[string]string

// readIslands returns nil if the switches do not bind jobs, or are not in a topology.conf that can be seen.
func readIslands(config Config, settings outline) islands {
	dir := path.Dir(config.Path)
	if !settings.hasParameter("TopologyPlugin", "tree") || settings.hasParameter("TopologyParam", "TopoOptional") {
		return nil
	}
	if file, err := config.Open(path.Join(dir, "topology.yaml")); err == nil {
		_ = file.Close() // It was not read.
		return nil
	}
	lines, _ := conf.Statements(path.Join(dir, "topology.conf"), config.Open)
	above, expand, all := map[string]string{}, newExpander(), islands{}
	top := func(name string) string {
		for above[name] != "" {
			if next := above[above[name]]; next != "" {
				above[name] = next
			}
			name = above[name]
		}
		return name
	}
	join := func(upper, lower string) {
		if upper, lower = top(upper), top(lower); upper != lower {
			above[lower] = upper
		}
	}
	for _, s := range lines {
		if !sets(s, "SwitchName") {
			continue
		}
		for _, child := range expand(valueOf(s, "Switches")) {
			join(s.Values[0], child)
		}
		for _, name := range expand(valueOf(s, "Nodes")) {
			if other, listed := all[name]; listed {
				join(s.Values[0], other)
			}
			all[name] = s.Values[0]
		}
	}
	if len(all) == 0 {
		return nil
	}
	for name, leaf := range all {
		all[name] = top(leaf)
	}
	return all
}

// splitsNodes reports whether two nodes that could share a job before may no longer, or a node can run none.
func (e Edit) splitsNodes() bool {
	before, after := e.before.islands, e.after.islands
	if after == nil || before == nil {
		return after != nil
	}
	became := map[string]string{}
	for name, was := range before {
		is, listed := after[name]
		if earlier, seen := became[was]; !listed || seen && earlier != is {
			return true
		}
		became[was] = is
	}
	return false
}
