package pools

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/slurmgate/slurmgate/internal/pools/config"
	pb "github.com/slurmgate/slurmgate/internal/pools/externalgrpc"
	"github.com/slurmgate/slurmgate/internal/pools/fleet"
)

// provider answers the autoscaler without waiting for Cherry. Its numbers are small: no pool's maximum is above 65,535.
type provider struct {
	pb.UnimplementedCloudProviderServer
	fleet     *fleet.Fleet
	templates templates
}

//nolint:gosec // See provider.
func groupOf(pool *config.Pool) *pb.Group {
	if pool == nil {
		return &pb.Group{}
	}
	return &pb.Group{Id: pool.Name, MinSize: int32(pool.Min), MaxSize: int32(pool.Max), Debug: fmt.Sprintf("%s: %s in %s", pool.Name, pool.Plan, pool.Region)}
}

// inPool gives an answer about the pool of an id.
func inPool[T any](p provider, id string, answer func(*config.Pool) (*T, error)) (*T, error) {
	pool := p.fleet.Pool(id)
	if pool == nil {
		return nil, status.Errorf(codes.NotFound, "there is no pool %.80q", id)
	}
	result, err := answer(pool)
	if err != nil {
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	}
	return result, nil
}

func (p provider) NodeGroups(context.Context, *pb.Empty) (*pb.Groups, error) {
	all := &pb.Groups{}
	for _, pool := range p.fleet.Config.Pools {
		all.Groups = append(all.Groups, groupOf(pool))
	}
	return all, nil
}

// NodeGroupForNode goes by the server's tags. Anybody's kubelet can claim a label.
func (p provider) NodeGroupForNode(_ context.Context, query *pb.NodeQuery) (*pb.GroupOfNode, error) {
	if p.isControlPlane(query.GetNode()) {
		return &pb.GroupOfNode{Group: groupOf(nil)}, nil
	}
	return &pb.GroupOfNode{Group: groupOf(p.fleet.PoolOf(query.GetNode().GetProviderId()))}, nil
}

func (p provider) isControlPlane(node *pb.Node) bool {
	return slices.ContainsFunc(p.fleet.Config.ControlPlaneLabels, func(key string) bool {
		_, has := node.GetLabels()[key]
		return has
	})
}

func (provider) GPULabel(context.Context, *pb.Empty) (*pb.Label, error) {
	return &pb.Label{Key: config.GPULabel}, nil
}

func (p provider) GetAvailableGPUTypes(context.Context, *pb.Empty) (*pb.GPUTypes, error) {
	all := &pb.GPUTypes{Types: map[string]*pb.Empty{}}
	for _, pool := range p.fleet.Config.Pools {
		if kind := pool.Labels[config.GPULabel]; kind != "" {
			all.Types[kind] = &pb.Empty{}
		}
	}
	return all, nil
}

// Refresh and Cleanup have nothing to do: the fleet keeps its own list fresh, and outlives an autoscaler.
func (provider) Refresh(context.Context, *pb.Empty) (*pb.Empty, error) { return &pb.Empty{}, nil }
func (provider) Cleanup(context.Context, *pb.Empty) (*pb.Empty, error) { return &pb.Empty{}, nil }

func (p provider) NodeGroupTargetSize(_ context.Context, query *pb.GroupQuery) (*pb.Target, error) {
	return inPool(p, query.GetId(), func(pool *config.Pool) (*pb.Target, error) {
		return &pb.Target{Size: int32(p.fleet.Target(pool))}, nil //nolint:gosec // See provider.
	})
}

func (p provider) NodeGroupIncreaseSize(_ context.Context, resize *pb.Resize) (*pb.Empty, error) {
	return inPool(p, resize.GetId(), func(pool *config.Pool) (*pb.Empty, error) {
		return &pb.Empty{}, p.fleet.Grow(pool, int(resize.GetDelta()))
	})
}

func (p provider) NodeGroupDecreaseTargetSize(_ context.Context, resize *pb.Resize) (*pb.Empty, error) {
	return inPool(p, resize.GetId(), func(pool *config.Pool) (*pb.Empty, error) {
		return &pb.Empty{}, p.fleet.Shrink(pool, -int(resize.GetDelta()))
	})
}

func (p provider) NodeGroupDeleteNodes(ctx context.Context, deletion *pb.Deletion) (*pb.Empty, error) {
	return inPool(p, deletion.GetId(), func(pool *config.Pool) (*pb.Empty, error) {
		var ids []string
		for _, node := range deletion.GetNodes() {
			if p.isControlPlane(node) {
				return nil, fmt.Errorf("the node %.80q is part of the control plane", node.GetName())
			}
			ids = append(ids, node.GetProviderId())
		}
		return &pb.Empty{}, p.fleet.Remove(ctx, pool, ids)
	})
}

// The autoscaler's classes of error.
const outOfResources, otherError = 1, 99

func (p provider) NodeGroupNodes(_ context.Context, query *pb.GroupQuery) (*pb.Instances, error) {
	return inPool(p, query.GetId(), func(pool *config.Pool) (*pb.Instances, error) {
		all := &pb.Instances{}
		for _, instance := range p.fleet.Instances(pool) {
			s := &pb.Status{State: pb.Status_CREATING}
			switch instance.State {
			case fleet.Running:
				s.State = pb.Status_RUNNING
			case fleet.Deleting:
				s.State = pb.Status_DELETING
			case fleet.OutOfStock:
				s.Fault = &pb.Fault{Code: "OutOfStock", Message: instance.Reason, Class: outOfResources}
			case fleet.Failed:
				s.Fault = &pb.Fault{Code: "OrderFailed", Message: instance.Reason, Class: otherError}
			}
			all.Instances = append(all.Instances, &pb.Instance{Id: instance.ID, Status: s})
		}
		return all, nil
	})
}

func (p provider) NodeGroupTemplateNodeInfo(_ context.Context, query *pb.GroupQuery) (*pb.Template, error) {
	return inPool(p, query.GetId(), func(pool *config.Pool) (*pb.Template, error) {
		node, err := p.templates.node(pool).Marshal()
		return &pb.Template{NodeInfo: node, NodeBytes: node}, err
	})
}
