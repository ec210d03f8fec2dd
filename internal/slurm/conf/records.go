package conf

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unique"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/hostlist"
)

// readNodes reads a NodeName line.
func (p *parser) readNodes(at position, ps pairs) {
	names := ps[0].Value
	if strings.EqualFold(names, "DEFAULT") {
		for _, key := range addressKeys {
			if _, ok := ps.get(key); ok {
				p.fail(at, key+" is not allowed on NodeName=DEFAULT")
			}
		}
		for _, key := range featureKeys {
			if features, ok := ps.get(key); ok {
				p.defaultFeatures[key] = unique.Make(features)
			}
		}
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
	case p.forLabels && len(t.nodes)+list.Len() > slurm.MaxNodes:
		p.stop(at, slurm.ErrTooManyNodes.Error())
		return
	}
	lists, features, i := p.readAddresses(at, ps, list.Len()), p.featuresOf(ps), 0
	hostname, address := p.nthHost(lists["NodeHostname"], list.Len()), p.nthHost(lists["NodeAddr"], list.Len())
	for name := range list.All() {
		if _, defined := t.nodes[name]; defined {
			p.lose(at, fmt.Sprintf("the node %q is defined twice", name))
			return
		}
		p.nameBytes += len(name)
		if p.nameBytes > slurm.MaxNameBytes {
			p.stop(at, slurm.ErrNamesTooLong.Error())
			return
		}
		t.nodes[name] = int32(len(t.features)) //nolint:gosec // MaxHosts bounds it.
		t.features = append(t.features, features)
		if p.forLabels {
			t.addresses = append(t.addresses, slurm.Node{Hostname: hostname(i), Address: address(i)})
		}
		i++
	}
}

// addressKeys give a list of addresses, one for each name of a NodeName line.
var addressKeys = []string{"NodeAddr", "NodeHostname", "BcastAddr"}

func (p *parser) readAddresses(at position, ps pairs, nodes int) map[string]hostlist.List {
	lists := map[string]hostlist.List{}
	for _, key := range addressKeys {
		text, _ := ps.get(key)
		list, _ := p.parseHosts(at, key, text)
		lists[key] = list
		if n := list.Len(); n > 1 && n != nodes {
			report := severity(p.fail)
			if n > nodes {
				report = p.warn // Older releases refuse a surplus only if they were built for multiple slurmd.
			}
			report(at, fmt.Sprintf("%s lists %d hosts for %d nodes", key, n, nodes))
		}
	}
	return lists
}

// nthHost expands the addresses of a NodeName line, if they are kept. A single address is that of all its nodes.
func (p *parser) nthHost(list hostlist.List, nodes int) func(i int) string {
	if !p.forLabels || list.Len() == 0 {
		return func(int) string { return "" }
	}
	var hosts []string
	for host := range list.All() {
		hosts = append(hosts, host)
		p.nameBytes += len(host)
		if len(hosts) == nodes || p.nameBytes > slurm.MaxNameBytes {
			break
		}
	}
	return func(i int) string { return hosts[min(i, len(hosts)-1)] }
}

// featureKeys give a node's features. The first wins.
var featureKeys = []string{"Feature", "Features"}

// featuresOf returns the feature list of a NodeName line. The four places that
// can give one replace each other; they never merge.
func (p *parser) featuresOf(ps pairs) unique.Handle[string] {
	for _, key := range featureKeys {
		if features, ok := ps.get(key); ok {
			return unique.Make(features)
		}
	}
	return cmp.Or(p.defaultFeatures[featureKeys[0]], p.defaultFeatures[featureKeys[1]], unique.Make(""))
}

func (p *parser) readNodeSet(at position, ps pairs) {
	t, name := &p.config.topology, ps[0].Value
	if earlier, ok := t.sets[name]; ok {
		p.warn(at, fmt.Sprintf("the NodeSet %.80q is also defined at %s; the first one wins", name, earlier.at))
		return
	}
	nodes, _ := ps.get("Nodes")
	before := len(p.errors)
	set := p.readGroup(at, nodes)
	if len(p.errors) > before {
		p.tolerateLast() // Some releases take a NodeSet's bad list for an empty one.
	}
	set.feature, _ = ps.get("Feature")
	set.name, set.order = name, len(t.sets)+1
	t.sets[name] = set
}

func (p *parser) readPartition(at position, ps pairs) {
	t, name := &p.config.topology, ps[0].Value
	nodes, listed := ps.get("Nodes")
	earlier, defined := p.partitionAt[name]
	switch {
	case strings.EqualFold(name, "DEFAULT"):
		if listed {
			p.defaultNodes, p.defaultGroup = nodes, nil
		}
	case defined:
		p.fail(at, fmt.Sprintf("the partition %.80q is also defined at %s", name, earlier))
	case p.forLabels && len(t.partitions) == slurm.MaxPartitions:
		p.stop(at, slurm.ErrTooManyPartitions.Error())
	case listed:
		p.partitionAt[name], t.partitions = at, append(t.partitions, partition{name, p.sharedGroup(at, nodes)})
	default:
		if p.defaultGroup == nil {
			p.defaultGroup = p.sharedGroup(at, p.defaultNodes)
		}
		p.partitionAt[name], t.partitions = at, append(t.partitions, partition{name, p.defaultGroup})
	}
}

// sharedGroup reads the Nodes of a partition, unless an earlier one has the same.
func (p *parser) sharedGroup(at position, nodes string) *group {
	if p.lists[nodes] == nil {
		p.lists[nodes] = p.readGroup(at, nodes)
	}
	return p.lists[nodes]
}

// readGroup reads the Nodes of a partition or a NodeSet.
func (p *parser) readGroup(at position, nodes string) *group {
	g := &group{at: at, all: strings.EqualFold(nodes, "ALL")}
	if !g.all {
		g.names, _ = p.parseHosts(at, "Nodes", nodes)
	}
	p.listed += g.names.Cost()
	if p.listed > slurm.MaxMemberships {
		p.stop(at, "partitions and NodeSets list more than 10,000,000 hosts in all, which is the limit; use Nodes=ALL or a NodeSet")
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
		if _, tolerated := errors.AsType[hostlist.TextInRangeError](err); tolerated {
			p.tolerateLast()
		}
	case list.HasSuffix():
		before := len(p.warnings)
		p.warn(at, fmt.Sprintf("%s: %.80q has text after its last bracket, which needs Slurm 23.11 or later", key, text))
		p.config.Suffixed = append(p.config.Suffixed, p.warnings[before:]...)
	}
	return list, err == nil
}
