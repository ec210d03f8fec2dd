package nodelabels

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// DescribePartitions labels each Node with the partitions that it is in, or that a worker on it would join.
func DescribePartitions(layout slurm.Layout) func([]*corev1.Node) map[string]Properties {
	return func(nodes []*corev1.Node) map[string]Properties {
		index, described := indexNodes(nodes), map[string]Properties{}
		// A Slurm node is in many partitions.
		found := map[string][]string{}
		for _, partition := range layout.Partitions {
			anyCluster, thisCluster := string(labels.Partition("", partition.Name)), string(labels.Partition(layout.Cluster, partition.Name))
			mark := func(names []string) {
				for _, name := range names {
					if described[name].Labels == nil {
						described[name] = Properties{Labels: map[string]string{}}
					}
					described[name].Labels[anyCluster], described[name].Labels[thisCluster] = labels.True, labels.True
				}
			}
			if partition.All && layout.Dynamic {
				mark(index.all)
				continue
			}
			for _, feature := range partition.Features {
				mark(index.byFeature[feature])
			}
			for _, member := range partition.Nodes {
				if _, known := found[member]; !known {
					found[member] = index.find(member, layout.Nodes[member])
				}
				mark(found[member])
			}
		}
		return described
	}
}

// nodeIndex finds the names of Nodes.
type nodeIndex struct {
	all       []string
	byFeature map[string][]string
	// byHost has every name and address of a Node, and byShortName the first part of those with a domain.
	byHost, byShortName map[string][]string
}

func indexNodes(nodes []*corev1.Node) nodeIndex {
	x := nodeIndex{byFeature: map[string][]string{}, byHost: map[string][]string{}, byShortName: map[string][]string{}}
	for _, node := range nodes {
		x.all = append(x.all, node.Name)
		for _, feature := range gres.Features(node.Labels) {
			x.byFeature[feature] = append(x.byFeature[feature], node.Name)
		}
		texts := []string{node.Name, node.Labels[corev1.LabelHostname]}
		for _, address := range node.Status.Addresses {
			texts = append(texts, address.Address)
		}
		for _, text := range texts {
			h := parseHost(text)
			x.byHost[h.full] = append(x.byHost[h.full], node.Name)
			x.byShortName[h.short] = append(x.byShortName[h.short], node.Name)
		}
	}
	delete(x.byHost, "")
	delete(x.byShortName, "")
	return x
}

// find returns the Nodes that a Slurm node is. A name without a domain is that name in any domain.
func (x nodeIndex) find(name string, node slurm.Node) (names []string) {
	// A dynamic node at an address that no Node has is a Pod, whatever its name: worker-0 is a common one for both.
	if address := parseHost(node.Address); node.Is(slurm.Dynamic) && address.isIP {
		return x.byHost[address.full]
	}
	for _, text := range []string{name, node.Hostname, node.Address} {
		h := parseHost(text)
		names = slices.Concat(names, x.byHost[h.full], x.byShortName[h.full], x.byHost[h.short])
	}
	slices.Sort(names)
	return slices.Compact(names)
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
