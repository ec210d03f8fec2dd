package relay

import (
	"context"
	"errors"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/gres"
)

// factsChanges returns the annotations to change, and when to look again; zero for never.
func (r *reconciler) factsChanges(ctx context.Context, pod *slurmPod, node *node) (changes map[string]string, again time.Duration) {
	verdict := r.judge(pod, node)
	if verdict.fit == api.Fits {
		changes, again = r.factsOn(ctx, pod, node.Host)
	} else {
		changes, again = pod.newProblem(verdict.why), verdict.again
	}
	if verdict.fit != pod.fit {
		changes[api.FitAnnotation] = string(verdict.fit)
	}
	return changes, again
}

func (r *reconciler) factsOn(ctx context.Context, pod *slurmPod, host gres.Host) (map[string]string, time.Duration) {
	claimed, again, err := r.claims.of(ctx, pod)
	// Kubernetes before 1.34 has claims, but not the API that the relay reads. A Pod whose claims cannot be for GPUs must start there too.
	if err == nil || errors.Is(err, errNoClaimsAPI) && (pod.container.HasGPULimit() || !host.MayHaveClaimedGPUs()) {
		return r.exclusiveFacts(pod, host, claimed)
	}
	return pod.newProblem(err.Error()), again
}

// newProblem returns the annotation that says why the Pod has no facts; none if the Pod has that.
func (p *slurmPod) newProblem(why string) map[string]string {
	if digest([]string{why}) == p.problem {
		return map[string]string{}
	}
	return map[string]string{gres.ProblemAnnotation: why}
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
