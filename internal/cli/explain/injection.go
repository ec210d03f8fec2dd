package explain

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/installation"
	"github.com/slurmgate/slurmgate/internal/suggest"
)

const recreate = "then recreate the Pod: injection happens only at creation"

func (e *Explainer) notInjected(ctx context.Context, pod *corev1.Pod) Finding {
	found := func(message, fix string) Finding { return Finding{Reason: NotInjected, Message: message, Fix: fix} }
	if !annotations.Enabled(pod.Annotations) {
		return found(e.findMisplacedRole(ctx, pod), "put "+annotations.Role+" among the annotations of the Pod or its template, and "+recreate)
	}
	if why := annotations.Unfit(pod.Annotations, &pod.Spec); why != "" {
		return found(why, "run Slurm in an ordinary Linux Pod")
	}
	switch i, err := installation.Find(ctx, e.Client); {
	case errors.Is(err, installation.ErrAbsent):
		return found(err.Error(), "install slurmgate, and "+recreate)
	case err != nil:
	case pod.CreationTimestamp.Before(&i.Created):
		return found("it is older than slurmgate's webhook", "recreate the Pod")
	}
	// Whether a Pod like it would be injected now tells the remaining causes apart.
	switch twin, err := e.dryRun(ctx, pod.Name, corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}); {
	case err != nil:
		f := found("it did not pass through the webhook with its "+annotations.Role, "slurmgate doctor, and "+recreate)
		f.Details = []string{"trying a Pod like it gives: " + err.Error()}
		return f
	case len(twin.Spec.InitContainers) == len(pod.Spec.InitContainers):
		return found("slurmgate is limited to namespaces other than "+e.Namespace, "add it to slurmgate's setting namespaces, and "+recreate)
	}
	return found("a Pod like it is injected now, so it got its "+annotations.Role+" after its creation, or slurmgate did not serve it then", "recreate the Pod")
}

// findMisplacedRole looks in the places where it is put by mistake.
func (e *Explainer) findMisplacedRole(ctx context.Context, pod *corev1.Pod) string {
	if _, blank := pod.Annotations[annotations.Role]; blank {
		return "its " + annotations.Role + " is empty"
	}
	if _, isLabel := pod.Labels[annotations.Role]; isLabel {
		return annotations.Role + " is among its labels, not its annotations"
	}
	for _, key := range slices.Sorted(maps.Keys(pod.Annotations)) {
		if !slices.Contains(annotations.Keys(), key) && suggest.Hint(key, []string{annotations.Role}) != "" {
			return fmt.Sprintf("it has the annotation %q, which is not %s", key, annotations.Role)
		}
	}
	// A Deployment's annotations are on its ReplicaSet too.
	if owner := metav1.GetControllerOf(pod); owner != nil {
		if i := slices.IndexFunc(kinds, func(k kind) bool { return strings.EqualFold(k.name, owner.Kind) }); i >= 0 {
			if w, err := kinds[i].get(ctx, e, owner.Name); err == nil && annotations.Enabled(w.Annotations) {
				return annotations.Role + " is on " + w.object + ", and not in its Pod template"
			}
		}
	}
	return "it has no annotation " + annotations.Role
}
