package scontrol

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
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

// splitNodes returns the records, each of which starts in the first column after an empty line. They begin with the node's name.
func splitNodes(output string) []string { return strings.Split("\n\n"+output, "\n\nNodeName=")[1:] }

func parseNodes(output string) (map[string]slurm.Node, error) {
	nodes := map[string]slurm.Node{}
	for _, record := range splitNodes(output) {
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
			Partitions: fields["Partitions"], LastBusy: parseTime(fields["LastBusyTime"]),
			Reason: fields["Reason"], Comment: fields["Comment"], HasGPUs: someGPUs.MatchString(fields["Gres"]),
		}
		// Every other NextState, such as that of ASAP, lifts the drain.
		if next := fields["NextState"]; next != "" {
			node.NextState = cmp.Or(slurm.ParseNodeState(next)&slurm.Down, slurm.Idle)
		}
		// Slurm appends [USER@TIME] to the reason's first line.
		first, _, _ := strings.Cut(node.Reason, "\n")
		if i := strings.LastIndex(first, " ["); i >= 0 && strings.Contains(first[i:], "@") {
			node.ReasonBy = first[i+len(" [") : strings.LastIndex(first, "@")]
			node.Reason = first[:i] + node.Reason[len(first):]
		}
		nodes[name] = node
	}
	if len(nodes) == 0 {
		return nil, fmt.Errorf("scontrol shows no node: %.200q", output)
	}
	return nodes, nil
}

// someGPUs matches a Gres like gpu:8 or nic:1,gpu:h100:8(S:0-1).
var someGPUs = regexp.MustCompile(`(^|,)gpu(:[^:,(]+)?:[1-9]\d*($|[,(])`)

// afterComment matches the fields that scontrol prints after a Comment, which may have several lines.
var afterComment = regexp.MustCompile(`\n   (Extra|InstanceId|InstanceType|ReservationName|TLSCertTokenSet|Topology|Parameters)=`)

// reasonIndent begins each line of a reason but the first.
const reasonIndent = "\n          "

// fieldsOf goes by the key with which a line begins. Only there can a key not be part of somebody's reason.
func fieldsOf(record string) map[string]string {
	record, comment, _ := strings.Cut(record, "\n   Comment=")
	fields := map[string]string{"Comment": strings.TrimRight(afterComment.Split(comment, 2)[0], " \n")}
	for line := range strings.Lines(strings.ReplaceAll(record, reasonIndent, "\x00")) {
		line = strings.TrimPrefix(strings.TrimRight(line, " \n"), "   ")
		key, rest, _ := strings.Cut(line, "=")
		if _, seen := fields[key]; seen {
			continue
		}
		switch key {
		case "Reason":
			fields[key] = strings.ReplaceAll(rest, "\x00", "\n")
		case "NodeAddr", "State", "BootTime", "CPUAlloc", "RealMemory", "AvailableFeatures", "Gres", "NextState", "Partitions", "LastBusyTime":
			for pair := range strings.FieldsSeq(line) {
				key, value, _ := strings.Cut(pair, "=")
				fields[key] = value
			}
		}
	}
	return fields
}

// Glance is a little of a node's record. It is zero for a node that slurmctld does not know, or that is in no partition.
type Glance struct {
	Reason string
	// Allocated is set if a job has any of its CPUs.
	Allocated bool
}

// Glance costs slurmctld the same in a cluster of any size, which Node does not.
func (c Cluster) Glance(ctx context.Context, name string) (Glance, error) {
	output, err := c(ctx, "sinfo", "--all", "--noheader", "--Node", "--format=%C %E", "--nodes="+name)
	line, _, _ := strings.Cut(output, "\n")
	cpus, reason, _ := strings.Cut(line, " ")
	return Glance{reason, cpus != "" && !strings.HasPrefix(cpus, "0/")}, err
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

// ResumeWithComment is Resume and SetComment in one request, for a node whose slurmd has just registered.
func (c Cluster) ResumeWithComment(ctx context.Context, name string, node slurm.Node, comment string) error {
	state := "State=RESUME"
	if node.IsEmpty() {
		// After RESUME, slurmctld sends no job until it has asked slurmd to register again, which takes up to a second.
		state = "State=IDLE"
	}
	return c.update(ctx, name, state, "Reason=none", "Comment="+comment)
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
