package workers

import (
	"context"
	"fmt"

	"github.com/slurmgate/slurmgate/internal/record"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// tryGPUs must come before nodes with shards are declared. Where its gres.conf has no file for a cloud node's GPUs, slurmctld
// refuses a node without shards, but exits for a node with shards. So this makes the nodes without shards, and deletes them again.
// The names are joined by commas.
func (r *reconciler) tryGPUs(ctx context.Context, names string, shape slurm.Shape) error {
	if shape.Shards == 0 {
		return nil
	}
	// An older slurmctld takes the nodes even without the files, so the trial would prove nothing.
	if version := r.settings.Version; version < "23.11" {
		return fmt.Errorf("%w (an elastic worker with shards needs Slurm 23.11 or later, and this is %s)", record.ErrRefused, version)
	}
	// Without features and memory, hardly any job fits.
	if err := r.Slurm.Declare(ctx, names, slurm.Shape{CPUs: 1, MemoryMiB: 1, Gres: shape.Gres}); err != nil {
		return fmt.Errorf("%w (%w)", record.ErrRefused, err)
	}
	return r.Slurm.Delete(ctx, names)
}
