package workers

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/autoscaler"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
)

// notOfAutoscalers keeps most of a namespace's Events on the API server. A selector cannot list the reasons that are wanted.
var notOfAutoscalers = fields.ParseSelectorOrDie("involvedObject.kind=Pod,source!=kubelet,reason!=Scheduled,reportingComponent!=" + api.WorkersRole)

// watchEvents adds a cache of what the autoscalers write on Pods. Until it has synced, a worker waits for ResumeTimeout.
func (r *reconciler) watchEvents(ctx context.Context, mgr manager.Manager) (err error) {
	if r.reports, err = kube.AddCache(mgr, r.Namespace, cache.Options{DefaultFieldSelector: notOfAutoscalers, DefaultTransform: kube.Trimming(trimEvent)}); err != nil {
		return err
	}
	informer, err := r.reports.GetInformer(ctx, &corev1.Event{})
	if err == nil {
		r.reportsSynced = informer.HasSynced
	}
	return err
}

func trimEvent(e *corev1.Event) {
	e.ObjectMeta, e.InvolvedObject = kube.Identity(e), corev1.ObjectReference{UID: e.InvolvedObject.UID}
	if !slices.Contains(autoscaler.Reasons, e.Reason) {
		*e = corev1.Event{ObjectMeta: e.ObjectMeta}
	}
}

// readReports does nothing unless a worker waits for a machine.
func (r *reconciler) readReports(ctx context.Context, s *snapshot) error {
	if !r.reportsSynced() || !slices.ContainsFunc(s.pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName == "" && !kube.IsAsleep(&pod) }) {
		return nil
	}
	var events corev1.EventList
	err := r.reports.List(ctx, &events, client.UnsafeDisableDeepCopy)
	s.reports = map[string][]corev1.Event{}
	for _, e := range events.Items {
		s.reports[string(e.InvolvedObject.UID)] = append(s.reports[string(e.InvolvedObject.UID)], e)
	}
	return err
}

func (r *reconciler) supplyOf(s *snapshot, pod *corev1.Pod) (supply lifecycle.Supply) {
	// Another's scheduling gate, such as a queue's, hides the Pod from the autoscalers.
	if s.reports == nil || pod.Spec.NodeName != "" || len(pod.Spec.SchedulingGates) > 0 {
		return supply
	}
	events := s.reports[string(pod.UID)]
	supply.Refusal, _ = autoscaler.Refusal(pod, events)
	// A Pod that an earlier controller has woken counts from this one's start.
	since, woken := r.waking[string(pod.UID)]
	if !woken {
		since = r.started
	}
	if !autoscaler.Ordered(pod, events) {
		supply.Unordered = s.now.Sub(since)
	}
	return supply
}

// giveUp ends the wait for machines that do not come.
func (r *reconciler) giveUp(ctx context.Context, s *snapshot, workers []*lifecycle.Worker) error {
	workers = workers[:min(len(workers), batch)]
	err := r.done(lifecycle.GiveUp, r.writer().GiveUp(ctx, workers), namesOf(workers)...)
	for _, w := range workers {
		if err == nil {
			r.reportFailedWake(s, w, "%s gets no machine, so its jobs were requeued or ended, and it sleeps again: %.700s", w.Refusal)
		}
	}
	return err
}
