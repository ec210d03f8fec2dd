package slurm

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
)

// Limits on a Layout. A short text can name a million nodes and put each into many partitions.
const (
	// MaxNodes is Slurm's own MAX_SLURM_NODES.
	MaxNodes      = 65_536
	MaxPartitions = 1000
	// MaxNameBytes is for all names and addresses together.
	MaxNameBytes = 16 << 20
	// MaxMemberships counts a node once for each partition that it is in.
	MaxMemberships = 10_000_000
	// MaxFeatures counts a NodeSet's feature once for each partition that uses it.
	MaxFeatures = 100_000
)

// The errors past those limits.
var (
	ErrTooManyNodes      = errors.New("the cluster has more than 65,536 nodes, which is the limit")
	ErrTooManyPartitions = errors.New("the cluster has more than 1,000 partitions, which is the limit")
	ErrNamesTooLong      = errors.New("names and addresses take more than 16 MiB in all, which is the limit")
	ErrTooManyMembers    = errors.New("the partitions have over 10,000,000 members in all, too many to list")
	ErrTooManyFeatures   = errors.New("the partitions select more than 100,000 features in all, which is the limit")
)

// Layout is a cluster's partitions, from slurm.conf or slurmrestd.
type Layout struct {
	// Cluster is the name, in lower case; empty if it is not known.
	Cluster string
	// Dynamic is whether workers can register themselves.
	Dynamic    bool
	Partitions []Partition
	Nodes      []NamedNode
}

// NamedNode is a node of a Layout.
type NamedNode struct {
	Name string
	Node
}

// Partition is one partition.
type Partition struct {
	Name string
	// Members are indexes into the Layout's Nodes. Partitions may share the slice.
	Members []int32
	Reach
	// State is known only in a Queue.
	State PartitionState
}

// ParsePartition reads name or cluster/name.
func ParsePartition(text string) (cluster, name string, err error) {
	parts := strings.Split(text, "/")
	for i, part := range parts {
		parts[i] = strings.TrimSpace(part)
		if i > 1 || parts[i] == "" || strings.Contains(part, ",") || strings.ContainsFunc(parts[i], unicode.IsSpace) {
			return "", "", fmt.Errorf("%.80q is not one partition; write it like gpu or cluster/gpu", text)
		}
	}
	if len(parts) == 2 {
		cluster = parts[0]
	}
	return cluster, parts[len(parts)-1], nil
}

// Reach says which nodes a partition takes without naming them.
type Reach struct {
	All bool
	// Features are those of its NodeSets. Any one will do.
	Features []string
}
