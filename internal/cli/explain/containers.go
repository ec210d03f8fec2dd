package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/cli/status"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// scheduled explains the first container that is not up or done, in the order in which they start.
func (e *Explainer) scheduled(ctx context.Context, pod *corev1.Pod) Finding {
	if pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "" {
		return Finding{Reason: ContainerFailing, Message: "the node " + pod.Spec.NodeName + " rejected or evicted it: " + pod.Status.Message, Fix: "recreate the Pod"}
	}
	if f, waits := e.drainingLogin(ctx, pod); waits {
		return f
	}
	if status.HasRole(pod, slurm.Controller) || status.HasRole(pod, slurm.Accounting) {
		if f, held := e.HeldUpgrade(ctx, pod); held {
			return f
		}
	}
	containers := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	for i, c := range containers {
		at := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == c.Name })
		if at < 0 {
			return Finding{Reason: Starting, Message: "the node " + pod.Spec.NodeName + " has not reported on it yet", Fix: "if that lasts, kubectl describe node " + pod.Spec.NodeName}
		}
		current, runsOnce := statuses[at], i < len(pod.Spec.InitContainers) && c.RestartPolicy == nil
		switch state := current.State; {
		case state.Terminated != nil && state.Terminated.ExitCode == 0 && (runsOnce || pod.Spec.RestartPolicy != corev1.RestartPolicyAlways):
		case state.Running != nil && !runsOnce && *cmp.Or(current.Started, new(true)) && !status.IsCrashLooping(current):
		default:
			return e.container(ctx, pod, c, current)
		}
	}
	switch {
	case isWorker(pod):
		return e.worker(ctx, pod)
	case pod.Status.Phase == corev1.PodRunning && (status.HasRole(pod, slurm.Login) || status.HasRole(pod, slurm.Controller)):
		return e.client(ctx, pod)
	}
	return running(pod)
}

func running(pod *corev1.Pod) Finding {
	return Finding{Reason: Running, Message: "its gate has opened, and it runs on " + pod.Spec.NodeName}
}

func (e *Explainer) container(ctx context.Context, pod *corev1.Pod, c corev1.Container, current corev1.ContainerStatus) Finding {
	waiting := cmp.Or(current.State.Waiting, &corev1.ContainerStateWaiting{})
	ended := cmp.Or(current.State.Terminated, current.LastTerminationState.Terminated)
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
	case current.State.Running != nil:
		if f, known := e.atGate(ctx, pod, e.gateLog(ctx, pod, c.Name)); known {
			return f
		}
		if isWorker(pod) && c.Name == kube.SlurmContainer(pod).Name && !status.IsCrashLooping(current) {
			if f := e.worker(ctx, pod); !f.Fine() {
				return f
			}
		}
		if ended == nil {
			return Finding{Reason: Starting, Message: "the container " + c.Name + " is running", Fix: "if that lasts, " + logs}
		}
	case ended == nil:
		if message := e.events().Last(ctx, func(o corev1.ObjectReference) bool { return o.UID == pod.UID }, "FailedMount", "FailedAttachVolume").Message; message != "" && c.Name == pod.Spec.InitContainers[0].Name {
			f := Finding{Reason: VolumeNotMounted, Message: message, Fix: "create what is named; the kubelet tries again within two minutes"}
			e.checkUnmounted(ctx, pod, &f)
			return f
		}
		return Finding{Reason: Starting, Message: "the container " + c.Name + " is being started", Fix: "if that lasts, " + e.command("describe pod %s", pod.Name)}
	}
	if f, known := e.atGate(ctx, pod, ended.Message); known {
		f.Details = append(f.Details, "the gate has reached its time limit, slurm.timeout")
		return f
	}
	return e.crashed(ctx, pod, current)
}

// gateLog returns the end of an init container's log; empty for other containers.
func (e *Explainer) gateLog(ctx context.Context, pod *corev1.Pod, container string) string {
	if !slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == container }) {
		return ""
	}
	return e.log(ctx, pod, corev1.PodLogOptions{Container: container})
}

func (e *Explainer) slurmLog(ctx context.Context, pod *corev1.Pod) string {
	return e.log(ctx, pod, corev1.PodLogOptions{Container: kube.SlurmContainer(pod).Name})
}

// logLines is how much of a log is read. Up to 101 warnings can follow the gate's last reason, and slurmd's lines follow those of the preStop hook.
const logLines = 1000

// logKey names one run of a container.
type logKey struct {
	pod, container string
	previous       bool
}

// log returns the end of a container's log; empty if it cannot be read.
func (e *Explainer) log(ctx context.Context, pod *corev1.Pod, options corev1.PodLogOptions) string {
	key := logKey{pod.Name, options.Container, options.Previous}
	if key != e.lastLog.key {
		options.TailLines = new(int64(logLines))
		e.lastLog.key, e.lastLog.text = key, e.readLog(ctx, pod, options)
	}
	return e.lastLog.text
}

func (e *Explainer) readLog(ctx context.Context, pod *corev1.Pod, options corev1.PodLogOptions) string {
	log, err := e.Client.CoreV1().Pods(e.Namespace).GetLogs(pod.Name, &options).DoRaw(ctx)
	if err != nil {
		return ""
	}
	return string(log)
}
