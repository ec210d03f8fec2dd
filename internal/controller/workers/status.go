package workers

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// busyMarks keep the Cluster Autoscaler and Karpenter off a Pod's Node, and have a ReplicaSet remove other Pods first.
var busyMarks = map[string]string{
	"cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
	"karpenter.sh/do-not-disrupt":                    "true",
	corev1.PodDeletionCost:                           "1000000",
}

// replacedAnnotation is on a Pod that has the busyMarks. It holds, as JSON, the Pod's own values for them, to be put back.
const replacedAnnotation = labels.Prefix + "replaced"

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
	Type               corev1.PodConditionType `json:"type"`
	Status             corev1.ConditionStatus  `json:"status"`
	Reason             string                  `json:"reason"`
	Message            string                  `json:"message"`
	LastTransitionTime metav1.Time             `json:"lastTransitionTime"`
}

func conditionOf(pod *corev1.Pod) condition {
	for _, c := range pod.Status.Conditions {
		if c.Type == api.TakesJobs {
			return condition{c.Type, c.Status, c.Reason, c.Message, c.LastTransitionTime}
		}
	}
	return condition{}
}

func stateOf(pod *corev1.Pod) api.WorkerState {
	return api.WorkerState(pod.Labels[string(labels.State)])
}

// setCondition adds the condition to the patch, unless the Pod has it.
func (p *podPatch) setCondition(pod *corev1.Pod, c condition) {
	old := conditionOf(pod)
	if old.Status == c.Status {
		c.LastTransitionTime = old.LastTransitionTime
	}
	if c != old {
		p.Status.Conditions = []condition{c}
	}
}

func (p *podPatch) isEmpty() bool {
	return len(p.Metadata.Labels)+len(p.Metadata.Annotations)+len(p.Status.Conditions) == 0
}

func (w *worker) report(s *snapshot) api.WorkerReport {
	if w.name == "" {
		report := api.WorkerReport{Cluster: reportOf(w.pod).Cluster, Problem: w.problem(s)}
		if report.Problem != "" {
			report.Cluster = s.ClusterName
		}
		return report
	}
	report := api.WorkerReport{Cluster: s.ClusterName, Node: w.name, Jobs: len(w.jobs), JobIDs: slurm.JobIDs(w.jobs), Until: slurm.LastEnd(w.jobs)}
	report.Problem = w.problem(s)
	if w.record.Is(slurm.Unavailable) {
		report.HeldOn = w.record.Owner().HeldOn
	}
	return report
}

// message is Slurm's reason, while that is in force.
func (w *worker) message() string {
	switch {
	case w.isDormant() && w.state() != api.StateDrained:
		return ""
	case w.name == "":
		return "Slurm has no record from this Pod's slurmd"
	case w.record.Is(slurm.Unavailable):
		return w.record.Reason
	}
	return ""
}

// statusPatch returns what the Pod lacks of its worker's state.
func (w *worker) statusPatch(s *snapshot) (p podPatch) {
	pod, state := w.pod, w.state()
	p.Metadata.UID, p.Metadata.ResourceVersion, p.Metadata.Annotations = pod.UID, pod.ResourceVersion, map[string]*string{}
	if stateOf(pod) != state {
		p.Metadata.Labels = map[string]string{string(labels.State): string(state)}
	}
	takesJobs := corev1.ConditionFalse
	if state.TakesJobs() {
		takesJobs = corev1.ConditionTrue
	}
	p.setCondition(pod, condition{api.TakesJobs, takesJobs, state.Reason(), w.message(), metav1.NewTime(s.now)})
	if report := w.report(s); report.Cluster != "" && pod.Annotations[api.ReportAnnotation] != encode(report) {
		p.Metadata.Annotations[api.ReportAnnotation] = new(encode(report))
	}
	p.setBusyMarks(pod, w.isBusy())
	return p
}

func (p *podPatch) setBusyMarks(pod *corev1.Pod, busy bool) {
	replaced, marked := pod.Annotations[replacedAnnotation]
	if busy == marked {
		return
	}
	own := map[string]*string{}
	_ = json.Unmarshal([]byte(replaced), &own) // Without them, the marks are just removed.
	for key, mark := range busyMarks {
		if !busy {
			p.Metadata.Annotations[key] = own[key]
			continue
		}
		if value, ok := pod.Annotations[key]; ok {
			own[key] = &value
		}
		p.Metadata.Annotations[key] = &mark
	}
	p.Metadata.Annotations[replacedAnnotation] = nil
	if busy {
		p.Metadata.Annotations[replacedAnnotation] = new(encode(own))
	}
}

func encode[T api.WorkerReport | map[string]*string | podPatch](value T) string {
	encoded, _ := json.Marshal(value) // Each of these types can be encoded.
	return string(encoded)
}
