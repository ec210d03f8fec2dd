package doctor

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/slurmgate/slurmgate/internal/controller/nodefeatures"
	"github.com/slurmgate/slurmgate/internal/installation"
	"github.com/slurmgate/slurmgate/internal/text"
)

func (e examination) clusterSource(ctx context.Context) (Result, error) {
	pods, err := e.Pods(ctx, installation.ClusterSource)
	message := fmt.Sprintf("%d of its %d Pods are ready", len(readyOn(pods)), len(pods))
	if len(readyOn(pods)) == 0 {
		return failed(message+", so the labels of partitions and of the node config are stale", e.lookAt(installation.ClusterSource)), err
	}
	return ok("%s", message), err
}

// clusterInputs shows the inputs that the cluster source refuses or cannot read.
func (e examination) clusterInputs(ctx context.Context) (Result, error) {
	lease, err := e.Client.CoordinationV1().Leases(e.Namespace).Get(ctx, nodefeatures.StatusLease, metav1.GetOptions{})
	// There is no Lease until an input has been read.
	return judgeInputs(nodefeatures.Problems(lease)), client.IgnoreNotFound(err)
}

func judgeInputs(problems map[string]nodefeatures.Problem) Result {
	var refused, unreadable []string
	for _, id := range slices.Sorted(maps.Keys(problems)) {
		text := fmt.Sprintf("%s (%s)", id, problems[id].Message)
		if problems[id].Reason == nodefeatures.ReasonUnreadable {
			unreadable = append(unreadable, text)
		} else {
			refused = append(refused, text)
		}
	}
	switch {
	case len(refused) > 0:
		return failed("labels do not follow "+text.Some(refused), "fix each of those inputs; docs/cluster-source.md has the limits")
	case len(unreadable) > 0:
		// A cluster is often listed before it is installed.
		return Result{Status: Warning, Message: "labels do not follow " + text.Some(unreadable), Fix: "bind slurmgate-config-reader or slurmgate-storage-reader in those namespaces"}
	}
	return ok("the cluster source has reported no problem")
}

// clusterLabels checks that NFD has copied the cluster source's labels to the Nodes.
func (e examination) clusterLabels(ctx context.Context) (Result, error) {
	content, err := e.Client.Discovery().RESTClient().Get().AbsPath("/apis", nfd.SchemeGroupVersion.String(), "namespaces", e.Namespace, "nodefeatures").
		Param("labelSelector", nodefeatures.SourceLabel).Do(ctx).Raw()
	if apierrors.IsNotFound(err) {
		return ok("none are published, since NFD is not installed"), nil
	} else if err != nil {
		return Result{}, err
	}
	var published nfd.NodeFeatureList
	if err := json.Unmarshal(content, &published); err != nil {
		return Result{}, err
	}
	nodes, err := e.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return Result{}, err
	}
	return judgePublished(published.Items, nodes.Items, time.Now()), nil
}

func judgePublished(published []nfd.NodeFeature, nodes []corev1.Node, now time.Time) Result {
	labelsOf := map[string]map[string]string{}
	for _, node := range nodes {
		labelsOf[node.Name] = node.Labels
	}
	overdue, pending, example := sets.New[string](), sets.New[string](), ""
	for _, object := range published {
		name := object.Labels[nfd.NodeFeatureObjNodeNameLabel]
		onNode, exists := labelsOf[name]
		keys := slices.Sorted(maps.Keys(object.Spec.Labels))
		missing := slices.IndexFunc(keys, func(key string) bool {
			value, has := onNode[key]
			return !has || value != object.Spec.Labels[key]
		})
		switch {
		case !exists || missing < 0:
		case now.Sub(lastWritten(object.ObjectMeta)) < labelTime:
			pending.Insert(name)
		default:
			overdue.Insert(name)
			example = fmt.Sprintf("%s=%s of the NodeFeature %s", keys[missing], object.Spec.Labels[keys[missing]], object.Name)
		}
	}
	switch {
	case len(overdue) > 0:
		return failed("published labels have not arrived on "+text.Some(sets.List(overdue))+", such as "+example,
			"read nfd-master's log, and see that its restrictions allow these labels and that no other NodeFeature sets them")
	case len(pending) > 0:
		return Result{Status: Warning, Message: "new labels are on their way to " + text.Some(sets.List(pending)), Fix: "look again in a minute"}
	}
	return ok("the labels of all %d NodeFeatures are on their Nodes", len(published))
}

func lastWritten(object metav1.ObjectMeta) time.Time {
	last := object.CreationTimestamp.Time
	for _, entry := range object.ManagedFields {
		if entry.Time != nil && entry.Time.After(last) {
			last = entry.Time.Time
		}
	}
	return last
}
