package nodelabels

import (
	"hash/maphash"
	"math/big"
	"net/netip"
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
	// index has, for each hash, a set with one bit for each partition. Entries share sets, so none is changed.
	index map[uint64]*big.Int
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
	p := &Partitions{keys: make([][2]string, len(layout.Partitions)), index: map[uint64]*big.Int{}}
	cluster, ofNode := ClusterPrefix(layout.Cluster), make([]big.Int, len(layout.Nodes))
	for i, partition := range layout.Partitions {
		key, alone := string(labels.Partition("", partition.Name)), new(big.Int).SetBit(new(big.Int), i, 1)
		p.keys[i] = [2]string{key, cluster + key}
		if partition.All && layout.Dynamic {
			p.link(everyNode.hash(""), alone)
		}
		for _, feature := range partition.Features {
			p.link(byFeature.hash(feature), alone)
		}
		for _, member := range partition.Members {
			ofNode[member].SetBit(&ofNode[member], i, 1)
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
			if h.full != "" {
				p.link(byHost.hash(h.full), &ofNode[i])
			}
			if h.short != "" {
				p.link(byShortName.hash(h.short), &ofNode[i])
			}
		}
	}
	return p
}

// link adds partitions to an entry of the index.
func (p *Partitions) link(hash uint64, set *big.Int) {
	if known := p.index[hash]; known == nil {
		p.index[hash] = set
	} else if known.Cmp(set) != 0 {
		p.index[hash] = new(big.Int).Or(known, set)
	}
}

// For returns the labels of a Node's partitions.
func (p *Partitions) For(node *corev1.Node) Properties {
	found := new(big.Int)
	find := func(l lookup, text string) {
		if set, known := p.index[l.hash(text)]; known {
			found.Or(found, set)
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
		if found.Bit(i) == 1 {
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
