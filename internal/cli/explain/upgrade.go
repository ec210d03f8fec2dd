package explain

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
)

// HeldUpgrade explains a controller or a slurmdbd that the upgrade guard holds. Kubernetes shows such a Pod as running.
func (e *Explainer) HeldUpgrade(ctx context.Context, pod *corev1.Pod) (Finding, bool) {
	container := kube.SlurmStatus(pod)
	if i := slices.IndexFunc(pod.Status.InitContainerStatuses, func(c corev1.ContainerStatus) bool { return c.Name == api.UpgradeName }); i >= 0 {
		container = pod.Status.InitContainerStatuses[i]
	}
	if container.State.Running == nil {
		return Finding{}, false
	}
	wait, _ := lastWait(after(e.log(ctx, pod, corev1.PodLogOptions{Container: container.Name}), api.UpgradeAllowed))
	return heldUpgrade(wait), wait.For == api.Upgrade
}

func heldUpgrade(wait api.Wait) Finding {
	cause, ways, _ := strings.Cut(wait.Message, "; ")
	f := Finding{Reason: UpgradeHeld, Message: cause, Fix: ways}
	if wait.Cause == api.Incompatible {
		f.Details = []string{annotations.Upgrade + ": force starts it all the same, and may lose every job or record"}
	}
	return f
}

// Controllers asks Slurm, in the first controller Pod where that works. It returns none if there is no such Pod.
func (e *Explainer) Controllers(ctx context.Context) (controllers []scontrol.Controller) {
	for _, pod := range e.controllerPods(ctx) {
		if kube.SlurmStatus(pod).State.Running == nil {
			continue
		}
		_ = e.ask(ctx, pod, func(ctx context.Context, run scontrol.Cluster) (err error) { // The next Pod may answer.
			controllers, err = run.Controllers(ctx)
			return err
		})
		if slices.ContainsFunc(controllers, func(c scontrol.Controller) bool { return c.Up }) {
			break
		}
	}
	return controllers
}
