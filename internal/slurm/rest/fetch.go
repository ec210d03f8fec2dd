package rest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/hostlist"
)

// Snapshot is a cluster as slurmrestd reports it. Its partitions have no
// Reach, because a NodeSet's feature is only in slurm.conf.
type Snapshot struct {
	slurm.Layout
	// NodeSets has the comma-separated NodeSets of each partition, or ALL. v0.0.38 reports none.
	NodeSets map[string]string
}

// Fetch reads the partitions and the nodes. It returns an error unless both make sense.
func (c *Client) Fetch(ctx context.Context) (Snapshot, error) {
	s, err := c.newSession()
	if err != nil {
		return Snapshot{}, err
	}
	b := &builder{Snapshot: Snapshot{NodeSets: map[string]string{}}, indexes: map[string]int32{}}
	partitions, err := c.getPartitions(ctx, s, b.addPartition)
	if err != nil {
		return Snapshot{}, err
	}
	if _, err := s.get(ctx, c.version, "nodes", b.addNode); err != nil {
		return Snapshot{}, err
	}
	b.Cluster = strings.ToLower(partitions.cluster)
	return b.Snapshot, nil
}

// builder fills a Snapshot one item at a time, within the limits of a slurm.Layout.
type builder struct {
	Snapshot
	indexes            map[string]int32
	members, nameBytes int
}

// keep counts texts that stay in memory.
func (b *builder) keep(texts ...string) error {
	for _, text := range texts {
		b.nameBytes += len(text)
	}
	if b.nameBytes > slurm.MaxNameBytes {
		return slurm.ErrNamesTooLong
	}
	return nil
}

// index returns the place of a node in Nodes, adding the node if it is new.
func (b *builder) index(name string) (int32, error) {
	if i, known := b.indexes[name]; known {
		return i, nil
	}
	if len(b.Nodes) == slurm.MaxNodes {
		return 0, slurm.ErrTooManyNodes
	}
	i := int32(len(b.Nodes)) //nolint:gosec // MaxNodes bounds it.
	b.indexes[name], b.Nodes = i, append(b.Nodes, slurm.NamedNode{Name: name})
	return i, b.keep(name)
}

func (b *builder) addPartition(decoder *json.Decoder) error {
	var p struct {
		Name     string         `json:"name"`
		Nodes    partitionNodes `json:"nodes"`
		NodeSets *string        `json:"node_sets"`
	}
	if err := decoder.Decode(&p); err != nil {
		return malformed(err)
	}
	list, err := hostlist.Parse(p.Nodes.Configured)
	b.members += list.Cost()
	switch {
	case p.Name == "":
		return malformed(errors.New("a partition has no name"))
	case err != nil:
		return fmt.Errorf("the nodes of the partition %.80q: %w", p.Name, err)
	case len(b.Partitions) == slurm.MaxPartitions:
		return slurm.ErrTooManyPartitions
	case b.members > slurm.MaxMemberships:
		return slurm.ErrTooManyMembers
	case p.NodeSets != nil:
		b.NodeSets[p.Name] = *p.NodeSets
	}
	members := make([]int32, 0, list.Len())
	for name := range list.All() {
		i, err := b.index(name)
		if err != nil {
			return err
		}
		members = append(members, i)
	}
	b.Partitions = append(b.Partitions, slurm.Partition{Name: p.Name, Members: members})
	return b.keep(p.Name, b.NodeSets[p.Name])
}

func (b *builder) addNode(decoder *json.Decoder) error {
	var n struct {
		Name       string `json:"name"`
		Hostname   string `json:"hostname"`
		Address    string `json:"address"`
		State      words  `json:"state"`
		StateFlags words  `json:"state_flags"`
	}
	if err := decoder.Decode(&n); err != nil {
		return malformed(err)
	}
	i, err := b.index(n.Name)
	if err != nil {
		return err
	}
	b.Nodes[i].Node = slurm.Node{Hostname: n.Hostname, Address: n.Address, State: slurm.ParseNodeState(append(n.State, n.StateFlags...)...)}
	b.Dynamic = b.Dynamic || b.Nodes[i].Is(slurm.Dynamic)
	return b.keep(n.Hostname, n.Address)
}

// partitionNodes is a bare hostlist in v0.0.38.
type partitionNodes struct {
	Configured string `json:"configured"`
}

func (n *partitionNodes) UnmarshalJSON(content []byte) error {
	if content[0] == '"' {
		return json.Unmarshal(content, &n.Configured)
	}
	type object partitionNodes
	return json.Unmarshal(content, (*object)(n))
}

// words is a list, or in v0.0.38 a single word.
type words []string

func (w *words) UnmarshalJSON(content []byte) error {
	if content[0] == '"' {
		*w = words{""}
		return json.Unmarshal(content, &(*w)[0])
	}
	return json.Unmarshal(content, (*[]string)(w))
}
