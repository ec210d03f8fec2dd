package relay

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/internal/kube"
)

// claimTime is how long Kubernetes may take to make a Pod's claims from their templates, before the relay calls that a problem.
const claimTime = 15 * time.Second

// readSleeper keeps the container of a sleeping worker whose node cannot be declared until its resource claims have been read.
func (p *slurmPod) readSleeper(pod *corev1.Pod) {
	if !kube.IsAsleep(pod) || p.terminating {
		return
	}
	if container := kube.SlurmContainer(pod); !gres.CanDeclare(pod, container) {
		p.sleeper = gres.ContainerOf(pod, container)
		p.readProblem(pod)
	}
}

// requestChanges returns the annotations that tell the worker controller of a sleeper's GPUs, and when to look again; zero for never.
func (r *reconciler) requestChanges(ctx context.Context, pod *slurmPod) (map[string]string, time.Duration) {
	if named, all := pod.sleeper.ClaimCount(); named < all {
		if left := claimTime - r.clock.Since(pod.CreationTimestamp.Time); left > 0 {
			return nil, left
		}
	}
	requested, again, err := r.claims.of(ctx, pod)
	// Without the API, the worker can only be declared with its limits.
	if err != nil && !errors.Is(err, errNoClaimsAPI) {
		return pod.newProblem(err.Error()), again
	}
	changes := map[string]string{gres.RequestedAnnotation: requested.Annotation(), gres.ProblemAnnotation: ""}
	if found, collides := r.holds.take(r.pods, pod, pod.sleeper.Hold(gres.Facts{}, false, requested)); collides && found.isWorthWaiting {
		return pod.newProblem(found.reason), recheckHold
	} else if collides {
		changes[gres.RequestedAnnotation], changes[api.GPUsTakenAnnotation] = gres.Claimed{}.Annotation(), found.reason
	}
	return changes, 0
}
