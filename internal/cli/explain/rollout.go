package explain

import (
	"context"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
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

var updateWords = map[api.UpdateReason]string{
	api.UpdateWaiting:  "it waits for its turn, because " + annotations.MaxUnavailable + " is used up",
	api.UpdateDraining: "it is replaced as soon as it has no job",
	api.UpdateManual:   "nothing replaces it, because its template lacks " + annotations.MaxUnavailable,
}

// rollout says why an OnDelete StatefulSet's outdated workers are not being replaced. The worker controller has written that on each of them.
func (e *Explainer) rollout(ctx context.Context, w workload, outdated []corev1.Pod, total int) (f Finding, found bool) {
	left := fmt.Sprintf("%d of its %d Pods are outdated", len(outdated), total)
	controllers, template := e.neighbours(ctx).controllers, w.template.Annotations
	asksForRollout := strings.TrimSpace(template[annotations.MaxUnavailable]) != "" || annotations.SaysYes(template[annotations.Elastic])
	for i := range outdated {
		worker := e.reported(ctx, &outdated[i])
		switch isManaged := controllers.Manage(worker.Cluster); {
		case !isWorker(&outdated[i]):
			continue
		case worker.Outdated == api.UpdateHalted:
			f = Finding{
				Reason: RolloutHalted, Message: "its rollout is halted, because " + worker.Halt + "; " + left,
				Fix: "fix what that Pod lacks, or the Pod template, or " + e.command("rollout undo %s", w.object) + "; the rollout then goes on by itself",
			}
		case worker.Outdated == api.UpdateManual, !isManaged && !asksForRollout:
			// Its owner may want to delete the Pods by hand.
			f = Finding{
				Reason: Running, Message: left + ", and with OnDelete nothing replaces them",
				Fix: "delete them, or set " + annotations.MaxUnavailable + " in the Pod template, so that the worker controller does",
			}
		case !isManaged:
			f = e.noWorkerController(ctx, left+", and no worker controller is active to replace them")
		default:
			continue
		}
		f.Object = w.object
		return f, true
	}
	return f, false
}
