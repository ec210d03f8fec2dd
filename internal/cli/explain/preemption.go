package explain

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/cli/status"
)

const preemptionAdvice = "to avoid such waits, give the workers a higher priorityClass, or limit their drain with " + annotations.DrainTimeout

func isPreempted(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue && c.Reason == corev1.PodReasonPreemptionByScheduler
	})
}

// preemptor explains a Pod, Slurm's or not, that waits for the place of a draining worker.
func (e *Explainer) preemptor(ctx context.Context, pod *corev1.Pod) (f Finding, waits bool) {
	node := pod.Status.NominatedNodeName
	if node == "" || pod.Spec.NodeName != "" {
		return f, false
	}
	options := status.SlurmPods
	options.FieldSelector = "spec.nodeName=" + node
	pods, err := e.Client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, options)
	if err != nil {
		// The user may be allowed only one namespace.
		if pods, err = e.Client.CoreV1().Pods(e.Namespace).List(ctx, options); err != nil {
			return f, false
		}
	}
	for _, worker := range pods.Items {
		if isDraining(&worker) {
			return Finding{
				Reason: WaitingForDrain, Details: []string{preemptionAdvice},
				Message: fmt.Sprintf("it has preempted the worker %s/%s on the Node %s; the jobs win, and it waits for the drain", worker.Namespace, worker.Name, node),
				Fix:     fmt.Sprintf("wait; slurmgate explain -n %s %s names the jobs, and says how to end the drain at once", worker.Namespace, worker.Name),
			}, true
		}
	}
	return f, false
}
