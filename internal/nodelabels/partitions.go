package nodelabels

import (
	"hash/maphash"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// Partitions knows which partitions of one Slurm cluster a Node is in, or a worker on it would join.
// It keeps hashes and bits, so its size does not depend on the length of Slurm's names.
type Partitions struct {
	// keys has the two labels of each partition.
	keys [][2]string
	// sets begins with one for each Slurm node. Those after them belong to one entry of index each.
	sets       []partitionSet
	slurmNodes int
	index      map[uint64]int
}

// partitionSet has a bit for each partition.
type partitionSet []byte

func (s partitionSet) add(i int)      { s[i/8] |= 1 << (i % 8) }
func (s partitionSet) has(i int) bool { return s[i/8]&(1<<(i%8)) != 0 }

func (s partitionSet) addAll(other partitionSet) {
	for i := range s {
		s[i] |= other[i]
	}
}

// lookup is a way to find a Node's partitions.
type lookup uint8

const (
	everyNode lookup = iota
	byFeature
	byHost
	// byShortName is for the first part of a Slurm node's name that has a domain.
	byShortName
)

// seed is random, so that nobody can make two names collide.
var seed = maphash.MakeSeed()

func (l lookup) hash(text string) uint64 { return maphash.String(seed, text) + uint64(l) }

// NewPartitions indexes a layout.
func NewPartitions(layout slurm.Layout) *Partitions {
	p := &Partitions{keys: make([][2]string, len(layout.Partitions)), slurmNodes: len(layout.Nodes), index: map[uint64]int{}}
	for range layout.Nodes {
		p.sets = append(p.sets, p.newSet())
	}
	cluster := ClusterPrefix(layout.Cluster)
	for i, partition := range layout.Partitions {
		key := string(labels.Partition("", partition.Name))
		p.keys[i] = [2]string{key, cluster + key}
		if partition.All && layout.Dynamic {
			p.ownSet(everyNode.hash("")).add(i)
		}
		for _, feature := range partition.Features {
			p.ownSet(byFeature.hash(feature)).add(i)
		}
		for _, member := range partition.Members {
			p.sets[member].add(i)
		}
	}
	for i, node := range layout.Nodes {
		names := []string{node.Name, node.Hostname, node.Address}
		// A dynamic node at an address that no Node has is a Pod, whatever its name: worker-0 is a common one for both.
		if node.Is(slurm.Dynamic) && parseHost(node.Address).isIP {
			names = []string{node.Address}
		}
		for _, name := range names {
			h := parseHost(name)
			p.link(byHost, h.full, i)
			p.link(byShortName, h.short, i)
		}
	}
	return p
}

func (p *Partitions) newSet() partitionSet { return make(partitionSet, (len(p.keys)+7)/8) }

// ownSet returns the set of an entry of the index, copying it first if it is a Slurm node's.
func (p *Partitions) ownSet(hash uint64) partitionSet {
	i, known := p.index[hash]
	if known && i >= p.slurmNodes {
		return p.sets[i]
	}
	set := p.newSet()
	if known {
		set.addAll(p.sets[i])
	}
	p.index[hash], p.sets = len(p.sets), append(p.sets, set)
	return set
}

// link makes a name lead to the partitions of a Slurm node.
func (p *Partitions) link(l lookup, name string, node int) {
	switch i, known := p.index[l.hash(name)]; {
	case name == "":
	case !known:
		p.index[l.hash(name)] = node
	case !slices.Equal(p.sets[i], p.sets[node]):
		p.ownSet(l.hash(name)).addAll(p.sets[node])
	}
}

// For returns the labels of a Node's partitions.
func (p *Partitions) For(node *corev1.Node) Properties {
	found := p.newSet()
	find := func(l lookup, text string) {
		if i, known := p.index[l.hash(text)]; known {
			found.addAll(p.sets[i])
		}
	}
	find(everyNode, "")
	for _, feature := range gres.Features(node.Labels) {
		find(byFeature, feature)
	}
	names := []string{node.Name, node.Labels[corev1.LabelHostname]}
	for _, address := range node.Status.Addresses {
		names = append(names, address.Address)
	}
	for _, name := range names {
		// A name without a domain is that name in any domain.
		h := parseHost(name)
		find(byHost, h.full)
		find(byHost, h.short)
		find(byShortName, h.full)
	}
	all := map[string]string{}
	for i, keys := range p.keys {
		if found.has(i) {
			all[keys[0]], all[keys[1]] = labels.True, labels.True
		}
	}
	return Properties{Labels: all}
}

// host is a name or an address in the one spelling that can be compared.
type host struct {
	full string
	// short is empty unless full is a name with a domain.
	short string
	isIP  bool
}

// parseHost returns the zero host for a loopback, which is any machine's.
func parseHost(text string) host {
	if ip, err := netip.ParseAddr(text); err == nil {
		if ip.IsLoopback() {
			return host{}
		}
		return host{full: ip.Unmap().String(), isIP: true}
	}
	h := host{full: strings.ToLower(strings.TrimSuffix(text, "."))}
	if short, _, hasDomain := strings.Cut(h.full, "."); hasDomain {
		h.short = short
	}
	return h
}
