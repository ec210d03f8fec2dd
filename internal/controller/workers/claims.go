package workers

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
)

// relayTime is how long the relay may take to read a new Pod's resource claims, before that counts as a problem.
const relayTime = time.Minute

// awaitClaims is for an elastic worker whose resource claims the relay has yet to read.
// A record stays as it is, since every new Pod is in that state for a moment. Without a record, the worker has no shape, and is not declared.
func awaitClaims(model *lifecycle.Pod, pod *corev1.Pod, s *snapshot) {
	if gres.CanDeclare(pod, kube.SlurmContainer(pod)) {
		return
	}
	model.Shape = lifecycle.OwnerIn(s.records[pod.Name].Comment).Shape
	problem := pod.Annotations[gres.ProblemAnnotation]
	if problem == "" && s.now.Sub(model.Created) > relayTime {
		problem = "the relay has not read its resource claims; run slurmgate doctor"
	}
	if problem != "" && model.Stage == lifecycle.Gated {
		model.Problem = cmp.Or(model.Problem, fmt.Sprintf("its GPUs are not known: %.500s", problem))
	}
}
