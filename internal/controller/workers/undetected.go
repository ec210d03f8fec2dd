package workers

import (
	"cmp"
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/placement"
)

// mostUndetected is how many Nodes without slurmgate's labels a waking Pod lists.
const mostUndetected = 100

// undetectedKey marks, in the cache only, a Node that lacks slurmgate's labels.
const undetectedKey = "undetected"

// fitKeys are the annotations in which the relay says why a Pod may not start on its Node.
var fitKeys = []string{api.FitAnnotation, gres.ProblemAnnotation}

// noteUndetected returns the labels to keep of a Node.
func noteUndetected(all, kept map[string]string) map[string]string {
	if _, detected := all[string(labels.Detected)]; detected {
		return kept
	}
	if kept == nil {
		kept = map[string]string{}
	}
	kept[undetectedKey] = ""
	return kept
}

// avoidUndetectedNodes narrows a waking Pod's term for undetected Nodes to those that do not exist yet, because the present ones
// may never get labels. narrowed is the affinity so far. It and the result are nil for the Pod's own.
func (r *reconciler) avoidUndetectedNodes(ctx context.Context, pod *corev1.Pod, narrowed *corev1.NodeSelector) *corev1.NodeSelector {
	required := cmp.Or(narrowed, placement.RequiredOf(pod))
	if required == nil || !slices.ContainsFunc(required.NodeSelectorTerms, placement.IsUndetected) {
		return narrowed
	}
	var nodes corev1.NodeList
	known := r.nodesSynced() && r.nodes.List(ctx, &nodes, client.HasLabels{undetectedKey}) == nil
	if known && len(nodes.Items) == 0 {
		return narrowed
	}
	required = required.DeepCopy()
	for i := range required.NodeSelectorTerms {
		term := &required.NodeSelectorTerms[i]
		switch {
		case !placement.IsUndetected(*term):
		case !known || len(nodes.Items) > mostUndetected:
			// No term can be removed, but no Node meets this one.
			term.MatchExpressions = append(term.MatchExpressions, corev1.NodeSelectorRequirement{Key: string(labels.Detected), Operator: corev1.NodeSelectorOpExists})
		default:
			for _, node := range nodes.Items {
				term.MatchFields = append(term.MatchFields, corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpNotIn, Values: []string{node.Name}})
			}
		}
	}
	return required
}

// replaceMisplaced deletes the Pods whose Node has turned out to have other hardware. Their gates never opened, so they have no jobs.
// The next Pod of an elastic worker is woken for the same job.
func (r *reconciler) replaceMisplaced(ctx context.Context, s *snapshot) (errs error) {
	for i := range s.pods {
		pod := &s.pods[i]
		if api.Fit(pod.Annotations[api.FitAnnotation]) != api.RuledOut || pod.Status.Phase != corev1.PodPending ||
			pod.DeletionTimestamp != nil || metav1.GetControllerOfNoCopy(pod) == nil {
			continue
		}
		// With the version, a Pod stays that the relay has let through meanwhile.
		switch err := r.client.Delete(ctx, pod, client.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion}); {
		case err == nil:
			kube.RecordEvent(r.events, pod, corev1.EventTypeWarning, "WrongHardware", "Replace",
				pod.Name+" leaves the Node "+pod.Spec.NodeName+": "+pod.Annotations[gres.ProblemAnnotation])
		case !apierrors.IsNotFound(err) && !apierrors.IsConflict(err):
			errs = errors.Join(errs, err)
		}
	}
	return errs
}
