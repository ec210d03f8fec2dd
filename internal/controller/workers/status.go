package workers

import (
	"encoding/json"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// busyMarks also have a ReplicaSet remove other Pods first.
var busyMarks = func() map[string]string {
	marks := maps.Clone(api.EvictionMarks)
	marks[corev1.PodDeletionCost] = "1000000"
	return marks
}()

// podPatch is a strategic merge patch. A nil annotation is removed.
type podPatch struct {
	Metadata struct {
		UID types.UID `json:"uid"`
		// ResourceVersion keeps a cache that is behind from repeating an Event, or from taking the marks for the Pod's own.
		ResourceVersion string             `json:"resourceVersion,omitempty"`
		Labels          map[string]string  `json:"labels,omitempty"`
		Annotations     map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Status struct {
		Conditions []condition `json:"conditions,omitempty"`
	} `json:"status"`
}

// condition has a message also if that is empty, so that it replaces the old one.
type condition struct {
	Type               api.Condition          `json:"type"`
	Status             corev1.ConditionStatus `json:"status"`
	Reason             string                 `json:"reason"`
	Message            string                 `json:"message"`
	LastTransitionTime metav1.Time            `json:"lastTransitionTime"`
}

func conditionOf(pod *corev1.Pod, kind api.Condition) condition {
	for _, c := range pod.Status.Conditions {
		if api.Condition(c.Type) == kind {
			return condition{kind, c.Status, c.Reason, c.Message, c.LastTransitionTime}
		}
	}
	return condition{}
}

func stateOf(pod *corev1.Pod) api.WorkerState {
	return api.WorkerState(pod.Labels[string(labels.State)])
}

// setCondition adds the condition to the patch, unless the Pod has it. Only TakesJobs is written if it has never been True.
func (p *podPatch) setCondition(pod *corev1.Pod, c condition) {
	old := conditionOf(pod, c.Type)
	if old.Status == c.Status {
		c.LastTransitionTime = old.LastTransitionTime
	}
	if c != old && (old.Type != "" || c.Reason != "") {
		p.Status.Conditions = append(p.Status.Conditions, c)
	}
}

func (p *podPatch) isEmpty() bool {
	return len(p.Metadata.Labels)+len(p.Metadata.Annotations)+len(p.Status.Conditions) == 0
}

func (r *reconciler) report(w *lifecycle.Worker) api.WorkerReport {
	report := api.WorkerReport{
		Cluster: r.settings.ClusterName, Node: w.Name, Jobs: len(w.Jobs), JobIDs: slurm.JobIDs(w.Jobs), Until: slurm.LastEnd(w.Jobs), Problem: w.Pod.Problem,
	}
	if w.Hold != (lifecycle.Hold{}) {
		report.HeldOn = w.Owner.HeldOn
	}
	return report
}

// statusPatch returns what the Pod lacks of the controller's decision.
func (r *reconciler) statusPatch(pod *corev1.Pod, w *lifecycle.Worker, now time.Time) (p podPatch) {
	p.Metadata.UID, p.Metadata.ResourceVersion, p.Metadata.Annotations = pod.UID, pod.ResourceVersion, map[string]*string{}
	if state := w.State(); stateOf(pod) != state {
		p.Metadata.Labels = map[string]string{string(labels.State): string(state)}
	}
	verdicts := w.Conditions()
	for _, kind := range api.Conditions {
		status := corev1.ConditionFalse
		if verdicts[kind].True {
			status = corev1.ConditionTrue
		}
		p.setCondition(pod, condition{kind, status, verdicts[kind].Reason, verdicts[kind].Message, metav1.NewTime(now)})
	}
	if report := encode(r.report(w)); pod.Annotations[api.ReportAnnotation] != report {
		p.Metadata.Annotations[api.ReportAnnotation] = &report
	}
	// A worker that is about to take jobs keeps the marks that it came with.
	if w.IsBusy() || w.MayBeEvicted() {
		p.setBusyMarks(pod, w.IsBusy())
	}
	return p
}

func (p *podPatch) setBusyMarks(pod *corev1.Pod, busy bool) {
	replaced, marked := pod.Annotations[api.ReplacedAnnotation]
	if !busy && !marked {
		return
	}
	own := map[string]*string{}
	_ = json.Unmarshal([]byte(replaced), &own) // Without them, the marks are just removed.
	for key, mark := range busyMarks {
		// The webhook sets only the marks that the Pod has no value for, so any other value is the Pod's own.
		value, has := pod.Annotations[key]
		if has && (!marked || value != mark) {
			own[key] = &value
		}
		if !busy {
			p.Metadata.Annotations[key] = own[key]
		} else if value != mark {
			p.Metadata.Annotations[key] = &mark
		}
	}
	if !busy {
		p.Metadata.Annotations[api.ReplacedAnnotation] = nil
	} else if text := encode(own); text != replaced {
		p.Metadata.Annotations[api.ReplacedAnnotation] = &text
	}
}

func encode[T api.WorkerReport | map[string]*string | podPatch | *corev1.NodeSelector](value T) string {
	encoded, _ := json.Marshal(value) // Each of these types can be encoded.
	return string(encoded)
}
