package inject

import (
	"encoding/json"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validation"

	"github.com/slurmgate/slurmgate/internal/agent/clonelib"
	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/webhook/internal/podspec"
)

// agentNeededBy completes "which is needed by".
const agentNeededBy = "slurmgate's agent"

// agentSetup is what the containers of a worker or a login Pod need to run the agent's commands.
type agentSetup struct {
	program             string
	programMount, state corev1.VolumeMount
	// grace is the Pod's own grace period, in seconds.
	grace int64
}

// command returns one of the agent's commands for a container, with the flags that all of them take.
func (s agentSetup) command(name string, wrapped bool, flags ...string) []string {
	// The kubelet, too, leaves a container at least 2 s.
	command := []string{s.program, name, "--state-dir=" + s.state.MountPath, fmt.Sprintf("--grace=%ds", max(2, s.grace))}
	if !wrapped {
		command = append(command, "--attached")
	}
	return append(command, flags...)
}

// setUpAgent gives the Slurm container the gate's program and the state directory.
func setUpAgent(in *Input, plan *Plan) (agentSetup, error) {
	s := agentSetup{state: plan.addScratch(in.Pod, "node"), grace: corev1.DefaultTerminationGracePeriodSeconds}
	s.program, s.programMount = gateProgram(in, plan, agentNeededBy)
	if own := in.Pod.Spec.TerminationGracePeriodSeconds; own != nil {
		s.grace = min(max(0, *own), math.MaxInt32)
	}
	return s, addAgentMounts(plan, in.Main, agentNeededBy, s.programMount, s.state)
}

// extendGrace makes the Pod's grace period as long as its drain may take.
func (s agentSetup) extendGrace(in *Input, plan *Plan, drainTimeout time.Duration) {
	plan.GracePeriod = new(int64(math.Ceil(drainTimeout.Seconds())) + s.grace)
	outliveDrain(in, plan, s)
}

// canWrap reports whether a program can be put in front of a container's command.
// Admission cannot see an image's entrypoint, and an init system must be process 1.
func canWrap(c *corev1.Container) bool {
	return len(c.Command) > 0 && !slices.Contains([]string{"init", "systemd", "s6-svscan"}, path.Base(c.Command[0]))
}

// addAgent gives a worker the agent, which supervises slurmd, keeps its record true and drains it.
func addAgent(in *Input, plan *Plan) error {
	main, drainTimeout, managed := in.Main, in.Request.Drain(), in.Request.ManagesNode()
	// run-slurmd sees to the topology by itself.
	fitsTopology := annotations.IsOn(in.Request.Topology) && canWrap(main) && !podspec.Launches(main)
	if in.Request.Role != slurm.Worker || drainTimeout == 0 && !managed && !fitsTopology {
		return nil
	}
	s, err := setUpAgent(in, plan)
	if err != nil {
		return err
	}
	plan.Env[main.Name] = append(plan.Env[main.Name], podVariables...)
	plan.Env[main.Name] = append(plan.Env[main.Name], requestVariables...)
	addSigningDir(in, plan)

	flags := agentFlags(in, drainTimeout, managed)
	var change ContainerChange
	wrapped := canWrap(main)
	if wrapped {
		plan.Wrappers[main.Name] = append(s.command(api.AgentCommand, wrapped, flags...), "--")
	} else {
		change.PostStart = chain(plan, s.command(api.AttachCommand, wrapped, flags...), main, lifecycleOf(main).PostStart)
		preload(plan, main, path.Join(s.programMount.MountPath, api.CloneLibrary))
		plan.warn("slurmgate cannot run in front of the entrypoint of the container %s, so a crash of slurmd may end its jobs; give it a command, such as %s", main.Name, api.RunSlurmdPath)
	}
	if drainTimeout > 0 || managed {
		addProbe(&change, main, []string{s.program, api.CheckCommand, "--state-dir=" + s.state.MountPath})
	}
	// Without the agent as process 1, only the hook can tell Slurm that slurmd stops.
	if drainTimeout > 0 || managed && !wrapped {
		change.PreStop = chain(plan, s.command(api.DrainCommand, wrapped, flags...), main, lifecycleOf(main).PreStop)
	}
	if drainTimeout > 0 {
		// A failed probe would otherwise give a hung slurmd the whole of the new grace period.
		change.ProbeGracePeriod = max(1, s.grace)
		addEvictionMarks(in, plan)
		s.extendGrace(in, plan, drainTimeout)
	}
	plan.Changes[main.Name] = change
	return nil
}

// addAgentMounts gives a container all of the mounts, or none.
func addAgentMounts(plan *Plan, c *corev1.Container, neededBy string, mounts ...corev1.VolumeMount) error {
	for _, mount := range mounts {
		own := podspec.MountHolding(c, mount.MountPath)
		// A container runtime cannot make a mount point in a read-only volume, so the container would never start.
		if below := podspec.MountsBelow(c, mount.MountPath); own == nil && mount.ReadOnly && len(below) > 0 {
			own = &below[0]
		}
		if own != nil {
			return errOwnMount(neededBy, c, *own, mount)
		}
	}
	return plan.addOwnMounts(c, neededBy, mounts...)
}

// preload has a container that the agent does not start load the library. The container's own variable would replace ours.
func preload(plan *Plan, c *corev1.Container, library string) {
	switch own, has := podspec.Written(c, clonelib.Variable); {
	case !has:
		plan.Env[c.Name] = append(plan.Env[c.Name], corev1.EnvVar{Name: clonelib.Variable, Value: library})
	case !strings.Contains(own, library):
		plan.warn("the container %s sets %s, so sbatch --export=NONE can end its slurmd; add %s to that variable", c.Name, clonelib.Variable, library)
	}
}

func agentFlags(in *Input, drainTimeout time.Duration, managed bool) (flags []string) {
	if drainTimeout > 0 {
		flags = append(flags, "--drain-timeout="+drainTimeout.String())
	}
	if managed {
		flags = append(flags, "--manage-node")
	}
	if reserve := in.Request.MemoryReserve; reserve != nil {
		flags = append(flags, fmt.Sprint("--memory-reserve=", *reserve))
	}
	if wanted := in.Request.Health; wanted != nil && !*wanted {
		flags = append(flags, "--check-devices=false")
	}
	if recovery := in.Request.RecoveryTime; recovery != nil {
		flags = append(flags, "--recovery-time="+recovery.String())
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

	if sizeOf(plan.Annotations)+sizeOf(in.Pod.Annotations) > validation.TotalAnnotationSizeLimitB {
		plan.Annotations = nil
		plan.warn("the Pod's annotations leave no room for those that keep an autoscaler from evicting it; shorten them")
	}
}

func sizeOf(annotations map[string]string) (bytes int) {
	for key, value := range annotations {
		bytes += len(key) + len(value)
	}
	return bytes
}

// podVariables tell the agent which Pod it is in.
var podVariables = []corev1.EnvVar{
	fieldVariable(api.NamespaceVariable, "metadata.namespace"), fieldVariable(api.PodVariable, "metadata.name"), fieldVariable(api.UIDVariable, "metadata.uid"),
	fieldVariable(api.IPVariable, "status.podIP"), fieldVariable(api.MachineVariable, "spec.nodeName"),
}

// requestVariables tell whether the container has cores of its own, and when it is the one to go if the machine runs out of memory.
var requestVariables = []corev1.EnvVar{
	{Name: api.MilliCPUVariable, ValueFrom: &corev1.EnvVarSource{ResourceFieldRef: &corev1.ResourceFieldSelector{Resource: "requests.cpu", Divisor: resource.MustParse("1m")}}},
	{Name: api.MemoryVariable, ValueFrom: &corev1.EnvVarSource{ResourceFieldRef: &corev1.ResourceFieldSelector{Resource: "requests.memory", Divisor: resource.MustParse("1")}}},
}

func fieldVariable(name, field string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: field}}}
}
