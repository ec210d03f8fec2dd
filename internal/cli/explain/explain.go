// Package explain finds out why a Slurm Pod is not running, or why a worker takes no jobs, and what to do about it.
package explain

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/cli/status"
	"github.com/slurmgate/slurmgate/internal/hardware"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
)

// Reason is a code that scripts can rely on.
type Reason string

// The reasons. "make docs" copies each comment into the reference.
const (
	// Running means that the Pod runs. The exit code is 0.
	Running Reason = "Running"
	// Completed means that the Pod has finished. The exit code is 0.
	Completed Reason = "Completed"
	// Starting means that nothing is wrong so far.
	Starting Reason = "Starting"
	// NoPods means that the workload has no replicas, or has not tried again to create them.
	NoPods Reason = "NoPods"
	// NotInjected means that `slurm.role` is missing or in the wrong place, or that the webhook did not see the Pod.
	NotInjected Reason = "NotInjected"
	// Denied means that slurmgate, a LimitRange, a quota or a policy refuses the workload's Pods.
	Denied Reason = "Denied"
	// WebhookDown means that no Pod can be created until the webhook answers.
	WebhookDown Reason = "WebhookDown"
	// Unschedulable means that no Node fits. The details say how many Nodes each annotation rules out.
	Unschedulable Reason = "Unschedulable"
	// ImageNotPulled means that the kubelet cannot pull an image.
	ImageNotPulled Reason = "ImageNotPulled"
	// VolumeNotMounted means that the kubelet cannot mount a volume.
	VolumeNotMounted Reason = "VolumeNotMounted"
	// WaitingForConfig means that slurm.conf is missing or has a mistake.
	WaitingForConfig Reason = "WaitingForConfig"
	// EditNotAccepted means that the Pod waits for an edit of its ConfigMap, which the worker controller has not let through.
	EditNotAccepted Reason = "EditNotAccepted"
	// WaitingForMungeKey means that the Secret is missing, or that its key is too short.
	WaitingForMungeKey Reason = "WaitingForMungeKey"
	// WaitingForAuthKey means that the Secret is missing, wrong or unreadable, or that slurm.conf does not name auth/slurm.
	WaitingForAuthKey Reason = "WaitingForAuthKey"
	// WaitingForDependency means that slurmdbd or a port in `slurm.wait-for` does not answer.
	WaitingForDependency Reason = "WaitingForDependency"
	// WaitingForOldNode means that the worker waits to take over the previous Pod's record in Slurm.
	WaitingForOldNode Reason = "WaitingForOldNode"
	// WaitingForClaim means that the relay cannot tell which GPUs the Pod's resource claims hold, or that another worker has declared the Pod's GPUs.
	WaitingForClaim Reason = "WaitingForClaim"
	// WaitingForLabels means that the Pod is on a new Node, whose labels have not arrived yet.
	WaitingForLabels Reason = "WaitingForLabels"
	// WrongHardware means that the Pod's Node has turned out not to have what the annotations ask for.
	WrongHardware Reason = "WrongHardware"
	// RelayDown means that the Node's facts, or a file of the ConfigMap, have not reached the Pod. A quota may refuse the ConfigMap's copy.
	RelayDown Reason = "RelayDown"
	// NameNotResolving means that DNS does not know the controller's name.
	NameNotResolving Reason = "NameNotResolving"
	// ControllerNotServing means that slurmctld does not answer the gate.
	ControllerNotServing Reason = "ControllerNotServing"
	// ContainerFailing means that a container ends, or cannot be created. The details have a Slurm daemon's fatal line.
	ContainerFailing Reason = "ContainerFailing"
	// KeyRefused means that Slurm's commands in a login or controller Pod cannot authenticate. The usual causes are a different key, and no room under MaxNodeCount.
	KeyRefused Reason = "KeyRefused"
	// MissingRole means that the account of the Pod's worker controller lacks a RoleBinding or a ClusterRoleBinding.
	MissingRole Reason = "MissingRole"
	// UpgradeHeld means that the Pod's release of Slurm must not start: not on this state or database, or not before another daemon.
	UpgradeHeld Reason = "UpgradeHeld"
	// WaitingForDrain means that the Pod has preempted a worker, and waits until that worker's jobs have ended.
	WaitingForDrain Reason = "WaitingForDrain"

	// WorkerInvalid means that slurmd registered with fewer CPUs or GPUs, or less memory, than its node declares.
	WorkerInvalid Reason = "WorkerInvalid"
	// WorkerDraining means that the worker is finishing its jobs, and takes no new ones. `heldBy` says who drained it: `admin`,
	// `slurm` or `slurmgate`.
	WorkerDraining Reason = "WorkerDraining"
	// WorkerDrained means that the worker has no jobs and takes none.
	WorkerDrained Reason = "WorkerDrained"
	// WorkerDown means that Slurm has the node as down.
	WorkerDown Reason = "WorkerDown"
	// NotRegistered means that slurmctld does not know this Pod's slurmd. The usual cause is a different key.
	NotRegistered Reason = "NotRegistered"
	// SlurmdRestarting means that slurmd has ended at least 3 times in 10 minutes. The agent starts it again each time.
	SlurmdRestarting Reason = "SlurmdRestarting"
	// CannotIsolate means that slurmd is not started, because the Pod does not allow the cgroups that the configuration asks for.
	CannotIsolate Reason = "CannotIsolate"
	// KilledForMemory means that the kernel ended the worker's container in the last hour, with the listed jobs. The worker runs again.
	KilledForMemory Reason = "KilledForMemory"
	// GPUMissing means that the worker was given a GPU, and its container has no device for it.
	GPUMissing Reason = "GPUMissing"
	// NameTaken means that another Pod has this worker's name in Slurm.
	NameTaken Reason = "NameTaken"
	// SlurmUnreachable means that slurmctld does not answer in the Pod, or does not answer the worker controller.
	SlurmUnreachable Reason = "SlurmUnreachable"
	// Terminating means that the Pod is deleted, and waits for the listed jobs.
	Terminating Reason = "Terminating"
	// RolloutHalted means that a new Pod of the StatefulSet fails, so the outdated Pods stay.
	RolloutHalted Reason = "RolloutHalted"
	// NoWorkerController means that a rollout or an elastic worker needs a worker controller, and none is active.
	NoWorkerController Reason = "NoWorkerController"
	// Asleep means that an elastic worker has no job. The exit code is 0.
	Asleep Reason = "Asleep"
	// CannotWake means that Slurm refuses the elastic worker's node, or that slurm.conf lacks a line for power saving.
	CannotWake Reason = "CannotWake"
	// WakeFailed means that an elastic worker got no machine, or missed `ResumeTimeout`, in the last hour.
	WakeFailed Reason = api.WakeFailed
)

// Finding is the state of one Pod, or of a workload that lacks some.
type Finding struct {
	// Object is like pod/worker-0.
	Object  string   `json:"object"`
	Reason  Reason   `json:"reason"`
	Message string   `json:"message"`
	Details []string `json:"details,omitempty"`
	Fix     string   `json:"fix,omitempty"`
	// HeldBy is who keeps jobs off a worker.
	HeldBy Holder `json:"heldBy,omitempty"`
	// JobIDs are the first 20 jobs that a draining or terminating worker waits for, or that ended with its container.
	JobIDs []string `json:"jobIDs,omitempty"`
	// Pools are the node pools, for a Pod that fits no Node. The most promising is first.
	Pools []PoolFinding `json:"pools,omitempty"`
}

// Fine reports whether there is nothing to wait for or to fix.
func (f Finding) Fine() bool {
	return f.Reason == Running || f.Reason == Completed || f.Reason == Asleep
}

// Explainer looks at one namespace. It needs to read Pods and their logs. What
// else the user may not read only makes a finding less exact.
type Explainer struct {
	Client    kubernetes.Interface
	Namespace string
	// Exec is how Slurm is asked. Without it, Slurm is not asked.
	Exec Exec

	// These are read once, for all of a workload's Pods.
	nodes     *corev1.NodeList
	catalog   *hardware.Catalog
	warnings  *status.Warnings
	slurmPods *slurmPods
	pools     *nodePools
	// configMaps has nil for those that do not exist.
	configMaps map[string]*corev1.ConfigMap
	// surveyed are the workers by their Pods' UIDs, as the last one that was asked saw them.
	surveyed map[string]*lifecycle.Worker
	// failedAsks are the errors of the Pods in which Slurm could not be asked.
	failedAsks []error
	// looks counts the calls of mayLookInside.
	looks int
	// lastLog is kept because several questions on one Pod read it.
	lastLog struct {
		key  logKey
		text string
	}
}

// Explain returns the findings for a target; always at least one, or an error.
func (e *Explainer) Explain(ctx context.Context, target Target) ([]Finding, error) {
	if target.kind != nil {
		w, err := target.kind.get(ctx, e, target.name)
		if err != nil {
			return nil, err
		}
		return e.workload(ctx, w)
	}
	pod, err := e.Client.CoreV1().Pods(e.Namespace).Get(ctx, target.name, metav1.GetOptions{})
	if err == nil {
		return []Finding{e.Pod(ctx, pod)}, nil
	}
	if !apierrors.IsNotFound(err) {
		return nil, err
	}
	// The name may be a workload's, or that of a Pod which one cannot create.
	for name := target.name; name != ""; name = name[:max(0, strings.LastIndex(name, "-"))] {
		for _, k := range kinds {
			if w, err := k.get(ctx, e, name); err == nil {
				findings, err := e.workload(ctx, w)
				if name == target.name || slices.ContainsFunc(findings, func(f Finding) bool { return f.Object == w.object }) {
					return findings, err
				}
			}
		}
	}
	return nil, fmt.Errorf("there is no Pod %s in the namespace %s, and no workload that fails to create it; if it was refused, slurmgate inject shows why; "+
		"if a LimitRange or a quota refused values that are not its own, %s", target.name, e.Namespace, injectedResourcesFix)
}

// Pod explains one Pod of the namespace.
func (e *Explainer) Pod(ctx context.Context, pod *corev1.Pod) Finding {
	f, preempts := e.preemptor(ctx, pod)
	switch {
	case preempts:
	case !slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == api.GateName }):
		f = e.notInjected(ctx, pod)
	case pod.Status.Phase == corev1.PodSucceeded:
		f = Finding{Reason: Completed, Message: "it has completed"}
	case pod.DeletionTimestamp != nil && isWorker(pod):
		f = e.terminating(ctx, pod)
	case kube.IsAsleep(pod):
		f = e.asleep(ctx, pod)
	case pod.Spec.NodeName == "":
		f = e.unscheduled(ctx, pod)
	default:
		f = e.scheduled(ctx, pod)
	}
	if isWorker(pod) {
		f.Details = append(f.Details, conditionsOf(e.reported(ctx, pod))...)
	}
	f.Object = "pod/" + pod.Name
	return f
}

// mayLookInside bounds the logs and commands that the Pods of a large workload cost while they seem fine. If it refuses, f says so.
func (e *Explainer) mayLookInside(f *Finding) bool {
	const most = 50
	if e.looks++; e.looks > most {
		f.Details = append(f.Details, "only its status was read; explain this Pod by its name for more")
	}
	return e.looks <= most
}

// command returns a kubectl command for the namespace.
func (e *Explainer) command(format string, args ...any) string {
	return "kubectl -n " + e.Namespace + " " + fmt.Sprintf(format, args...)
}

// dryRun returns the Pod that the API server would make of a template.
func (e *Explainer) dryRun(ctx context.Context, name string, template corev1.PodTemplateSpec) (*corev1.Pod, error) {
	pod := &corev1.Pod{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{GenerateName: name + "-", Labels: template.Labels, Annotations: template.Annotations}}
	pod.Spec.EphemeralContainers = nil
	return e.Client.CoreV1().Pods(e.Namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
}

func (e *Explainer) events() *status.Warnings {
	if e.warnings == nil {
		e.warnings = &status.Warnings{Client: e.Client, Namespace: e.Namespace}
	}
	return e.warnings
}

// slurmPods are the injected Pods of the namespace, and its worker controllers.
type slurmPods struct {
	all         []*corev1.Pod
	controllers status.Controllers
}

func (e *Explainer) neighbours(ctx context.Context) *slurmPods {
	if e.slurmPods == nil {
		e.slurmPods = &slurmPods{}
		if pods, err := e.Client.CoreV1().Pods(e.Namespace).List(ctx, status.SlurmPods); err == nil {
			e.slurmPods.all = status.ByNamespace(pods.Items)[e.Namespace]
		}
		e.slurmPods.controllers, _ = status.ReadControllers(ctx, e.Client, e.Namespace, e.slurmPods.all) // With an error it goes by the Pods.
	}
	return e.slurmPods
}
