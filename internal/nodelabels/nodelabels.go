// Package nodelabels works out what the node config and Slurm's partitions
// give a Node, as docs/cluster-source.md describes. It does no I/O.
package nodelabels

import "fmt"

// Properties are what a node gets.
type Properties struct {
	Labels map[string]string
	// Resources are extended resources.
	Resources map[string]int64
}

// Quota is how much one source may give one Node.
//
// NFD writes a Node with one JSON patch, which the API server limits to 10,000 operations, and which may
// remove all old labels and add as many new ones. NFD also lists their names in an annotation, and a Node's
// annotations are limited to 256 KiB. Past either limit, no label of that Node changes for anyone.
type Quota struct {
	// Names counts labels and resources, and Bytes the length of their names.
	Names, Bytes int
}

// ConfigQuota is that of the node config.
func ConfigQuota() Quota { return Quota{Names: 500, Bytes: 32 << 10} }

// ClusterQuota is that of each of so many Slurm clusters. The shares are equal, so no cluster can use up another's.
func ClusterQuota(clusters int) Quota {
	return Quota{Names: 4000 / clusters, Bytes: 176 << 10 / clusters}
}

// Check returns an error if the properties are over the quota.
func (q Quota) Check(p Properties) error {
	used := Quota{Names: len(p.Labels) + len(p.Resources)}
	for name := range p.Labels {
		used.Bytes += len(name) + len(",")
	}
	for name := range p.Resources {
		used.Bytes += len(name) + len(",")
	}
	switch {
	case used.Names > q.Names:
		return fmt.Errorf("it would get %d labels and resources, and the limit is %d; a partition takes two labels", used.Names, q.Names)
	case used.Bytes > q.Bytes:
		return fmt.Errorf("the names of its labels and resources would take %d bytes, and the limit is %d; use fewer or shorter names", used.Bytes, q.Bytes)
	}
	return nil
}
