package relay

import (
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
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// rootCA is mounted by every Pod that has a token, and no gate waits for it.
const rootCA = "kube-root-ca.crt"

// Any tenant can write a Pod, so these bound what is kept of it.
const (
	maxConfigMaps  = 32
	maxNudgeLength = 64
)

// slurmPod is as much of a Pod as the relay reads. It holds thousands.
type slurmPod struct {
	metav1.PartialObjectMetadata
	opened bool
	// node is set only while a kubelet has the Pod and its gate has yet to open, as is all that follows.
	node string
	// role is empty if the label's value is not a role.
	role       slurm.Role
	configMaps []string
	nudge      string
	// container is nil unless one takes facts.
	container *gres.Container
	takesGPUs bool
	// delivered is the digest of the facts that the Pod has, and problem that of why it has none; zero for no problem.
	delivered, problem uint64
}

func (p *slurmPod) isWaiting() bool { return p.node != "" }

func condensePod(pod *corev1.Pod) *slurmPod {
	p := &slurmPod{PartialObjectMetadata: identity(pod), opened: hasOpened(pod)}
	// Anybody can set the role's label, so it does not show that the Pod was injected.
	gate := slices.IndexFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == api.GateName })
	if gate < 0 || p.opened || pod.Spec.NodeName == "" || pod.DeletionTimestamp != nil {
		return p
	}
	p.node, p.CreationTimestamp = pod.Spec.NodeName, pod.CreationTimestamp
	p.role, _ = slurm.ParseRole(pod.Labels[string(labels.Role)])
	p.configMaps = configMapsOf(pod.Spec.Volumes, pod.Spec.InitContainers[gate].VolumeMounts)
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
	return slices.ContainsFunc(pod.Status.InitContainerStatuses, func(s corev1.ContainerStatus) bool {
		return s.Name == api.GateName && s.State.Terminated != nil && s.State.Terminated.ExitCode == 0
	})
}

// configMapsOf returns the sorted names of the volumes' ConfigMaps. If there are too many, the gate's are kept first.
func configMapsOf(volumes []corev1.Volume, gateMounts []corev1.VolumeMount) []string {
	mounted, names := sets.New[string](), sets.New[string]()
	for _, mount := range gateMounts {
		mounted.Insert(mount.Name)
	}
	for _, byGate := range []bool{true, false} {
		for _, volume := range volumes {
			if mounted.Has(volume.Name) == byGate {
				addConfigMaps(names, volume)
			}
		}
	}
	return sets.List(names)
}

func addConfigMaps(names sets.Set[string], volume corev1.Volume) {
	add := func(name string) {
		// The API server accepts a reference that is longer than any ConfigMap's name.
		if len(names) < maxConfigMaps && len(name) <= validation.DNS1123SubdomainMaxLength {
			names.Insert(name)
		}
	}
	if volume.ConfigMap != nil {
		add(volume.ConfigMap.Name)
	}
	if volume.Projected == nil {
		return
	}
	for _, source := range volume.Projected.Sources {
		if source.ConfigMap != nil && source.ConfigMap.Name != rootCA {
			add(source.ConfigMap.Name)
		}
	}
}

// readFacts finds the container that takes facts, if one does, and what the Pod has of them.
func (p *slurmPod) readFacts(pod *corev1.Pod) {
	for i := range pod.Spec.Containers {
		container := &pod.Spec.Containers[i]
		p.takesGPUs = gres.GPUsVariable.TakenBy(container)
		if p.takesGPUs || slices.ContainsFunc(gres.Variables, func(v gres.Variable) bool { return v.TakenBy(container) }) {
			p.container, p.delivered = gres.ContainerOf(pod, container), p.factsDigest(pod.Annotations)
			if problem := pod.Annotations[gres.ProblemAnnotation]; problem != "" {
				p.problem = digest([]string{problem})
			}
			return
		}
	}
}

// variables are the facts that the Pod gets.
func (p *slurmPod) variables() []gres.Variable {
	if p.takesGPUs {
		return append(slices.Clip(gres.Variables), gres.GPUsVariable)
	}
	return gres.Variables
}
