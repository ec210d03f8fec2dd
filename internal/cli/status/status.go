// Package status reads what the worker controller has written on the worker Pods, and whether that is still current.
package status

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// StateUnknown is the state of a worker whose Pod has none, or one that may be out of date.
const StateUnknown api.WorkerState = "unknown"

// Unknown is the code of why a state is not known.
type Unknown string

// The codes. Their values are stable.
const (
	// NotManaged means that no worker controller has seen the Pod. Set `slurm.manage-workers` on the Pod of slurmctld.
	NotManaged Unknown = "NotManaged"
	// NoController means that nobody has renewed the worker controller's Lease for 30 s, by your clock.
	NoController Unknown = "NoWorkerController"
	// SlurmUnreachable means that slurmctld has not answered the worker controller for a minute.
	SlurmUnreachable Unknown = "SlurmUnreachable"
)

// Worker is a worker Pod, as Slurm sees it.
type Worker struct {
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	// Node is the Kubernetes Node.
	Node        string          `json:"node,omitempty"`
	State       api.WorkerState `json:"state"`
	Terminating bool            `json:"terminating,omitempty"`
	// Elastic is set for a worker that sleeps while it has no job. If its State is starting, it is waking.
	Elastic bool `json:"elastic,omitempty"`
	// Deleted is set only by Watch.
	Deleted bool `json:"deleted,omitempty"`

	// Unknown is set with StateUnknown. LastState is then what the Pod still says.
	Unknown   Unknown         `json:"unknownBecause,omitempty"`
	LastState api.WorkerState `json:"lastState,omitempty"`

	Cluster   string    `json:"cluster,omitempty"`
	SlurmNode string    `json:"slurmNode,omitempty"`
	Reason    string    `json:"reason,omitempty"`
	Jobs      int       `json:"jobs,omitempty"`
	JobIDs    []string  `json:"jobIDs,omitempty"`
	Until     time.Time `json:"until,omitzero"`
	HeldOn    string    `json:"heldOn,omitempty"`
	// Problem is why Slurm cannot wake an elastic worker.
	Problem string `json:"problem,omitempty"`

	// These are the reasons of the conditions that are True. Failure is the message of Failing, and Halt that of Outdated.
	Held     api.HoldReason    `json:"held,omitempty"`
	Failing  api.FailureReason `json:"failing,omitempty"`
	Failure  string            `json:"failure,omitempty"`
	Outdated api.UpdateReason  `json:"outdated,omitempty"`
	Halt     string            `json:"halt,omitempty"`

	// These are the conditions Unhealthy and Maintenance, while they are True.
	Unhealthy   Sign[api.HealthReason] `json:"unhealthy,omitzero"`
	Maintenance Sign[api.NoticeReason] `json:"maintenance,omitzero"`
}

// Sign is what is known of a worker's machine.
type Sign[R ~string] struct {
	Reason  R         `json:"reason"`
	Message string    `json:"message"`
	Since   time.Time `json:"since"`
}

func signOf[R ~string](pod *corev1.Pod, kind api.Condition) Sign[R] {
	for _, c := range pod.Status.Conditions {
		if api.Condition(c.Type) == kind && c.Status == corev1.ConditionTrue {
			return Sign[R]{R(c.Reason), c.Message, c.LastTransitionTime.UTC()}
		}
	}
	return Sign[R]{}
}

// HasRole reports whether a Pod was injected with a role.
func HasRole(pod *corev1.Pod, role slurm.Role) bool {
	return pod.Labels[string(labels.Role)] == string(role)
}

// SlurmPods selects every injected Pod.
var SlurmPods = metav1.ListOptions{LabelSelector: string(labels.Role)}

// WorkerOf leaves out all that may be out of date, so that no caller can take it for current.
func WorkerOf(pod *corev1.Pod, controllers Controllers) Worker {
	var report api.WorkerReport
	_ = json.Unmarshal([]byte(pod.Annotations[api.ReportAnnotation]), &report) // The controller replaces what is no report.
	verdicts, takesJobs := map[api.Condition]lifecycle.Verdict{}, corev1.ConditionStatus("")
	for _, c := range pod.Status.Conditions {
		verdicts[api.Condition(c.Type)] = lifecycle.Verdict{True: c.Status == corev1.ConditionTrue, Reason: c.Reason, Message: c.Message}
		if api.Condition(c.Type) == api.TakesJobs {
			takesJobs = c.Status
		}
	}
	state, w := api.WorkerState(pod.Labels[string(labels.State)]), unknownWorker(pod, report)
	switch {
	case state == "" || takesJobs == "":
		// A label without the condition was copied from another Pod.
		w.Unknown = NotManaged
	case !controllers.Manage(report.Cluster):
		w.Unknown, w.LastState = NoController, state
	case takesJobs == corev1.ConditionUnknown:
		w.Unknown, w.LastState = SlurmUnreachable, state
	default:
		w.setDecision(state, verdicts, report)
		w.Unhealthy, w.Maintenance = signOf[api.HealthReason](pod, api.Unhealthy), signOf[api.NoticeReason](pod, api.Maintenance)
	}
	return w
}

// Observed returns a worker as a worker controller would publish it, without its jobs.
func Observed(pod *corev1.Pod, observed *lifecycle.Worker) Worker {
	report := api.WorkerReport{Node: observed.Name}
	if observed.Hold != (lifecycle.Hold{}) {
		report.HeldOn = observed.Owner.HeldOn
	}
	w := unknownWorker(pod, report)
	w.setDecision(observed.State(), observed.Conditions(), report)
	return w
}

func unknownWorker(pod *corev1.Pod, report api.WorkerReport) Worker {
	return Worker{
		Namespace: pod.Namespace, Pod: pod.Name, Node: pod.Spec.NodeName, Terminating: pod.DeletionTimestamp != nil,
		State: StateUnknown, Cluster: report.Cluster, SlurmNode: report.Node, Elastic: annotations.SaysYes(pod.Annotations[annotations.Elastic]),
	}
}

// setDecision copies what was decided. A condition that is absent counts as False.
func (w *Worker) setDecision(state api.WorkerState, verdicts map[api.Condition]lifecycle.Verdict, report api.WorkerReport) {
	w.State, w.Reason, w.Problem = state, cmp.Or(verdicts[api.TakesJobs].Message, report.Problem), report.Problem
	w.Jobs, w.JobIDs, w.Until, w.HeldOn = report.Jobs, report.JobIDs, report.Until, report.HeldOn
	if v := verdicts[api.Held]; v.True {
		w.Held = api.HoldReason(v.Reason)
	}
	if v := verdicts[api.Failing]; v.True {
		w.Failing, w.Failure = api.FailureReason(v.Reason), v.Message
	}
	if v := verdicts[api.Outdated]; v.True {
		w.Outdated, w.Halt = api.UpdateReason(v.Reason), v.Message
	}
}

// List returns the workers of a namespace or, for none, of all.
func List(ctx context.Context, client kubernetes.Interface, namespace string) ([]Worker, error) {
	pods, err := client.CoreV1().Pods(namespace).List(ctx, SlurmPods)
	if err != nil {
		return nil, err
	}
	return workersOf(ctx, client, ByNamespace(pods.Items), map[string]surroundings{})
}

// ByNamespace groups Pods.
func ByNamespace(pods []corev1.Pod) map[string][]*corev1.Pod {
	groups := map[string][]*corev1.Pod{}
	for i := range pods {
		groups[pods[i].Namespace] = append(groups[pods[i].Namespace], &pods[i])
	}
	return groups
}

// surroundings is what is read of a namespace besides its Pods.
type surroundings struct {
	controllers Controllers
	warnings    *Warnings
}

// workersOf reads the Leases of the namespaces that are not yet in known, and adds them.
func workersOf(ctx context.Context, client kubernetes.Interface, groups map[string][]*corev1.Pod, known map[string]surroundings) ([]Worker, error) {
	workers := []Worker{}
	for namespace, pods := range groups {
		if _, ok := known[namespace]; !ok {
			controllers, err := ReadControllers(ctx, client, namespace, pods)
			if err != nil {
				return nil, err
			}
			known[namespace] = surroundings{controllers, &Warnings{Client: client, Namespace: namespace}}
		}
		for _, pod := range pods {
			if HasRole(pod, slurm.Worker) {
				w := WorkerOf(pod, known[namespace].controllers)
				w.AddFailure(ctx, pod, known[namespace].warnings)
				workers = append(workers, w)
			}
		}
	}
	slices.SortFunc(workers, compare)
	return workers, nil
}

// compare puts worker-9 before worker-10.
func compare(a, b Worker) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(stem(a.Pod), stem(b.Pod)), cmp.Compare(len(a.Pod), len(b.Pod)), cmp.Compare(a.Pod, b.Pod))
}

func stem(name string) string { return strings.TrimRight(name, "0123456789") }
