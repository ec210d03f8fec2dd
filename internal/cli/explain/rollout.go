package explain

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/cli/status"
)

// splitByRevision finds outdated Pods only in an OnDelete StatefulSet.
func (w workload) splitByRevision(pods []corev1.Pod) (outdated, updated []corev1.Pod) {
	for _, pod := range pods {
		if w.onDeleteRevision != "" && pod.Labels[appsv1.StatefulSetRevisionLabel] != w.onDeleteRevision {
			outdated = append(outdated, pod)
		} else {
			updated = append(updated, pod)
		}
	}
	return outdated, updated
}

// rollout says why an OnDelete StatefulSet's outdated workers are not being replaced. findings are those of its Pods that are not fine.
func (e *Explainer) rollout(ctx context.Context, w workload, outdated, updated []corev1.Pod, findings []Finding) (f Finding, found bool) {
	if len(outdated) == 0 || !isWorker(&outdated[0]) {
		return f, false
	}
	left := fmt.Sprintf("%d of its %d Pods are outdated", len(outdated), len(outdated)+len(updated))
	maxUnavailable, err := annotations.ParseMaxUnavailable(w.template.Annotations[annotations.MaxUnavailable])
	if err != nil {
		// Its owner may want to delete the Pods by hand.
		return Finding{
			Object: w.object, Reason: Running, Message: left + ", and with OnDelete nothing replaces them",
			Fix: "delete them, or set " + annotations.MaxUnavailable + " in the Pod template, so that the worker controller does",
		}, true
	}
	if controllers := e.neighbours(ctx).controllers; !controllers.Manage(status.WorkerOf(&outdated[0], controllers).Cluster) {
		f = Finding{Object: w.object, Reason: NoWorkerController, Message: left + ", and no worker controller is active to replace them", Fix: "slurmgate doctor -n " + e.Namespace}
		if len(controllers.Pods) == 0 {
			f.Fix = "set " + annotations.ManageWorkers + `: "true" on the Pod of slurmctld, or delete the outdated Pods`
		}
		return f, true
	}

	// New Pods that never register halt it too, once they have used up the budget.
	budget, _ := intstr.GetScaledValueFromIntOrPercent(maxUnavailable, int(w.wanted), false) // It has been parsed.
	budget = max(1, budget)
	for _, pod := range updated {
		if pod.Labels[string(labels.State)] == string(api.StateStarting) {
			budget--
		}
	}
	for _, finding := range findings {
		fails := finding.Reason == WorkerInvalid || finding.Reason == ContainerFailing || finding.Reason == WorkerDown && finding.HeldBy == HeldBySlurm
		stuck := budget <= 0 && !slices.Contains([]Reason{Starting, Terminating, WorkerDraining, WorkerDrained, WorkerDown}, finding.Reason)
		if (fails || stuck) && slices.ContainsFunc(updated, func(pod corev1.Pod) bool { return "pod/"+pod.Name == finding.Object }) {
			return Finding{
				Object: w.object, Reason: RolloutHalted, Message: fmt.Sprintf("its rollout is halted by the new %s (%s); %s", finding.Object, finding.Reason, left),
				Fix: "fix what that Pod lacks, or the Pod template, or " + e.command("rollout undo %s", w.object) + "; the rollout then goes on by itself",
			}, true
		}
	}
	return f, false
}
