package inject

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api/annotations"
)

// addDrain has a worker wait for its jobs before it ends, and be ready only once Slurm has taken it.
// Both run in the Slurm container, where scontrol works however the Pod runs munged.
func addDrain(in *Input, plan *Plan) error {
	timeout, main := in.Request.DrainTimeout, in.Main
	if timeout == 0 {
		return nil
	}
	program, programMount := gateProgram(in, plan, annotations.DrainTimeout)
	state := nodeState(in, plan)
	if err := plan.addOwnMounts(main, annotations.DrainTimeout, programMount, state); err != nil {
		return err
	}
	plan.Env[main.Name] = append(plan.Env[main.Name], podVariables()...)
	stateFlag := "--state-dir=" + state.MountPath

	hook := []string{program, "drain-node", stateFlag, "--timeout=" + timeout.String()}
	switch own := cmp.Or(main.Lifecycle, &corev1.Lifecycle{}).PreStop; {
	case own == nil:
	case own.Exec != nil:
		hook = slices.Concat(hook, []string{"--"}, own.Exec.Command)
	case own.Sleep != nil:
		hook = append(hook, fmt.Sprintf("--then-sleep=%ds", max(0, own.Sleep.Seconds)))
	default:
		return fmt.Errorf("%s: a container has only one preStop hook, and that of %s can run after the drain only if it is exec or sleep; make it one of those", annotations.DrainTimeout, main.Name)
	}
	change := ContainerChange{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: hook}}}

	// It never gives up: restarting slurmd would not make it valid.
	probe := &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{program, "check-node", stateFlag}}},
		PeriodSeconds: 1, TimeoutSeconds: 30, FailureThreshold: math.MaxInt32,
	}
	switch {
	case main.StartupProbe == nil:
		change.StartupProbe = probe
	case main.ReadinessProbe == nil:
		// This one goes on after its first success.
		probe.PeriodSeconds, change.ReadinessProbe = 30, probe
	default:
		return fmt.Errorf("%s: the container %s has both a startupProbe and a readinessProbe, and slurmgate needs one of them to see slurmd register; remove the startupProbe", annotations.DrainTimeout, main.Name)
	}

	own := *cmp.Or(in.Pod.Spec.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
	// A failed probe would otherwise give a hung slurmd the whole of the new grace period.
	change.ProbeGracePeriod = max(1, own)
	plan.GracePeriod = new(int64(math.Ceil(timeout.Seconds())) + min(max(0, own), math.MaxInt32))
	plan.Changes[main.Name] = change
	return nil
}
