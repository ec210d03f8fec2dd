package workers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"time"

	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/record"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/powersave"
)

// declare takes the workers of one StatefulSet and one shape together.
func (r *reconciler) declare(ctx context.Context, s *snapshot, workers []*lifecycle.Worker) (err error) {
	// Slurm would drop a resource that is not in GresTypes, and keep the node so.
	if len(r.power.lacks) > 0 {
		return nil
	}
	most, err := r.Slurm.MaxNodes(ctx)
	if err != nil {
		return err
	}
	// Of a list that does not fit, Slurm would make some and report a failure. Without room, it is asked for one, to hear why.
	room, groups := min(most-len(s.records), declareBatch), map[[2]string][]*lifecycle.Worker{}
	for _, w := range workers {
		key := [2]string{w.Pod.Set, w.Pod.Shape}
		if w.Pod.Shape != "" && !r.awaitsLines(&w.Pod, s.shapes[w.Pod.UID]) && !r.power.isRefused(w.Pod.Set, s.now) && (room > 0 || len(groups[key]) == 0) {
			groups[key], room = append(groups[key], w), room-1
		}
	}
	for _, group := range groups {
		err = errors.Join(err, r.declareAlike(ctx, s, group))
	}
	return err
}

// awaitsLines is true for a node with GPUs until gres.conf is complete. Slurm 22.05 would take the node without them.
func (r *reconciler) awaitsLines(pod *lifecycle.Pod, shape slurm.Shape) bool {
	return shape.Gres != "" && r.editor != nil && !r.editor.Provides(pod.Name, shape.AllGres()) && !r.hasOwnGPULine(pod.Set)
}

func (p *powerSaving) isRefused(set string, now time.Time) bool {
	return now.Sub(p.refusals[set].at) < recheckAfter && !now.Before(p.settled)
}

// declareAlike remembers a refusal for the whole StatefulSet, whose other nodes Slurm would refuse too.
func (r *reconciler) declareAlike(ctx context.Context, s *snapshot, workers []*lifecycle.Worker) error {
	set, shape := workers[0].Pod.Set, s.shapes[workers[0].Pod.UID]
	var names []string
	for _, w := range workers {
		names = append(names, w.Pod.Name)
	}
	try := func(shape slurm.Shape) error {
		if err := r.tryGPUs(ctx, strings.Join(names, ","), shape); err != nil {
			return err
		}
		return r.writer().Declare(ctx, workers, shape, r.power.carried)
	}
	err := try(shape)
	// Slurm takes a type only if slurmctld's own gres.conf has it.
	if untyped := shape.Untyped(); errors.Is(err, record.ErrRefused) && untyped.Gres != shape.Gres && r.hasOwnGPULine(set) {
		err = try(untyped)
	}
	if errors.Is(err, record.ErrRefused) {
		message := err.Error() + "; MaxNodeCount must have room for it"
		if shape.Gres != "" {
			message += fmt.Sprintf(", and gres.conf needs a line like NodeName=%s-[0-99] Name=gpu File=/dev/nvidia[0-%d]", set, max(7, shape.GPUs()-1))
		}
		r.power.refusals[set] = refusal{message, s.now}
	} else if err == nil {
		delete(r.power.refusals, set)
		for _, name := range names {
			delete(r.power.carried, name)
		}
	}
	return r.done(lifecycle.Declare, err, names...)
}

// hasOwnGPULine is true also where no line is added, because slurmctld's gres.conf may then be another than this container's.
func (r *reconciler) hasOwnGPULine(set string) bool {
	file := path.Join(path.Dir(r.Reconfigure), "gres.conf")
	content, _ := os.ReadFile(file) //nolint:gosec // It lies beside slurm.conf, and need not exist.
	return r.Reconfigure == "" || powersave.HasOwnGPULine(file, string(content), set)
}
