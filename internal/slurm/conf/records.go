package conf

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unique"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/hostlist"
)

// readNodes reads a NodeName line.
func (p *parser) readNodes(at position, ps pairs) {
	names := ps[0].value
	if strings.EqualFold(names, "DEFAULT") {
		for _, key := range addressKeys {
			if _, ok := ps.get(key); ok {
				p.fail(at, key+" is not allowed on NodeName=DEFAULT")
			}
		}
		p.nodeDefaults = mergeDefaults(p.nodeDefaults, ps, "Feature", "Features")
		return
	}
	if strings.EqualFold(names, "ALL") {
		p.fail(at, "a node cannot be named ALL")
		return
	}
	list, ok := p.parseHosts(at, "NodeName", names)
	if !ok {
		return
	}
	t := &p.config.topology
	switch {
	case list.Len() == 0:
		p.fail(at, "NodeName names no node")
		return
	case len(t.nodes)+list.Len() > hostlist.MaxHosts:
		p.stop(at, "NodeName lines define "+hostlist.ErrTooMany.Error())
		return
	}
	p.checkAddresses(at, ps, list.Len())
	t.keepAddresses(list, ps)
	features := unique.Make(p.featuresOf(ps))
	for name := range list.All() {
		if _, defined := t.nodes[name]; defined {
			p.lose(at, fmt.Sprintf("the node %q is defined twice", name))
			return
		}
		// The clone lets go of the line, which is many times longer than the name.
		t.nodes[strings.Clone(name)] = features
	}
}

// addressKeys give a list of addresses, one for each name of a NodeName line.
var addressKeys = []string{"NodeAddr", "NodeHostname", "BcastAddr"}

func (p *parser) checkAddresses(at position, ps pairs, nodes int) {
	for _, key := range addressKeys {
		text, _ := ps.get(key)
		list, _ := p.parseHosts(at, key, text)
		if n := list.Len(); n > 1 && n != nodes {
			report := severity(p.fail)
			if n > nodes {
				report = p.warn // Older releases refuse a surplus only if they were built for multiple slurmd.
			}
			report(at, fmt.Sprintf("%s lists %d hosts for %d nodes", key, n, nodes))
		}
	}
}

// keepAddresses notes those of a NodeName line. A single address is that of all its nodes.
func (t *topology) keepAddresses(names hostlist.List, ps pairs) {
	if t.addresses == nil {
		return
	}
	nth := func(key string) func(i int) string {
		text, _ := ps.get(key)
		list, _ := hostlist.Parse(text) // checkAddresses reports the error.
		var hosts []string
		for host := range list.All() {
			if hosts = append(hosts, host); len(hosts) == names.Len() {
				break
			}
		}
		if len(hosts) == 0 {
			hosts = []string{""}
		}
		return func(i int) string { return hosts[min(i, len(hosts)-1)] }
	}
	hostname, address, i := nth("NodeHostname"), nth("NodeAddr"), 0
	for name := range names.All() {
		if node := (slurm.Node{Hostname: hostname(i), Address: address(i)}); node != (slurm.Node{}) {
			t.addresses[name] = node
		}
		i++
	}
}

// featuresOf returns the feature list of a NodeName line. The four places that
// can give one replace each other; they never merge.
func (p *parser) featuresOf(ps pairs) string {
	for _, source := range []pairs{ps, p.nodeDefaults} {
		for _, key := range []string{"Feature", "Features"} {
			if features, ok := source.get(key); ok {
				return features
			}
		}
	}
	return ""
}

// mergeDefaults adds the given keys of a DEFAULT line to those of earlier ones.
func mergeDefaults(earlier, line pairs, keys ...string) pairs {
	both := slices.Concat(earlier, line)
	var merged pairs
	for _, key := range keys {
		if value, ok := both.get(key); ok {
			merged = append(merged, pair{key: key, value: value})
		}
	}
	return merged
}

func (p *parser) readNodeSet(at position, ps pairs) {
	t, name := &p.config.topology, ps[0].value
	if earlier, ok := t.sets[name]; ok {
		p.warn(at, fmt.Sprintf("the NodeSet %.80q is also defined at %s; the first one wins", name, earlier.at))
		return
	}
	nodes, _ := ps.get("Nodes")
	set := p.readGroup(at, name, nodes)
	set.feature, _ = ps.get("Feature")
	set.order = len(t.sets) + 1
	t.sets[name] = set
}

func (p *parser) readPartition(at position, ps pairs) {
	t, name := &p.config.topology, ps[0].value
	if strings.EqualFold(name, "DEFAULT") {
		p.partitionDefaults = mergeDefaults(p.partitionDefaults, ps, "Nodes")
		return
	}
	if earlier, ok := t.partitions[name]; ok {
		p.fail(at, fmt.Sprintf("the partition %.80q is also defined at %s", name, earlier.at))
		return
	}
	nodes, ok := ps.get("Nodes")
	if !ok {
		nodes, _ = p.partitionDefaults.get("Nodes")
	}
	partition := p.readGroup(at, name, nodes)
	partition.order = len(t.partitions)
	t.partitions[name] = partition
}

// readGroup reads the Nodes of a partition or a NodeSet.
func (p *parser) readGroup(at position, name, nodes string) *group {
	g := &group{name: name, at: at, all: strings.EqualFold(nodes, "ALL")}
	if !g.all {
		g.names, _ = p.parseHosts(at, "Nodes", nodes)
	}
	if p.mentioned += g.names.Len(); p.mentioned > hostlist.MaxHosts {
		p.stop(at, "partitions and NodeSets list "+hostlist.ErrTooMany.Error())
	}
	return g
}

func (p *parser) parseHosts(at position, key, text string) (hostlist.List, bool) {
	list, err := hostlist.Parse(text)
	switch {
	case errors.Is(err, hostlist.ErrTooMany):
		p.stop(at, key+": "+err.Error())
	case err != nil:
		p.lose(at, key+": "+err.Error())
	case list.HasSuffix():
		p.warn(at, fmt.Sprintf("%s: %.80q has text after its last bracket, which needs Slurm 23.11 or later", key, text))
	}
	return list, err == nil
}
