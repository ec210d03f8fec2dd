package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// scheduled explains the first container that is not up or done, in the order in which they start.
func (e *Explainer) scheduled(ctx context.Context, pod *corev1.Pod) Finding {
	if pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "" {
		return Finding{Reason: ContainerFailing, Message: "the node " + pod.Spec.NodeName + " rejected or evicted it: " + pod.Status.Message, Fix: "recreate the Pod"}
	}
	containers := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	for i, c := range containers {
		at := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == c.Name })
		if at < 0 {
			return Finding{Reason: Starting, Message: "the node " + pod.Spec.NodeName + " has not reported on it yet", Fix: "if that lasts, kubectl describe node " + pod.Spec.NodeName}
		}
		status, runsOnce := statuses[at], i < len(pod.Spec.InitContainers) && c.RestartPolicy == nil
		switch state := status.State; {
		case state.Terminated != nil && state.Terminated.ExitCode == 0 && (runsOnce || pod.Spec.RestartPolicy != corev1.RestartPolicyAlways):
		case state.Running != nil && !runsOnce && *cmp.Or(status.Started, new(true)) && !isCrashLooping(status):
		default:
			return e.container(ctx, pod, c, status)
		}
	}
	if isWorker(pod) {
		return e.worker(ctx, pod)
	}
	return running(pod)
}

func running(pod *corev1.Pod) Finding {
	return Finding{Reason: Running, Message: "its gate has opened, and it runs on " + pod.Spec.NodeName}
}

func (e *Explainer) container(ctx context.Context, pod *corev1.Pod, c corev1.Container, status corev1.ContainerStatus) Finding {
	waiting := cmp.Or(status.State.Waiting, &corev1.ContainerStateWaiting{})
	ended := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
	logs := e.command("logs %s -c %s", pod.Name, c.Name)
	switch {
	case strings.Contains(waiting.Reason, "Image"):
		f := Finding{Reason: ImageNotPulled, Message: fmt.Sprintf("the image %s of the container %s cannot be pulled", c.Image, c.Name), Fix: "check the image's name and the Pod's imagePullSecrets"}
		f.Details = []string{waiting.Message}
		if c.Name == api.GateName {
			f.Fix = "push the gate's image with make images, or fix image and imagePullSecrets in slurmgate's configuration and recreate the Pod; a pull secret must be in the Pod's own namespace"
		}
		return f
	case strings.HasPrefix(waiting.Reason, "CreateContainer"):
		return Finding{Reason: ContainerFailing, Message: "the container " + c.Name + " cannot be created: " + waiting.Message, Fix: "fix what is named"}
	case status.State.Running != nil:
		if f, known := e.atGate(ctx, pod, e.gateLog(ctx, pod, c.Name)); known {
			return f
		}
		if isWorker(pod) && c.Name == slurmContainer(pod).Name && !isCrashLooping(status) {
			if f := e.worker(ctx, pod); !f.Fine() {
				return f
			}
		}
		if ended == nil {
			return Finding{Reason: Starting, Message: "the container " + c.Name + " is running", Fix: "if that lasts, " + logs}
		}
	case ended == nil:
		if message := e.lastWarning(ctx, func(o corev1.ObjectReference) bool { return o.UID == pod.UID }, "FailedMount", "FailedAttachVolume").Message; message != "" && c.Name == pod.Spec.InitContainers[0].Name {
			return Finding{Reason: VolumeNotMounted, Message: message, Fix: "create what is named; the kubelet tries again within two minutes"}
		}
		return Finding{Reason: Starting, Message: "the container " + c.Name + " is being started", Fix: "if that lasts, " + e.command("describe pod %s", pod.Name)}
	}
	if f, known := e.atGate(ctx, pod, ended.Message); known {
		f.Details = append(f.Details, "the gate has reached its time limit, slurm.timeout")
		return f
	}
	return e.crashed(ctx, pod, status)
}

// gateLog returns the end of a gate's log; empty for other containers.
func (e *Explainer) gateLog(ctx context.Context, pod *corev1.Pod, container string) string {
	if container != api.GateName && container != "slurm-clear-node" {
		return ""
	}
	return e.log(ctx, pod, corev1.PodLogOptions{Container: container})
}

// logKey names one run of a container.
type logKey struct {
	pod, container string
	previous       bool
}

// log returns the end of a container's log; empty if it cannot be read.
func (e *Explainer) log(ctx context.Context, pod *corev1.Pod, options corev1.PodLogOptions) string {
	key := logKey{pod.Name, options.Container, options.Previous}
	if key == e.lastLog.key {
		return e.lastLog.text
	}
	// Up to 101 warnings can follow the gate's last reason, and slurmd's lines follow those of the preStop hook.
	options.TailLines = new(int64(1000))
	log, err := e.Client.CoreV1().Pods(e.Namespace).GetLogs(pod.Name, &options).DoRaw(ctx)
	if err != nil {
		return ""
	}
	e.lastLog.key, e.lastLog.text = key, string(log)
	return e.lastLog.text
}

// slurmContainer returns the container that the webhook took for Slurm's.
func slurmContainer(pod *corev1.Pod) *corev1.Container {
	wanted := strings.TrimSpace(pod.Annotations[annotations.Container])
	for _, is := range []func(corev1.Container) bool{
		func(c corev1.Container) bool { return strings.EqualFold(c.Name, wanted) },
		hasDrainHook,
		func(c corev1.Container) bool { return kube.CommandLine(&c, slurm.Slurmd) != nil },
		func(c corev1.Container) bool {
			_, found := slurm.Slurmd.Arguments(slices.Concat(c.Command, c.Args))
			return found
		},
		func(c corev1.Container) bool { return c.Name == "slurm" || c.Name == slurm.Slurmd.Program },
		// Some service meshes put their proxy first.
		func(c corev1.Container) bool { return !strings.HasSuffix(c.Name, "-proxy") },
	} {
		if i := slices.IndexFunc(pod.Spec.Containers, is); i >= 0 {
			return &pod.Spec.Containers[i]
		}
	}
	return &pod.Spec.Containers[0]
}

// slurmStatus returns the status of the Slurm container; zero if it has none yet.
func slurmStatus(pod *corev1.Pod) corev1.ContainerStatus {
	name := slurmContainer(pod).Name
	if i := slices.IndexFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == name }); i >= 0 {
		return pod.Status.ContainerStatuses[i]
	}
	return corev1.ContainerStatus{Name: name}
}
