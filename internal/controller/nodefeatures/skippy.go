package nodefeatures

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/nodelabels"
)

const skippyID sourceID = "skippy"

// skippySource gives skippy-daemon's default locality to the nodes that have none.
func skippySource() *source {
	return &source{id: skippyID, follow: func(_ context.Context, s *source) { s.accept(describeSkippy) }}
}

func describeSkippy(nodes []*corev1.Node, published publications) byNode {
	const key = string(labels.SkippyLocality)
	described := byNode{}
	for _, node := range nodes {
		value, set := node.Labels[key]
		_, ours := published.labels(skippyID, node.Name)[key]
		_, configured := published.labels(configID, node.Name)[key]
		if configured || set && !ours {
			continue
		}
		// If somebody has changed our label, their value becomes ours. NFD would
		// overwrite it with the old one, and remove it if we let go.
		if !set {
			value = string(labels.Edge)
		}
		described[node.Name] = nodelabels.Properties{Labels: map[string]string{key: value}}
	}
	return described
}
