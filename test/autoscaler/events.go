package autoscaler

import (
	"context"
	"fmt"
	"hash/crc32"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// eventRule is one kind of Event on a Pod.
type eventRule struct {
	kind, reason string
	// every is how often a Pod gets one. Those in between are dropped, whatever their message.
	every time.Duration
}

type eventKey struct {
	pod    types.UID
	reason string
}

// tell writes an Event as client-go's older recorder does: one with the same message is counted, and gets a new last time.
func (a *Autoscaler) tell(ctx context.Context, pod *corev1.Pod, rule eventRule, message string) error {
	key, now := eventKey{pod.UID, rule.reason}, metav1.NewTime(a.now)
	if a.now.Sub(a.events[key]) < rule.every {
		return nil
	}
	a.events[key] = a.now
	events, name := a.client.CoreV1().Events(pod.Namespace), fmt.Sprintf("%s.%08x", pod.Name, crc32.ChecksumIEEE(fmt.Append(nil, key, message)))
	event, err := events.Get(ctx, name, metav1.GetOptions{})
	if err == nil {
		event.Count, event.LastTimestamp = event.Count+1, now
		_, err = events.Update(ctx, event, metav1.UpdateOptions{})
	} else if apierrors.IsNotFound(err) {
		_, err = events.Create(ctx, &corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{Name: name},
			InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
			Source:         corev1.EventSource{Component: a.name}, ReportingController: a.name,
			Type: rule.kind, Reason: rule.reason, Message: message, Count: 1, FirstTimestamp: now, LastTimestamp: now,
		}, metav1.CreateOptions{})
	}
	return err
}
