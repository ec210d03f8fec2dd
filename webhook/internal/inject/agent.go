package inject

import (
	"encoding/json"
	"fmt"
	"math"
	"path"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/agent/clonelib"
	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/slurm/sack"
	"github.com/slurmgate/slurmgate/webhook/internal/podspec"
)

// agentNeededBy completes "which is needed by".
const agentNeededBy = "the worker's agent"

// agentSetup is what a worker's containers need to run the agent's commands.
type agentSetup struct {
	program             string
	programMount, state corev1.VolumeMount
	// grace is the Pod's own grace period, in seconds.
	grace int64
}

// command returns one of the agent's commands for a container, with the flags that all of them take.
func (s agentSetup) command(name string, c *corev1.Container, flags ...string) []string {
	// The kubelet, too, leaves a container at least 2 s.
	command := []string{s.program, name, "--state-dir=" + s.state.MountPath, fmt.Sprintf("--grace=%ds", max(2, s.grace))}
	if !canWrap(c) {
		command = append(command, "--attached")
	}
	return append(command, flags...)
}

// canWrap reports whether a program can be put in front of a container's command.
// Admission cannot see an image's entrypoint, and an init system must be process 1.
func canWrap(c *corev1.Container) bool {
	return len(c.Command) > 0 && !slices.Contains([]string{"init", "systemd", "s6-svscan"}, path.Base(c.Command[0]))
}

// addAgent gives a worker the agent, which supervises slurmd, keeps its record true and drains it.
func addAgent(in *Input, plan *Plan) error {
	main, drainTimeout, managed := in.Main, in.Request.Drain(), in.Request.ManagesNode()
	if drainTimeout == 0 && !managed && (!annotations.IsOn(in.Request.Topology) || !canWrap(main)) {
		return nil
	}
	s := agentSetup{state: plan.addScratch(in.Pod, "node"), grace: corev1.DefaultTerminationGracePeriodSeconds}
	s.program, s.programMount = gateProgram(in, plan, agentNeededBy)
	if own := in.Pod.Spec.TerminationGracePeriodSeconds; own != nil {
		s.grace = min(max(0, *own), math.MaxInt32)
	}
	if err := plan.addOwnMounts(main, agentNeededBy, s.programMount, s.state); err != nil {
		return err
	}
	plan.Env[main.Name] = append(plan.Env[main.Name], podVariables()...)
	if signs(in) && podspec.MountAt(main, sack.AccountingDir) == nil {
		plan.addMount(main, corev1.VolumeMount{Name: plan.addVolume(in.Pod, "sign", inMemory()), MountPath: sack.AccountingDir})
	}

	flags := agentFlags(in, drainTimeout, managed)
	var change ContainerChange
	if canWrap(main) {
		plan.Wrappers[main.Name] = append(s.command(api.AgentCommand, main, flags...), "--")
	} else {
		change.PostStart = chain(s.command(api.AttachCommand, main, flags...), main, lifecycleOf(main).PostStart)
		plan.Env[main.Name] = append(plan.Env[main.Name], corev1.EnvVar{Name: clonelib.Variable, Value: path.Join(s.programMount.MountPath, api.CloneLibrary)})
		plan.warn("slurmgate cannot run in front of the entrypoint of the container %s, so a crash of slurmd may end its jobs; give it a command, such as %s", main.Name, api.RunSlurmdPath)
	}
	if drainTimeout > 0 || managed {
		addProbe(&change, main, []string{s.program, api.CheckCommand, "--state-dir=" + s.state.MountPath})
	}
	if drainTimeout > 0 {
		change.PreStop = chain(s.command(api.DrainCommand, main, flags...), main, lifecycleOf(main).PreStop)
		// A failed probe would otherwise give a hung slurmd the whole of the new grace period.
		change.ProbeGracePeriod = max(1, s.grace)
		plan.GracePeriod = new(int64(math.Ceil(drainTimeout.Seconds())) + s.grace)
		addEvictionMarks(in, plan)
		outliveDrain(in, plan, s)
	}
	plan.Changes[main.Name] = change
	return nil
}

func agentFlags(in *Input, drainTimeout time.Duration, managed bool) (flags []string) {
	if drainTimeout > 0 {
		flags = append(flags, "--drain-timeout="+drainTimeout.String())
	}
	if managed {
		flags = append(flags, "--manage-node")
	}
	if timeout := gateTimeout(in); timeout > 0 {
		flags = append(flags, "--timeout="+timeout.String())
	}
	return flags
}

// addProbe makes the worker ready only once Slurm has taken it, so that a RollingUpdate of broken workers stops at the first.
// A container that has both kinds of probe says by itself when it is ready.
func addProbe(change *ContainerChange, c *corev1.Container, command []string) {
	// It never gives up: restarting slurmd would not make it valid.
	probe := &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: command}}, PeriodSeconds: 1, TimeoutSeconds: 30, FailureThreshold: math.MaxInt32}
	switch {
	case c.StartupProbe == nil:
		change.StartupProbe = probe
	case c.ReadinessProbe == nil:
		// This kind goes on after its first success.
		probe.PeriodSeconds, change.ReadinessProbe = 30, probe
	}
}

// addEvictionMarks leaves a mark that the Pod has a value for as it is.
func addEvictionMarks(in *Input, plan *Plan) {
	plan.Annotations = map[string]string{}
	own := map[string]string{}
	for key, mark := range api.EvictionMarks {
		plan.Annotations[key] = mark
		if value, has := in.Pod.Annotations[key]; has {
			own[key] = value
		}
	}
	encoded, _ := json.Marshal(own) // Strings can be encoded.
	plan.Annotations[api.ReplacedAnnotation] = string(encoded)
}

// podVariables tell the agent which Pod it is in.
func podVariables() []corev1.EnvVar {
	return []corev1.EnvVar{
		fieldVariable(api.NamespaceVariable, "metadata.namespace"), fieldVariable(api.PodVariable, "metadata.name"), fieldVariable(api.UIDVariable, "metadata.uid"),
		fieldVariable(api.IPVariable, "status.podIP"), fieldVariable(api.MachineVariable, "spec.nodeName"),
	}
}

func fieldVariable(name, field string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: field}}}
}
