package doctor

import (
	"context"
	"slices"

	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/cli/status"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/text"
)

// elastic reports what the worker controllers found in the way of elastic workers.
func (s slurmExamination) elastic(context.Context) (Result, error) {
	var problems []string
	for _, n := range s.namespaces {
		for _, pod := range n.withRole(slurm.Worker) {
			w := status.WorkerOf(pod, n.controllers)
			problem := w.Problem
			if w.Elastic && len(n.controllers.Pods) == 0 && !n.controllers.Manage("") {
				problem = "no Pod has " + annotations.ManageWorkers
			}
			if problem != "" && !slices.Contains(problems, "in "+n.name+", "+problem) {
				problems = append(problems, "in "+n.name+", "+problem)
			}
		}
	}
	if len(problems) > 0 {
		return failed("elastic workers cannot wake or sleep: "+text.Some(problems), "correct that, and reconfigure Slurm; docs/elastic.md has the lines that it needs"), nil
	}
	return ok("nothing %s is known to keep an elastic worker from waking", s.where), nil
}
