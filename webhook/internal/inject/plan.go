package inject

import (
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/placement"
	"github.com/slurmgate/slurmgate/webhook/internal/podspec"
)

// Plan is what a Pod gains.
type Plan struct {
	// Labels and Annotations do not replace the Pod's own.
	Labels, Annotations map[string]string
	// SetAnnotations do.
	SetAnnotations map[string]string

	// The init containers, by phase. Last goes after the Pod's own, and the others go in at GatePosition.
	BeforeGate, Gate, AfterGate, Last []corev1.Container
	GatePosition                      int
	// Config and GateTasks become the gate's arguments and mounts.
	Config    configSource
	GateTasks []gateTask

	Volumes []corev1.Volume
	// OptionalVolumes are the Pod's own ConfigMap volumes that become optional.
	OptionalVolumes []string
	// Copies has, by the name of a ConfigMap, the name that replaces it in all volumes.
	Copies map[string]string
	// Mounts, Env and Changes are for the Pod's own containers, by name.
	Mounts  map[string][]corev1.VolumeMount
	Env     map[string][]corev1.EnvVar
	Changes map[string]ContainerChange
	// Wrappers go in front of their commands.
	Wrappers    map[string][]string
	PullSecrets []corev1.LocalObjectReference
	// GracePeriod replaces the Pod's terminationGracePeriodSeconds.
	GracePeriod *int64
	// SearchDomain joins those of the Pod's dnsConfig.
	SearchDomain string
	// FSGroup is for a Pod that has none.
	FSGroup *int64

	SchedulingGates []corev1.PodSchedulingGate
	Tolerations     []corev1.Toleration
	// TolerationSeconds replace those of the Pod's own tolerations, by position. Nil is no limit.
	TolerationSeconds map[int]*int64
	// Required and Preferred are what is asked of a node.
	Required, Preferred []placement.Requirement
	// Otherwise, unless empty, is what a node may meet in the place of Required.
	Otherwise []corev1.NodeSelectorRequirement

	Warnings []string
}

// ContainerChange has the fields that one of the Pod's own containers gets.
type ContainerChange struct {
	PostStart, PreStop           *corev1.LifecycleHandler
	StartupProbe, ReadinessProbe *corev1.Probe
	// ProbeGracePeriod is for its own liveness and start-up probes, unless they have one. Zero is none.
	ProbeGracePeriod int64
	// TerminationMessagePolicy replaces its own.
	TerminationMessagePolicy corev1.TerminationMessagePolicy
}

func newPlan() *Plan {
	return &Plan{
		Changes: map[string]ContainerChange{}, Wrappers: map[string][]string{}, Copies: map[string]string{}, SetAnnotations: map[string]string{},
		Mounts: map[string][]corev1.VolumeMount{}, Env: map[string][]corev1.EnvVar{}, TolerationSeconds: map[int]*int64{},
	}
}

// maxWarnings is more than kubectl would be shown: the API server passes on 4,096 characters.
const maxWarnings = 50

func (plan *Plan) warn(format string, args ...any) {
	if len(plan.Warnings) < maxWarnings {
		plan.Warnings = append(plan.Warnings, fmt.Sprintf("%.1000s", fmt.Sprintf(format, args...)))
	}
}

// scratchDir holds, in the injected containers, the mounts that need no particular path.
const scratchDir = "/slurmgate"

// addVolume returns the volume's name, which is one that the Pod does not use.
func (plan *Plan) addVolume(pod *podspec.Pod, purpose string, source corev1.VolumeSource) string {
	name := "slurmgate-" + purpose
	for n := 2; ; n++ {
		if _, i := pod.Volume(name); i < 0 {
			plan.Volumes = append(plan.Volumes, corev1.Volume{Name: name, VolumeSource: source})
			return name
		}
		name = fmt.Sprintf("slurmgate-%s-%d", purpose, n)
	}
}

// addScratch adds an empty volume, and returns its mount for an injected container.
func (plan *Plan) addScratch(pod *podspec.Pod, purpose string) corev1.VolumeMount {
	name := plan.addVolume(pod, purpose, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	return corev1.VolumeMount{Name: name, MountPath: path.Join(scratchDir, purpose)}
}

// addMount gives one of the Pod's own containers a mount.
func (plan *Plan) addMount(c *corev1.Container, mount corev1.VolumeMount) {
	plan.Mounts[c.Name] = append(plan.Mounts[c.Name], mount)
}

// addOwnMounts gives a container mounts that must be at their paths, unless it has them from another step.
func (plan *Plan) addOwnMounts(c *corev1.Container, neededBy string, mounts ...corev1.VolumeMount) error {
	for _, mount := range mounts {
		if own := podspec.MountHolding(c, mount.MountPath); own != nil {
			return errOwnMount(neededBy, c, *own, mount)
		}
		if !slices.ContainsFunc(plan.Mounts[c.Name], func(added corev1.VolumeMount) bool { return added.MountPath == mount.MountPath }) {
			plan.addMount(c, mount)
		}
	}
	return nil
}

func errOwnMount(neededBy string, c *corev1.Container, own, needed corev1.VolumeMount) error {
	return fmt.Errorf("%s: the container %s has a mount of its own at %s, and slurmgate needs %s; move it", neededBy, c.Name, own.MountPath, needed.MountPath)
}
