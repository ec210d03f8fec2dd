package autoscaler

import (
	"context"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	pb "github.com/slurmgate/slurmgate/internal/pools/externalgrpc"
)

// Group is a node group, as its cloud provider shows it.
type Group interface {
	Describe(context.Context) (Description, error)
	Owns(context.Context, *corev1.Node) (bool, error)
	Grow(ctx context.Context, by int) error
	// Remove gives a machine back. The Node may have only a provider ID.
	Remove(context.Context, *corev1.Node) error
	// Cancel takes back orders that have no machine.
	Cancel(ctx context.Context, orders int) error
}

// Description is a group at one moment.
type Description struct {
	Name string
	// Target counts the machines that exist or are ordered.
	Target, Max int
	// Template is what the provider promises of a new Node.
	Template *corev1.Node
	// Failed has the provider IDs of the orders that the cloud has given up.
	Failed []string
}

// GroupLabel has the name of a CloudGroup. Its Nodes must join with that label.
const GroupLabel = "cloud.example.com/node-group"

// CloudGroup is a cloud's own node group. Its template has only what the cloud knows, and so none of slurmgate's labels.
// A test sets its fields between scans, and lets a Node join for each order.
type CloudGroup struct {
	Name        string
	Target, Max int
	// Resources are what a Node offers. Labels and Taints are those that an admin has put on the group.
	Resources corev1.ResourceList
	Labels    map[string]string
	Taints    []corev1.Taint
	// OutOfStock makes every order fail.
	OutOfStock bool
	// Removed has the names of the Nodes that were given back.
	Removed []string
}

// Describe implements Group.
func (g *CloudGroup) Describe(context.Context) (Description, error) {
	template := &corev1.Node{Spec: corev1.NodeSpec{Taints: slices.Clone(g.Taints)}, Status: corev1.NodeStatus{Allocatable: g.Resources}}
	template.Labels = map[string]string{GroupLabel: g.Name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64", corev1.LabelInstanceTypeStable: g.Name}
	maps.Copy(template.Labels, g.Labels)
	return Description{Name: g.Name, Target: g.Target, Max: g.Max, Template: template}, nil
}

// Owns implements Group.
func (g *CloudGroup) Owns(_ context.Context, node *corev1.Node) (bool, error) {
	return node.Labels[GroupLabel] == g.Name && !slices.Contains(g.Removed, node.Name), nil
}

// Grow implements Group.
func (g *CloudGroup) Grow(_ context.Context, by int) error {
	if g.OutOfStock {
		return errors.New("out of stock")
	}
	g.Target += by
	return nil
}

// Remove implements Group.
func (g *CloudGroup) Remove(_ context.Context, node *corev1.Node) error {
	g.Target, g.Removed = g.Target-1, append(g.Removed, node.Name)
	return nil
}

// Cancel implements Group.
func (g *CloudGroup) Cancel(_ context.Context, orders int) error {
	g.Target -= orders
	return nil
}

// Pool is one of slurmgate's node pools, as Cluster Autoscaler's externalgrpc provider sees it.
type Pool struct {
	Server pb.CloudProviderClient
	Name   string
}

// Describe implements Group.
func (p Pool) Describe(ctx context.Context) (Description, error) {
	d, query := Description{Name: p.Name, Template: &corev1.Node{}}, &pb.GroupQuery{Id: p.Name}
	_, refreshErr := p.Server.Refresh(ctx, &pb.Empty{})
	groups, groupsErr := p.Server.NodeGroups(ctx, &pb.Empty{})
	target, targetErr := p.Server.NodeGroupTargetSize(ctx, query)
	template, templateErr := p.Server.NodeGroupTemplateNodeInfo(ctx, query)
	instances, instancesErr := p.Server.NodeGroupNodes(ctx, query)
	d.Target = int(target.GetSize())
	for _, group := range groups.GetGroups() {
		if group.GetId() == p.Name {
			d.Max = int(group.GetMaxSize())
		}
	}
	for _, instance := range instances.GetInstances() {
		if status := instance.GetStatus(); status.GetState() == pb.Status_CREATING && status.GetFault().GetCode() != "" {
			d.Failed = append(d.Failed, instance.GetId())
		}
	}
	return d, errors.Join(refreshErr, groupsErr, targetErr, templateErr, instancesErr, d.Template.Unmarshal(template.GetNodeBytes()))
}

func onWire(node *corev1.Node) *pb.Node {
	return &pb.Node{Name: node.Name, ProviderId: node.Spec.ProviderID, Labels: node.Labels}
}

// Owns implements Group.
func (p Pool) Owns(ctx context.Context, node *corev1.Node) (bool, error) {
	answer, err := p.Server.NodeGroupForNode(ctx, &pb.NodeQuery{Node: onWire(node)})
	return answer.GetGroup().GetId() == p.Name, err
}

// Grow implements Group.
func (p Pool) Grow(ctx context.Context, by int) error {
	_, err := p.Server.NodeGroupIncreaseSize(ctx, &pb.Resize{Id: p.Name, Delta: int32(by)})
	return err
}

// Remove implements Group.
func (p Pool) Remove(ctx context.Context, node *corev1.Node) error {
	_, err := p.Server.NodeGroupDeleteNodes(ctx, &pb.Deletion{Id: p.Name, Nodes: []*pb.Node{onWire(node)}})
	return err
}

// Cancel implements Group.
func (p Pool) Cancel(ctx context.Context, orders int) error {
	_, err := p.Server.NodeGroupDecreaseTargetSize(ctx, &pb.Resize{Id: p.Name, Delta: int32(-orders)})
	return err
}
