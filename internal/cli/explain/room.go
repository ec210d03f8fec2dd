package explain

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/cli/status"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
)

// withRoom corrects the finding of a worker that is not registered, if slurmctld has no room for its node. slurmd does not log that.
func (e *Explainer) withRoom(ctx context.Context, pod *corev1.Pod, w status.Worker, f Finding) Finding {
	var (
		most  int
		nodes map[string]slurm.Node
	)
	err := e.ask(ctx, pod, func(ctx context.Context, cluster scontrol.Cluster) (err error) {
		if most, err = cluster.MaxNodes(ctx); err == nil {
			nodes, err = cluster.Nodes(ctx)
		}
		return err
	})
	if _, hasRecord := nodes[cmp.Or(w.SlurmNode, pod.Name)]; err != nil || len(nodes) < most || hasRecord {
		return f
	}
	f.Message = fmt.Sprintf("its slurmd cannot register, because slurmctld has room for %d nodes and no more", most)
	f.Fix = "set MaxNodeCount in slurm.conf to the most nodes that the cluster may have, with SelectType=select/cons_tres"
	return f
}
