package inject

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/webhook/internal/podspec"
)

// addSleepGate keeps an elastic worker from the scheduler, until the worker controller wakes it.
func addSleepGate(in *Input, plan *Plan) error {
	if !annotations.IsOn(in.Request.Elastic) {
		return nil
	}
	main, options := in.Main, slurmdOptions(in)
	_, named := options["-N"]
	switch {
	case !in.ownedBy("StatefulSet"):
		return fmt.Errorf("%s needs a StatefulSet, whose Pods keep their names", annotations.Elastic)
	case in.Pod.Spec.HostNetwork || named:
		return fmt.Errorf("%s: the node is named after its Pod, so slurmd can have neither -N nor hostNetwork", annotations.Elastic)
	case in.Pod.Spec.NodeName != "":
		return fmt.Errorf("%s: a Pod with spec.nodeName cannot sleep; use a nodeSelector", annotations.Elastic)
	case in.Unrelayed && len(main.Resources.Claims) > 0:
		return fmt.Errorf("%s: the relay reads a sleeping worker's resource claims, but it does not serve this namespace; add it to --relay-namespaces", annotations.Elastic)
	}
	plan.SchedulingGates = []corev1.PodSchedulingGate{{Name: api.SleepGate}}
	plan.Env[main.Name] = append(plan.Env[main.Name], corev1.EnvVar{Name: api.ElasticVariable, Value: "true"})

	if _, booted := options["-b"]; !booted && !podspec.Launches(main) {
		plan.warn("%s: Slurm ignores a woken slurmd that lacks -b; make sure that it has it, or use %s", annotations.Elastic, api.RunSlurmdPath)
	}
	if limits := main.Resources.Limits; (limits.Cpu().IsZero() || limits.Memory().IsZero()) && in.Pod.Spec.Resources == nil {
		plan.warn("%s: the node is declared before it has a machine, so give the container %s limits of CPU and memory; without them it has its requests, or 1 CPU and 1 MiB", annotations.Elastic, main.Name)
	}
	if annotations.IsOn(in.Request.Topology) {
		plan.warn("%s: a sleeping worker is on no switch, so under topology/tree it gets no jobs", annotations.Topology)
	}
	return nil
}

// addProlog gives slurmctld the program that its slurm.conf may name as PrologSlurmctld.
func addProlog(in *Input, plan *Plan) error {
	if in.Request.Role != slurm.Controller || !annotations.IsOn(in.Request.ManageWorkers) && !podspec.Mentions(in.Main, api.WaitForNodesPath) {
		return nil
	}
	_, mount := gateProgram(in, plan, api.WaitForNodesPath)
	return plan.addOwnMounts(in.Main, api.WaitForNodes, mount)
}
