package explain

import (
	"cmp"
	"context"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/cli/status"
	"github.com/slurmgate/slurmgate/internal/controller/workers"
	"github.com/slurmgate/slurmgate/internal/installation"
)

// roleLine is within a string of the worker controller's log, which is JSON.
var roleLine = regexp.MustCompile(`([^\s"]+ may not [^";]+); bind its role: ([^"\n]+)`)

// missingRole explains a Pod whose worker controller lacks a binding.
func (e *Explainer) missingRole(ctx context.Context, pod *corev1.Pod) (f Finding, lacks bool) {
	if status.ControllerState(pod).Running == nil {
		return f, false
	}
	lines := roleLine.FindAllStringSubmatch(e.log(ctx, pod, corev1.PodLogOptions{Container: api.WorkersName}), -1)
	if lines == nil {
		return f, false
	}
	// The line stays in the log after the role has been bound. For a user who may not review access, a fresh Lease has to tell that.
	rights := slices.Concat(workers.Rights(e.Namespace), workers.Rights(""))
	denied, err := installation.DeniedRight(ctx, e.Client, e.Namespace, cmp.Or(pod.Spec.ServiceAccountName, "default"), rights)
	controllers, last := e.neighbours(ctx).controllers, lines[len(lines)-1]
	isActive := controllers.LeasesRead && controllers.Manage("")
	return Finding{Reason: MissingRole, Message: "its worker controller lacks a role: " + last[1], Fix: last[2]}, denied != nil || err != nil && !isActive
}

// noWorkerController explains something that waits for a worker controller.
func (e *Explainer) noWorkerController(ctx context.Context, message string) Finding {
	f := Finding{Reason: NoWorkerController, Message: message, Fix: "set " + annotations.ManageWorkers + `: "true" on the Pod of slurmctld`}
	for _, pod := range e.neighbours(ctx).controllers.Pods {
		f.Fix = "slurmgate doctor -n " + e.Namespace
		if role, lacks := e.missingRole(ctx, pod); lacks {
			f.Details, f.Fix = []string{"pod/" + pod.Name + ": " + role.Message}, role.Fix
			break
		}
	}
	return f
}
