package scontrol

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

// A name that is passed in must be one of which slurm.IsNodeName holds. Set and Resume also take several, with commas.

// ErrNoRecord is the error of Node for a node that the controller does not know.
var ErrNoRecord = errors.New("the controller has no such node")

// Node returns one node's record.
func (c Cluster) Node(ctx context.Context, name string) (slurm.Node, error) {
	output, err := c(ctx, "scontrol", "--all", "show", "node", name)
	if strings.HasPrefix(output, "Node "+name+" not found") {
		return slurm.Node{}, ErrNoRecord
	}
	if err != nil {
		return slurm.Node{}, err
	}
	nodes, err := parseNodes(output)
	node, shown := nodes[name]
	if err == nil && !shown {
		return node, fmt.Errorf("scontrol does not show %s: %.200q", name, output)
	}
	return node, err
}

// NodesOf returns the records of a hostlist, by name.
func (c Cluster) NodesOf(ctx context.Context, list string) (map[string]slurm.Node, error) {
	output, err := c(ctx, "scontrol", "--all", "show", "node", list)
	if err != nil {
		return nil, err
	}
	return parseNodes(output)
}

// Nodes returns all records, by name.
func (c Cluster) Nodes(ctx context.Context) (map[string]slurm.Node, error) {
	output, err := c(ctx, "scontrol", "--all", "show", "nodes")
	switch {
	case strings.HasPrefix(output, "No nodes in the system"):
		return map[string]slurm.Node{}, nil
	case err != nil:
		return nil, err
	}
	return parseNodes(output)
}

// parseNodes reads records, each of which starts in the first column after an empty line.
func parseNodes(output string) (map[string]slurm.Node, error) {
	nodes := map[string]slurm.Node{}
	for _, record := range strings.Split("\n\n"+output, "\n\nNodeName=")[1:] {
		name, _, _ := strings.Cut(record, " ")
		fields := fieldsOf(record)
		if fields["State"] == "" {
			return nil, fmt.Errorf("scontrol shows no state for %.80s", name)
		}
		if _, seen := nodes[name]; seen {
			return nil, fmt.Errorf("scontrol shows %.80s twice; take the line breaks out of the nodes' Comment and Extra", name)
		}
		node := slurm.Node{
			State:    slurm.ParseNodeState(strings.Split(fields["State"], "+")...),
			Hostname: fields["NodeHostName"], Address: fields["NodeAddr"], Port: parsePort(fields["Port"]),
			Version: fields["Version"], SlurmdStarted: parseTime(fields["SlurmdStartTime"]),
			Reason: fields["Reason"], Comment: fields["Comment"],
		}
		if i := strings.LastIndex(node.Reason, " ["); i >= 0 && strings.Contains(node.Reason[i:], "@") {
			node.ReasonBy = node.Reason[i+len(" [") : strings.LastIndex(node.Reason, "@")]
			node.Reason = node.Reason[:i]
		}
		nodes[name] = node
	}
	if len(nodes) == 0 {
		return nil, fmt.Errorf("scontrol shows no node: %.200q", output)
	}
	return nodes, nil
}

// fieldsOf goes by the key with which a line begins. Only there can it not be part of somebody's reason or comment.
func fieldsOf(record string) map[string]string {
	fields := map[string]string{}
	for line := range strings.Lines(record) {
		line = strings.TrimPrefix(strings.TrimRight(line, " \n"), "   ")
		key, rest, _ := strings.Cut(line, "=")
		if _, seen := fields[key]; seen {
			continue
		}
		switch key {
		case "Reason", "Comment":
			fields[key] = rest
		case "NodeAddr", "State", "BootTime":
			for pair := range strings.FieldsSeq(line) {
				key, value, _ := strings.Cut(pair, "=")
				fields[key] = value
			}
		}
	}
	return fields
}

func (c Cluster) update(ctx context.Context, name string, pairs ...string) error {
	_, err := c(ctx, "scontrol", append([]string{"update", "NodeName=" + name}, pairs...)...)
	return err
}

// Set gives a node one state or flag. The reason replaces any that it has.
func (c Cluster) Set(ctx context.Context, name string, state slurm.NodeState, reason string) error {
	// scontrol takes off one pair of quotes.
	return c.update(ctx, name, "State="+state.String(), `Reason="`+reason+`"`)
}

// Resume lets a node take jobs again, whether it is drained or down.
func (c Cluster) Resume(ctx context.Context, name string) error {
	// Without accounting, Slurm 24.11 keeps the old reason, also in place of its own next one. That drain would then pass for ours.
	return c.update(ctx, name, "State=RESUME", "Reason=none")
}

// SetComment replaces a node's Comment.
func (c Cluster) SetComment(ctx context.Context, name, comment string) error {
	return c.update(ctx, name, "Comment="+comment)
}

// SetAddress changes where a node's slurmd is dialed.
func (c Cluster) SetAddress(ctx context.Context, name, address string) error {
	return c.update(ctx, name, "NodeAddr="+address)
}

// Delete removes a node. Slurm 22.05 would remove a static one too.
func (c Cluster) Delete(ctx context.Context, name string) error {
	_, err := c(ctx, "scontrol", "delete", "NodeName="+name)
	return err
}

// Create adds a dynamic node that takes no jobs, and is hidden until it is Set down.
func (c Cluster) Create(ctx context.Context, name string) error {
	_, err := c(ctx, "scontrol", "create", "NodeName="+name, "State=FUTURE")
	return err
}
