package relay

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	k8slabels "k8s.io/apimachinery/pkg/labels"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/placement"
)

// settleTime is how long after a Node has become Ready its labels may still be on their way.
const settleTime = 5 * time.Minute

// nfdLabels ends the key of the annotation in which NFD lists the labels that it has written. NFD's instance may come before it.
const nfdLabels = "nfd.node.kubernetes.io/feature-labels"

// labelling is as much of a Node as decides whether a Pod may start there.
type labelling struct {
	// labels are slurmgate's, as one text, which takes less memory than a map.
	labels string
	// byNFD is set once NFD has written the node source's labels. Until then, any labels are somebody's promise.
	byNFD bool
	// since is when the Node was made, or last became Ready.
	since time.Time
}

func labellingOf(node *corev1.Node) labelling {
	ours := k8slabels.Set{}
	for key, value := range node.Labels {
		if placement.IsOurs(key) {
			ours[key] = value
		}
	}
	l := labelling{labels: ours.String(), since: node.CreationTimestamp.Time}
	for key, value := range node.Annotations {
		l.byNFD = l.byNFD || strings.HasSuffix(key, nfdLabels) && slices.Contains(strings.Split(value, ","), string(labels.Detected))
	}
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady && c.LastTransitionTime.After(l.since) {
			l.since = c.LastTransitionTime.Time
		}
	}
	return l
}

// verdict says whether a Pod may start on its Node, and if not, why.
type verdict struct {
	fit api.Fit
	why string
	// again is when time alone changes the verdict; zero for never.
	again time.Duration
}

// judge compares the Node with a Pod's selector. Where NFD labels no Node at all, the labels that an admin has set are final.
func (l labelling) judge(selector string, nfdInUse bool, now time.Time) verdict {
	has, _ := k8slabels.ConvertSelectorToLabelsMap(l.labels) // The API server has checked them.
	needs, _ := k8slabels.ParseToRequirements(selector)      // Only the Pod's owner can have spoilt it.
	settling := max(0, l.since.Add(settleTime).Sub(now))
	detected := has.Has(string(labels.Detected))
	if detected && !l.byNFD && nfdInUse && settling > 0 {
		return verdict{api.FitUnknown, "the Node came with slurmgate's labels, and NFD has not confirmed them yet", settling}
	}
	result := verdict{fit: api.Fits}
	for _, need := range needs {
		switch {
		case need.Matches(has):
		case !detected:
			// Another Node of the same group would be no better, so the Pod stays.
			return verdict{fit: api.FitUnknown, why: "NFD has not labelled the Node yet; nfd-worker and slurmgate-source must run on it, and tolerate its taints"}
		case has.Has(need.Key()):
			return verdict{fit: api.RuledOut, why: fmt.Sprintf("the Pod needs %s, and the Node has %s=%s", need.String(), need.Key(), has[need.Key()])}
		case settling > 0:
			// A driver, a mount or a partition can come after the first labels.
			result = verdict{api.FitUnknown, fmt.Sprintf("the Pod needs %s, and the Node has no such label yet", need.String()), settling}
		default:
			result = verdict{fit: api.RuledOut, why: fmt.Sprintf("the Pod needs %s, and the Node has no such label", need.String())}
		}
	}
	return result
}

// judge lets a Pod be that has its facts, because its gate may be open already.
func (r *reconciler) judge(pod *slurmPod, node *node) verdict {
	if pod.hasFacts {
		return verdict{fit: api.Fits}
	}
	if !r.nodes.HasSynced() {
		return verdict{fit: api.FitUnknown, why: "the relay has not read all Nodes yet", again: time.Second}
	}
	nfdInUse := len(r.nodes.GetIndexer().ListIndexFuncValues(byNFD)) > 0
	return node.labelling.judge(pod.placement, nfdInUse, r.clock.Now())
}
