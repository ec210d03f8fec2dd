package rest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/hostlist"
)

// Snapshot is a cluster as slurmrestd tells of it. Its partitions have no
// Reach, because a NodeSet's feature is only in slurm.conf.
type Snapshot struct {
	slurm.Layout
	// NodeSets has the comma-separated NodeSets of each partition, or ALL. v0.0.38 tells of none.
	NodeSets map[string]string
}

// Fetch reads the partitions and the nodes. It returns an error unless both make sense.
func (c *Client) Fetch(ctx context.Context) (Snapshot, error) {
	s, err := c.newSession()
	if err != nil {
		return Snapshot{}, err
	}
	partitions, err := c.getPartitions(ctx, s)
	if err != nil {
		return Snapshot{}, err
	}
	nodes := &nodesReply{}
	if err := s.get(ctx, c.version, "nodes", nodes); err != nil {
		return Snapshot{}, err
	}
	if partitions.Partitions == nil || nodes.Nodes == nil {
		return Snapshot{}, errors.New("the answer is not slurmrestd's: it lacks the list of partitions or of nodes")
	}

	snapshot := Snapshot{NodeSets: map[string]string{}, Layout: slurm.Layout{
		Cluster: strings.ToLower(partitions.Meta.Slurm.Cluster), Nodes: make(map[string]slurm.Node, len(nodes.Nodes)),
	}}
	for _, n := range nodes.Nodes {
		node := slurm.Node{Hostname: n.Hostname, Address: n.Address, State: slurm.ParseNodeState(append(n.State, n.StateFlags...)...)}
		snapshot.Nodes[n.Name], snapshot.Dynamic = node, snapshot.Dynamic || node.Is(slurm.Dynamic)
	}
	members := 0
	for _, p := range partitions.Partitions {
		list, err := hostlist.Parse(p.Nodes.Configured)
		switch members += list.Len(); {
		case p.Name == "":
			return Snapshot{}, errors.New("the answer is not slurmrestd's: a partition has no name")
		case err != nil:
			return Snapshot{}, fmt.Errorf("the nodes of the partition %.80q: %w", p.Name, err)
		case members > slurm.MaxMemberships:
			return Snapshot{}, slurm.ErrTooManyMembers
		case p.NodeSets != nil:
			snapshot.NodeSets[p.Name] = *p.NodeSets
		}
		snapshot.Partitions = append(snapshot.Partitions, slurm.Partition{Name: p.Name, Nodes: slices.Collect(list.All())})
	}
	return snapshot, nil
}

// envelope is around every reply.
type envelope struct {
	Meta struct {
		Slurm struct {
			Cluster string `json:"cluster"`
		} `json:"slurm"`
	} `json:"meta"`
	Errors []struct {
		Error       string `json:"error"`
		Description string `json:"description"`
	} `json:"errors"`
}

func (e *envelope) failure() string {
	var texts []string
	for _, each := range e.Errors {
		texts = append(texts, cmp.Or(each.Description, each.Error, "an error"))
	}
	return strings.Join(texts, "; ")
}

type partitionsReply struct {
	envelope
	Partitions []struct {
		Name     string         `json:"name"`
		Nodes    partitionNodes `json:"nodes"`
		NodeSets *string        `json:"node_sets"`
	} `json:"partitions"`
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

type nodesReply struct {
	envelope
	Nodes []struct {
		Name       string `json:"name"`
		Hostname   string `json:"hostname"`
		Address    string `json:"address"`
		State      words  `json:"state"`
		StateFlags words  `json:"state_flags"`
	} `json:"nodes"`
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
