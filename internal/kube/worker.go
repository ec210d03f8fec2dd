package kube

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// clockSkew is how far a clock may be ahead of the API server's.
const clockSkew = 3 * time.Second

// WorkerPod returns what a Pod's object tells of a worker.
func WorkerPod(pod *corev1.Pod, now time.Time) lifecycle.Pod {
	container := SlurmContainer(pod)
	p := lifecycle.Pod{
		Namespace: pod.Namespace, Name: pod.Name, UID: string(pod.UID), Machine: pod.Spec.NodeName,
		Hostname: ShortHostname(pod), Address: pod.Status.PodIP, HostNetwork: pod.Spec.HostNetwork,
		Revision: pod.Labels[appsv1.StatefulSetRevisionLabel], Created: pod.CreationTimestamp.Time, Ready: IsReady(pod),
		Terminating: pod.DeletionTimestamp != nil, Overdue: pod.DeletionTimestamp != nil && now.Sub(pod.DeletionTimestamp.Time) > clockSkew,
		HasAgent: slices.ContainsFunc(slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers), hasAgent),
		Drains:   HasDrainHook(*container), Elastic: HasVariable(container, api.ElasticVariable), Failure: failureOf(pod),
	}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == "StatefulSet" {
		p.Set = owner.Name
	}
	if p.Stage, p.Since = stageOf(pod); p.Stage == lifecycle.Running && pod.Status.StartTime != nil {
		p.Slurmd.Since = pod.Status.StartTime.Time
	}
	return p
}

// HasVariable reports whether a container's spec sets a variable.
func HasVariable(c *corev1.Container, name string) bool {
	return slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == name })
}

func hasAgent(c corev1.Container) bool { return HasVariable(&c, api.UIDVariable) }

// HasDrainHook reports whether a container waits for its jobs before it ends.
func HasDrainHook(c corev1.Container) bool {
	return c.Lifecycle != nil && c.Lifecycle.PreStop != nil && c.Lifecycle.PreStop.Exec != nil && slices.Contains(c.Lifecycle.PreStop.Exec.Command, api.DrainCommand)
}

// IsAsleep reports whether a Pod is behind the scheduling gate of an elastic worker.
func IsAsleep(pod *corev1.Pod) bool {
	return slices.Contains(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: api.SleepGate})
}

func stageOf(pod *corev1.Pod) (lifecycle.Stage, time.Time) {
	running := SlurmStatus(pod).State.Running
	switch {
	case pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed:
		return lifecycle.Ended, time.Time{}
	case IsAsleep(pod):
		return lifecycle.Gated, time.Time{}
	case pod.Spec.NodeName == "":
		return lifecycle.Unscheduled, pod.CreationTimestamp.Time
	case running != nil:
		return lifecycle.Running, running.StartedAt.Time
	}
	for _, c := range pod.Status.InitContainerStatuses {
		if c.Name == api.GateName && c.State.Running != nil {
			return lifecycle.AtGate, c.State.Running.StartedAt.Time
		}
	}
	return lifecycle.Pending, time.Time{}
}

// failureOf looks at the Slurm container, and at the init containers until that has started. slurmd needs no other container.
func failureOf(pod *corev1.Pod) lifecycle.Failure {
	own := SlurmStatus(pod)
	statuses := []corev1.ContainerStatus{own}
	if own.State.Running == nil && own.RestartCount == 0 {
		statuses = append(slices.DeleteFunc(slices.Clone(pod.Status.InitContainerStatuses), isUpOrDone), own)
	}
	for _, c := range statuses {
		waiting, ended := cmp.Or(c.State.Waiting, &corev1.ContainerStateWaiting{}), cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
		switch said := strings.TrimSuffix(waiting.Reason+": "+waiting.Message, ": "); {
		case strings.Contains(waiting.Reason, "Image"):
			return lifecycle.Failure{Reason: api.FailedPull, Message: "the container " + c.Name + " has " + said}
		case strings.HasSuffix(waiting.Reason, "Error"):
			return lifecycle.Failure{Reason: api.FailedContainer, Message: "the container " + c.Name + " has " + said}
		case ended != nil && (ended.ExitCode != 0 || c.State.Running == nil && c.RestartCount > 0):
			return lifecycle.Failure{Reason: api.FailedContainer, Message: fmt.Sprintf("the container %s ended with the code %d (%s)", c.Name, ended.ExitCode, ended.Reason)}
		}
	}
	return lifecycle.Failure{}
}

func isUpOrDone(c corev1.ContainerStatus) bool {
	return c.State.Running != nil || c.State.Terminated != nil && c.State.Terminated.ExitCode == 0
}

// SlurmContainer returns the container that the webhook took for Slurm's.
func SlurmContainer(pod *corev1.Pod) *corev1.Container {
	wanted, preferred := strings.TrimSpace(pod.Annotations[annotations.Container]), DefaultContainer(&pod.ObjectMeta, &pod.Spec)
	for _, is := range []func(corev1.Container) bool{
		func(c corev1.Container) bool { return strings.EqualFold(c.Name, wanted) },
		hasAgent,
		func(c corev1.Container) bool { return HasVariable(&c, api.ElasticVariable) },
		func(c corev1.Container) bool {
			_, found := slurm.Slurmd.Arguments(slices.Concat(c.Command, c.Args))
			return found
		},
		func(c corev1.Container) bool { return c.Name == "slurm" || c.Name == slurm.Slurmd.Program },
		func(c corev1.Container) bool { return preferred != nil && c.Name == preferred.Name },
		// Some service meshes put their proxy first.
		func(c corev1.Container) bool { return !strings.HasSuffix(c.Name, "-proxy") },
	} {
		if i := slices.IndexFunc(pod.Spec.Containers, is); i >= 0 {
			return &pod.Spec.Containers[i]
		}
	}
	return &pod.Spec.Containers[0]
}

// DefaultContainer returns the container that kubectl is told to prefer, as Argo Workflows does for a step's own.
// It is nil if there is none, or if the images' names say that the first container has Slurm and this one does not.
func DefaultContainer(meta *metav1.ObjectMeta, spec *corev1.PodSpec) *corev1.Container {
	name := strings.TrimSpace(meta.Annotations["kubectl.kubernetes.io/default-container"])
	hasSlurm := func(i int) bool { return strings.Contains(path.Base(spec.Containers[i].Image), "slurm") }
	i := slices.IndexFunc(spec.Containers, func(c corev1.Container) bool { return c.Name == name })
	if i < 0 || hasSlurm(0) && !hasSlurm(i) {
		return nil
	}
	return &spec.Containers[i]
}

// SlurmStatus returns the status of the Slurm container. It has only a name until the kubelet has reported.
func SlurmStatus(pod *corev1.Pod) corev1.ContainerStatus {
	name := SlurmContainer(pod).Name
	if i := slices.IndexFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == name }); i >= 0 {
		return pod.Status.ContainerStatuses[i]
	}
	return corev1.ContainerStatus{Name: name}
}
