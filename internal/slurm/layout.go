package slurm

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
)

// MaxMemberships bounds a Layout. A short text can put every node into each of
// many partitions, and so ask for a list of their product.
const MaxMemberships = 10_000_000

// ErrTooManyMembers is the error past that.
var ErrTooManyMembers = errors.New("the partitions have over 10,000,000 members in all, too many to list")

// Layout is a cluster's partitions, as slurm.conf or slurmrestd tells of them.
type Layout struct {
	// Cluster is the name, in lower case; empty if it is not known.
	Cluster string
	// Dynamic is whether workers can register themselves.
	Dynamic    bool
	Partitions []Partition
	// Nodes has, by name, the nodes of which more is known than that.
	Nodes map[string]Node
}

// Partition is one partition.
type Partition struct {
	Name string
	// Nodes are the names of its present members.
	Nodes []string
	Reach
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
