package relay

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// maxNudgeLength and api.MaxCopies bound what is kept of a Pod, which any tenant can write.
const maxNudgeLength = 64

// slurmPod is as much of a Pod as the relay reads. It holds thousands.
type slurmPod struct {
	metav1.PartialObjectMetadata
	opened, terminating bool
	// keeps is set if it has a worker controller that keeps copies.
	keeps bool
	// role is empty if the label's value is not a role.
	role slurm.Role
	// config are the ConfigMaps that hold its Slurm configuration: all copies, and what else the gate mounts.
	config []string
	// hostname and addresses are set once it has an address.
	hostname  string
	addresses []string
	// pins is its Node, if it needs any of the pins.
	pins  string
	needs [len(pins)]bool
	// machine is its Node, and hold has the GPUs that a worker declares. gpusTaken is set if it has left its GPUs to another worker.
	machine   string
	hold      gres.Hold
	gpusTaken bool
	// sleeper is the Slurm container of a sleeping worker, until its resource claims have been read.
	sleeper *gres.Container

	// node is set only while a kubelet has the Pod and its gate has yet to open, as is all that follows.
	node string
	// configMaps are those of all its volumes.
	configMaps []string
	nudge      string
	// container is nil unless one takes facts.
	container *gres.Container
	takesGPUs bool
	// delivered is the digest of the facts that the Pod has, and problem that of why it has none; zero for no problem.
	delivered, problem uint64
	hasFacts           bool
	placement          string
	fit                api.Fit
}

func (p *slurmPod) isWaiting() bool { return p.node != "" }

func condensePod(pod *corev1.Pod) *slurmPod {
	p := &slurmPod{PartialObjectMetadata: identity(pod), opened: hasOpened(pod), terminating: pod.DeletionTimestamp != nil}
	// Anybody can set the role's label, so it does not show that the Pod was injected.
	gate := slices.IndexFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == api.GateName })
	if gate < 0 {
		return p
	}
	p.CreationTimestamp, p.keeps = pod.CreationTimestamp, kube.Reconfigures(pod)
	p.hostname, p.addresses = hostOf(pod)
	p.role, _ = slurm.ParseRole(pod.Labels[string(labels.Role)])
	p.readPins(pod)
	if p.role == slurm.Worker && len(pod.Spec.Containers) > 0 {
		p.machine, p.hold, p.gpusTaken = pod.Spec.NodeName, gres.HoldOf(pod, cmp.Or(factsContainer(pod), kube.SlurmContainer(pod))), pod.Annotations[api.GPUsTakenAnnotation] != ""
		p.readSleeper(pod)
	}
	all, config := configMapsOf(pod.Spec.Volumes, pod.Spec.InitContainers[gate].VolumeMounts)
	if p.opened || p.terminating || pod.Spec.NodeName == "" {
		p.config = slices.Clone(all[:config])
		return p
	}
	p.node, p.config, p.configMaps = pod.Spec.NodeName, all[:config], all
	p.readFacts(pod)
	if nudge := pod.Annotations[nudgeAnnotation]; len(nudge) <= maxNudgeLength {
		p.nudge = nudge
	}
	return p
}

// factsDigest changes with any of the annotations that carry facts.
func (p *slurmPod) factsDigest(annotations map[string]string) uint64 {
	texts := []string{annotations[gres.UIDAnnotation]}
	for _, variable := range p.variables() {
		texts = append(texts, annotations[variable.Annotation])
	}
	return digest(texts)
}

// digest is the same in every replica.
func digest(texts []string) uint64 {
	hash := fnv.New64a()
	for _, text := range texts {
		fmt.Fprintln(hash, text)
	}
	return hash.Sum64()
}

func hasOpened(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodRunning || slices.ContainsFunc(pod.Status.InitContainerStatuses, func(s corev1.ContainerStatus) bool {
		return s.Name == api.GateName && s.State.Terminated != nil && s.State.Terminated.ExitCode == 0
	})
}

// configMapsOf returns the volumes' ConfigMaps, up to a limit, and how many of them hold the Slurm configuration.
// The copies come first, because the Pod cannot start without them, and then the gate's other ConfigMaps.
func configMapsOf(volumes []corev1.Volume, gateMounts []corev1.VolumeMount) (names []string, config int) {
	byGate := sets.New[string]()
	for _, mount := range gateMounts {
		byGate.Insert(mount.Name)
	}
	var copies, gates, others []string
	for _, volume := range volumes {
		for _, source := range kube.ConfigMapsOf(volume.VolumeSource) {
			switch _, isCopy := api.SourceName(source.Name); {
			// The API server accepts a reference that is longer than any ConfigMap's name.
			case source.Name == api.RootCA || len(source.Name) > validation.DNS1123SubdomainMaxLength:
			case isCopy:
				copies = append(copies, source.Name)
			case byGate.Has(volume.Name):
				gates = append(gates, source.Name)
			default:
				others = append(others, source.Name)
			}
		}
	}
	add := func(more []string) {
		for _, name := range more {
			if len(names) < api.MaxCopies && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	add(copies)
	add(gates)
	config = len(names)
	add(others)
	return names, config
}

// factsContainer returns the container that takes facts, or nil.
func factsContainer(pod *corev1.Pod) *corev1.Container {
	for i := range pod.Spec.Containers {
		if container := &pod.Spec.Containers[i]; gres.TakesFacts(container) {
			return container
		}
	}
	return nil
}

// readFacts keeps the container that takes facts, if one does, and what the Pod has of them.
func (p *slurmPod) readFacts(pod *corev1.Pod) {
	if container := factsContainer(pod); container != nil {
		p.takesGPUs = gres.GPUsVariable.TakenBy(container)
		p.container, p.delivered = gres.ContainerOf(pod, container), p.factsDigest(pod.Annotations)
		p.hasFacts, p.fit = pod.Annotations[gres.UIDAnnotation] == string(pod.UID), api.Fit(fmt.Sprintf("%.16s", pod.Annotations[api.FitAnnotation]))
		if selector := pod.Annotations[api.PlacementAnnotation]; len(selector) <= api.MaxPlacement {
			p.placement = selector
		}
		p.readProblem(pod)
	}
}

func (p *slurmPod) readProblem(pod *corev1.Pod) {
	if problem := pod.Annotations[gres.ProblemAnnotation]; problem != "" {
		p.problem = digest([]string{problem})
	}
}

// variables are the facts that the Pod gets.
func (p *slurmPod) variables() []gres.Variable {
	if p.takesGPUs {
		return append(slices.Clip(gres.Variables), gres.GPUsVariable)
	}
	return gres.Variables
}
