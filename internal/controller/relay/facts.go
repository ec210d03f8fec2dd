package relay

import (
	"context"
	"errors"
	"time"

	"github.com/slurmgate/slurmgate/internal/gres"
)

// factsChanges returns the annotations to change, and when to look again; zero for never.
func (r *reconciler) factsChanges(ctx context.Context, pod *slurmPod, host gres.Host) (map[string]string, time.Duration) {
	claimed, again, err := r.claims.of(ctx, pod)
	// Kubernetes before 1.34 has claims, but not the API that the relay reads. A Pod whose claims cannot be for GPUs must start there too.
	if err == nil || errors.Is(err, errNoClaimsAPI) && (pod.container.HasGPULimit() || !host.MayHaveClaimedGPUs()) {
		return r.exclusiveFacts(pod, host, claimed)
	}
	return pod.newProblem(err.Error()), again
}

// newProblem returns the annotation that says why the Pod's GPUs are not known; none if the Pod has it.
func (p *slurmPod) newProblem(problem string) map[string]string {
	if digest([]string{problem}) == p.problem {
		return map[string]string{}
	}
	return map[string]string{gres.ProblemAnnotation: problem}
}

// newFacts returns the annotations that carry the facts; none if the Pod has those.
func (p *slurmPod) newFacts(facts gres.Facts) map[string]string {
	annotations := map[string]string{gres.UIDAnnotation: string(p.UID)}
	for _, variable := range p.variables() {
		annotations[variable.Annotation] = variable.Value(facts)
	}
	if p.factsDigest(annotations) == p.delivered {
		clear(annotations)
	}
	if p.problem != 0 {
		annotations[gres.ProblemAnnotation] = ""
	}
	return annotations
}
