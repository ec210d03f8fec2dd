package workers

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/test/expect"
)

func TestASleeperWithClaimsIsDeclaredOnceTheyAreRead(t *testing.T) {
	w := newSleeper(t)
	pod := w.pods["w-0"]
	pod.Spec.Containers[0].Resources.Claims = []corev1.ResourceClaim{{Name: "gpus"}}
	shapeWith := func(requested string) string {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, gres.RequestedAnnotation, requested)
		w.declare()
		return lifecycle.OwnerIn(w.Node("w-0").Comment).Shape
	}
	expect.Equal(t, "the shape before the claims are read", shapeWith(""), "")
	one := shapeWith(`[{"vendor":"nvidia","count":1}]`)
	expect.Equal(t, "it is declared", one != "", true)
	expect.Equal(t, "the shape while the next Pod's claims are not read", shapeWith(""), one)
	two := shapeWith(`[{"vendor":"nvidia","count":2}]`)
	expect.Equal(t, "it is declared again for another count", two != "" && two != one, true)
}

func TestASleeperShowsWhyItsClaimsAreNotRead(t *testing.T) {
	for name, c := range map[string]struct {
		problem string
		old     bool
		want    string
	}{
		"a new Pod":          {"", false, ""},
		"the relay's reason": {"no such class", false, "its GPUs are not known: no such class"},
		"a silent relay":     {"", true, "its GPUs are not known: the relay has not read its resource claims; run slurmgate doctor"},
	} {
		t.Run(name, func(t *testing.T) {
			pod := newSleeper(t).pods["w-0"]
			pod.Spec.Containers[0].Resources.Claims, pod.Annotations = []corev1.ResourceClaim{{Name: "gpus"}}, map[string]string{gres.ProblemAnnotation: c.problem}
			trimPod(pod)
			model := lifecycle.Pod{Stage: lifecycle.Gated, Created: now}
			if c.old {
				model.Created = now.Add(-2 * relayTime)
			}
			awaitClaims(&model, pod, &snapshot{now: now})
			expect.Equal(t, "the problem", model.Problem, c.want)
		})
	}
}
