package inject

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/webhook/internal/podspec"
)

// addLoginDrain has a deleted login Pod wait for its srun and salloc.
func addLoginDrain(in *Input, plan *Plan) error {
	main, timeout := in.Main, in.Request.Drain()
	if in.Request.Role != slurm.Login || timeout == 0 {
		return nil
	}
	// Whoever deletes a Job, or a Pod whose own command is srun, means to end that job.
	runsOnce := cmp.Or(in.Pod.Spec.RestartPolicy, corev1.RestartPolicyAlways) != corev1.RestartPolicyAlways
	if in.Request.DrainTimeout == nil && (runsOnce || podspec.Mentions(main, "srun") || podspec.Mentions(main, "salloc")) {
		return nil
	}
	s, err := setUpAgent(in, plan)
	if err != nil {
		return err
	}
	wrapped := canWrap(main)
	if wrapped {
		plan.Wrappers[main.Name] = append(s.command(api.LoginCommand, wrapped), "--")
	}
	own := lifecycleOf(main).PreStop
	if own != nil && own.HTTPGet != nil {
		plan.Env[main.Name] = append(plan.Env[main.Name], fieldVariable(api.IPVariable, "status.podIP"))
	}
	plan.Changes[main.Name] = ContainerChange{
		PreStop: chain(plan, s.command(api.DrainLoginCommand, wrapped, "--drain-timeout="+timeout.String()), main, own), ProbeGracePeriod: max(1, s.grace),
	}
	s.extendGrace(in, plan, timeout)
	return nil
}
