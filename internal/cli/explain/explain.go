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
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// Reason is a code that scripts can rely on.
type Reason string

// The reasons. docs/troubleshooting.md explains each.
const (
	Running              Reason = "Running"
	Completed            Reason = "Completed"
	Starting             Reason = "Starting"
	NoPods               Reason = "NoPods"
	NotInjected          Reason = "NotInjected"
	Denied               Reason = "Denied"
	WebhookDown          Reason = "WebhookDown"
	Unschedulable        Reason = "Unschedulable"
	ImageNotPulled       Reason = "ImageNotPulled"
	VolumeNotMounted     Reason = "VolumeNotMounted"
	WaitingForConfig     Reason = "WaitingForConfig"
	WaitingForMungeKey   Reason = "WaitingForMungeKey"
	WaitingForAuthKey    Reason = "WaitingForAuthKey"
	WaitingForDependency Reason = "WaitingForDependency"
	WaitingForOldNode    Reason = "WaitingForOldNode"
	WaitingForClaim      Reason = "WaitingForClaim"
	RelayDown            Reason = "RelayDown"
	NameNotResolving     Reason = "NameNotResolving"
	ControllerNotServing Reason = "ControllerNotServing"
	ContainerFailing     Reason = "ContainerFailing"

	WorkerInvalid      Reason = "WorkerInvalid"
	WorkerDraining     Reason = "WorkerDraining"
	WorkerDrained      Reason = "WorkerDrained"
	WorkerDown         Reason = "WorkerDown"
	NotRegistered      Reason = "NotRegistered"
	NameTaken          Reason = "NameTaken"
	SlurmUnreachable   Reason = "SlurmUnreachable"
	Terminating        Reason = "Terminating"
	RolloutHalted      Reason = "RolloutHalted"
	NoWorkerController Reason = "NoWorkerController"
	Asleep             Reason = "Asleep"
	CannotWake         Reason = "CannotWake"
	WakeFailed         Reason = api.WakeFailed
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
	// JobIDs are the first 20 jobs that a draining or terminating worker waits for.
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
	warnings  *corev1.EventList
	slurmPods *slurmPods
	pools     *nodePools
	// records are Slurm's, as the last worker that was asked saw them.
	records *records
	// failedAsks are the errors of the workers in which Slurm could not be asked.
	failedAsks []error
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
		return []Finding{e.pod(ctx, pod)}, nil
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

func (e *Explainer) pod(ctx context.Context, pod *corev1.Pod) Finding {
	var f Finding
	switch {
	case !slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == api.GateName }):
		f = e.notInjected(ctx, pod)
	case pod.Status.Phase == corev1.PodSucceeded:
		f = Finding{Reason: Completed, Message: "it has completed"}
	case pod.DeletionTimestamp != nil && status.HasRole(pod, slurm.Worker):
		f = e.terminating(ctx, pod)
	case isAsleep(pod):
		f = e.asleep(ctx, pod)
	case pod.Spec.NodeName == "":
		f = e.unscheduled(ctx, pod)
	default:
		f = e.scheduled(ctx, pod)
	}
	f.Object = "pod/" + pod.Name
	return f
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

// lastWarning returns the latest event with one of the reasons whose object passes a test; an empty one if there is none.
func (e *Explainer) lastWarning(ctx context.Context, about func(corev1.ObjectReference) bool, reasons ...string) *corev1.Event {
	if e.warnings == nil {
		events, err := e.Client.CoreV1().Events(e.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "type=" + corev1.EventTypeWarning})
		if err != nil {
			events = &corev1.EventList{}
		}
		e.warnings = events
	}
	latest := &corev1.Event{}
	for i := range e.warnings.Items {
		event := &e.warnings.Items[i]
		if about(event.InvolvedObject) && slices.Contains(reasons, event.Reason) && !event.LastTimestamp.Before(&latest.LastTimestamp) {
			latest = event
		}
	}
	return latest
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
