package nodefeatures

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	k8slabels "k8s.io/apimachinery/pkg/labels"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/nodelabels"
)

const skippyID sourceID = "skippy"

// skippySource gives skippy-daemon's default locality to the Nodes that have none.
func skippySource(objects store) *source {
	skippy := newSource(skippyID, nodelabels.ConfigQuota())
	skippy.read = func(ctx context.Context) (reading, error) {
		ctx = context.WithoutCancel(ctx)
		return reading{describe: func(node *corev1.Node) nodelabels.Properties {
			return describeSkippy(node, func(id sourceID) bool {
				object, _ := objects.get(ctx, id, node.Name) // A cache that has synced does not fail.
				return object != nil && k8slabels.Set(object.Spec.Labels).Has(skippyKey)
			})
		}}, nil
	}
	return skippy
}

const skippyKey = string(labels.SkippyLocality)

// describeSkippy yields to everybody. publishes reports whether a source gives the Node the label.
func describeSkippy(node *corev1.Node, publishes func(sourceID) bool) nodelabels.Properties {
	value, set := node.Labels[skippyKey]
	if publishes(configID) || set && !publishes(skippyID) {
		return nodelabels.Properties{}
	}
	// If somebody has changed our label, their value becomes ours. NFD would
	// overwrite it with the old one, and remove it if we let go.
	if !set {
		value = string(labels.Edge)
	}
	return nodelabels.Properties{Labels: map[string]string{skippyKey: value}}
}
