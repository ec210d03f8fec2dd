package status

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/kube"
)

// Warnings are a namespace's warning Events. They are read at the first question, and a user who may not read them sees none.
type Warnings struct {
	Client    kubernetes.Interface
	Namespace string

	events *corev1.EventList
}

// Last returns the latest Event with one of the reasons whose object passes a test; an empty one if there is none.
func (w *Warnings) Last(ctx context.Context, about func(corev1.ObjectReference) bool, reasons ...string) *corev1.Event {
	if w.events == nil {
		events, err := w.Client.CoreV1().Events(w.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "type=" + corev1.EventTypeWarning})
		if err != nil {
			events = &corev1.EventList{}
		}
		w.events = events
	}
	latest := &corev1.Event{}
	for i := range w.events.Items {
		event := &w.events.Items[i]
		if about(event.InvolvedObject) && slices.Contains(reasons, event.Reason) && !event.LastTimestamp.Before(&latest.LastTimestamp) {
			latest = event
		}
	}
	return latest
}

// ProbeWait returns what the agent waits for, from the kubelet's Event about the failing probe. It is zero if there is no such Event.
func (w *Warnings) ProbeWait(ctx context.Context, pod *corev1.Pod) api.Wait {
	container := kube.SlurmStatus(pod)
	if container.Ready || container.State.Running == nil {
		return api.Wait{}
	}
	event := w.Last(ctx, func(o corev1.ObjectReference) bool {
		return o.UID == pod.UID && o.FieldPath == "spec.containers{"+container.Name+"}"
	}, "Unhealthy")
	// The kubelet puts words of its own, with colons, before the probe's.
	wait, ok := api.ParseWait(strings.TrimSpace(event.Message[max(0, strings.Index(event.Message, "waiting for ")):]))
	if !ok || event.LastTimestamp.Before(&container.State.Running.StartedAt) {
		return api.Wait{}
	}
	return wait
}
