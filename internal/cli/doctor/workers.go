package doctor

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/cli/explain"
	"github.com/slurmgate/slurmgate/internal/cli/status"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/text"
)

// workers names the workers that need a person. The check elastic has those that Slurm cannot wake.
func (s slurmExamination) workers(ctx context.Context) (Result, error) {
	var invalid, failing, problems []string
	fix, unknown := "", 0
	for _, n := range s.namespaces {
		for _, pod := range n.withRole(slurm.Worker) {
			w := status.WorkerOf(pod, n.controllers)
			w.AddFailure(ctx, pod, n.warnings)
			switch {
			case w.State == api.StateInvalid, w.Failing == api.FailedValidation:
				invalid = append(invalid, fmt.Sprintf("%s (%s)", nameOf(pod), cmp.Or(w.Failure, w.Reason)))
			case w.Failing != "" && w.Failing != api.FailedPowerSaving:
				// Only the log says what a gate waits for, or why a container has ended.
				if len(failing) < text.MostListed && (w.Failing == api.FailedGate || w.Failing == api.FailedContainer) {
					if f := n.explainer.Pod(ctx, pod); !f.Fine() && f.Reason != explain.Starting {
						w.Failure = f.Message
					}
				}
				failing = append(failing, fmt.Sprintf("%s (%s: %s)", nameOf(pod), w.Failing, w.Failure))
			case w.State == status.StateUnknown:
				unknown++
				continue
			default:
				continue
			}
			fix = cmp.Or(fix, "slurmgate explain -n "+n.name+" "+pod.Name+"; slurmgate status -n "+n.name+" lists all")
		}
	}
	if len(failing) > 0 {
		problems = append(problems, "these workers are failing: "+text.Some(failing))
	}
	if len(invalid) > 0 {
		problems = append(problems, "these workers are invalid, and take no jobs: "+text.Some(invalid))
	}
	switch {
	case len(problems) > 0:
		return failed(strings.Join(problems, "; "), fix), nil
	case unknown > 0:
		return ok("no worker %s is known to be failing; for %d, no worker controller (%s) reports, and slurmgate explain can ask Slurm", s.where, unknown, annotations.ManageWorkers), nil
	}
	return ok("no worker %s is failing", s.where), nil
}
