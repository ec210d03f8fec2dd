package workers

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/internal/health"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// healthKeys are the annotations of a worker that addHealth reads.
var healthKeys = []string{annotations.Health, annotations.RecoveryTime, annotations.ManageNode}

// mostAvoided bounds the Nodes that are written into a Pod's affinity.
const mostAvoided = 200

// watch is what the controller remembers of health. If it is lost, recoveries take longer, and jobs get their signal again.
type watch struct {
	lastFault map[string]time.Time
	warned    map[string]bool
	// unreserved is set while Slurm is known to have none of slurmgate's reservations.
	unreserved bool
}

func (r *reconciler) maxUnhealthy(workers int) int {
	most, _ := intstr.GetScaledValueFromIntOrPercent(cmp.Or(r.MaxUnhealthy, new(intstr.FromString(api.MaxUnhealthy))), workers, true) // It has been parsed.
	return most
}

func hasGPUs(c *corev1.Container) bool {
	return gres.HasGPUs(c.Resources.Limits) || gres.HasGPUShare(c.Resources.Limits)
}

// addHealth reads the Pod's annotations as they are now, so an admin can change them on a running Pod.
func (s *snapshot) addHealth(model *lifecycle.Pod, pod *corev1.Pod) {
	model.HasGPUs, model.RecoveryTime = hasGPUs(kube.SlurmContainer(pod)), api.RecoveryTime
	model.MayReboot = metav1.GetControllerOfNoCopy(pod) != nil && !annotations.SaysNo(pod.Annotations[annotations.ManageNode])
	if text := strings.TrimSpace(pod.Annotations[annotations.RecoveryTime]); text != "" {
		if own, err := slurm.ParseTimeout(text); err == nil {
			model.RecoveryTime = own
		}
	}
	model.Health = health.WithDevices(s.health[pod.Spec.NodeName], kube.SlurmStatus(pod).AllocatedResourcesStatus)
	if annotations.SaysNo(pod.Annotations[annotations.Health]) {
		model.Health = lifecycle.Health{Known: true, Ignores: func(string) bool { return true }}
	}
}

// readReservations asks Slurm only while there is a notice, or a reservation may be left of one.
func (r *reconciler) readReservations(ctx context.Context, pods []lifecycle.Pod) ([]slurm.Reservation, error) {
	hasNotice := slices.ContainsFunc(pods, func(pod lifecycle.Pod) bool { return !pod.Health.Maintenance.IsZero() })
	if r.watch.unreserved && !hasNotice {
		return nil, nil
	}
	all, err := r.Slurm.Reservations(ctx)
	r.watch.unreserved = err == nil && !hasNotice && !slices.ContainsFunc(all, func(each slurm.Reservation) bool { return lifecycle.ReservedNode(each) != "" })
	return all, err
}

// warn signals the jobs of a worker whose machine is about to go.
func (r *reconciler) warn(ctx context.Context, s *snapshot, w *lifecycle.Worker) (err error) {
	why := w.Conditions()[api.Maintenance].Message
	for _, job := range w.Unwarned {
		failure := r.done(lifecycle.Warn, r.Slurm.Warn(ctx, job.ID, "slurmgate: the machine of "+w.Name+" is about to go, so save your work: "+why), w.Name)
		if err = errors.Join(err, failure); failure == nil {
			r.watch.warned[job.ID] = true
			kube.RecordEvent(r.events, s.pod(w), corev1.EventTypeWarning, "JobWarned", "Signal", "Job "+job.ID+" got a signal to save its work: "+why)
		}
	}
	return err
}

// avoidSickNodes returns the Pod's required affinity without the Nodes that it had better not wake on. It is nil if there are none.
// The cap holds here too, or a broken monitor would keep every worker asleep.
func (r *reconciler) avoidSickNodes(s *snapshot, w *lifecycle.Worker) *corev1.NodeSelector {
	var sick []string
	for name, machine := range s.health {
		if w.ShouldAvoid(machine) {
			sick = append(sick, name)
		}
	}
	pod := s.pod(w)
	if len(sick) == 0 || annotations.SaysNo(pod.Annotations[annotations.Health]) {
		return nil
	}
	slices.Sort(sick)
	var avoid []corev1.NodeSelectorRequirement
	for _, name := range sick[:min(len(sick), r.maxUnhealthy(len(s.health)), mostAvoided)] {
		// A requirement on a field takes only one value.
		avoid = append(avoid, corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpNotIn, Values: []string{name}})
	}
	own := cmp.Or(cmp.Or(pod.Spec.Affinity, &corev1.Affinity{}).NodeAffinity, &corev1.NodeAffinity{}).RequiredDuringSchedulingIgnoredDuringExecution
	required := cmp.Or(own.DeepCopy(), &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{}}})
	for i, term := range required.NodeSelectorTerms {
		required.NodeSelectorTerms[i].MatchFields = slices.Concat(term.MatchFields, avoid)
	}
	return required
}

// healthEvents are the reasons of the Events for a condition that turns True, or gets another reason.
var healthEvents = map[api.Condition]string{api.Unhealthy: "MachineUnhealthy", api.Maintenance: "MaintenanceNotice", api.SlurmDrain: "DrainedInSlurm"}

func (r *reconciler) tellOfHealth(pod *corev1.Pod, w *lifecycle.Worker) {
	verdicts := w.Conditions()
	for kind, reason := range healthEvents {
		if now := verdicts[kind]; now.True && now.Reason != conditionOf(pod, kind).Reason && now.Reason != string(api.Recovering) {
			kube.RecordEvent(r.events, pod, corev1.EventTypeWarning, reason, "Observe", now.Reason+" on the Node "+pod.Spec.NodeName+": "+now.Message)
		}
	}
}
