package nodefeatures

import (
	"hash/maphash"
	"maps"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/nodelabels"
)

const (
	// SourceLabel is on the cluster source's NodeFeatures, and says whose each is.
	SourceLabel = labels.Prefix + "source"
	// resourcesFeature has a node's amounts, which the rule makes extended resources.
	resourcesFeature = "slurmgate.resources"
	// restoreFeature is changed to make NFD write them again. It does not watch
	// Nodes, so it never notices that a restarted kubelet has zeroed them.
	restoreFeature, restoreElement = "slurmgate.restore", "node-version"
)

// The keys of a summary. None is a valid label.
const summaryHash, summaryCluster = " hash", " cluster"

var seed = maphash.MakeSeed()

// summarize returns what the cache keeps of a source's labels. Those of partitions
// can be hundreds for each Node, so a hash stands for them.
func summarize(id sourceID, all map[string]string) map[string]string {
	if id.kind() != partitionsKind || all[summaryHash] != "" {
		return all
	}
	sum, cluster := uint64(0), ""
	for key, value := range all {
		sum += maphash.Comparable(seed, [2]string{key, value})
		prefix, _ := nodelabels.CutClusterPrefix(key)
		cluster = max(cluster, prefix)
	}
	return map[string]string{summaryHash: strconv.FormatUint(sum, 16), summaryCluster: strings.Clone(cluster)}
}

func trimNodeFeature(object *nfd.NodeFeature) {
	object.ManagedFields, object.Spec.Labels = nil, summarize(sourceID(object.Labels[SourceLabel]), object.Spec.Labels)
}

// objectName is unique, because no ID has a dot.
func objectName(id sourceID, node string) string { return "slurmgate-" + string(id) + "." + node }

func resourcesOf(object *nfd.NodeFeature) map[string]int64 {
	resources := map[string]int64{}
	for name, amount := range object.Spec.Features.Attributes[resourcesFeature].Elements {
		resources[name], _ = strconv.ParseInt(amount, 10, 64) // specOf wrote it.
	}
	return resources
}

// objectFor returns what to write so that a Node gets the properties; nil if the cached object, which may be nil, already says so.
func objectFor(id sourceID, node *corev1.Node, properties nodelabels.Properties, cached *nfd.NodeFeature) *nfd.NodeFeature {
	if cached == nil {
		return &nfd.NodeFeature{
			ObjectMeta: metav1.ObjectMeta{Name: objectName(id, node.Name), Labels: map[string]string{SourceLabel: string(id), nfd.NodeFeatureObjNodeNameLabel: node.Name}},
			Spec:       specOf(properties, node.ResourceVersion),
		}
	}
	restored := cached.Spec.Features.Attributes[restoreFeature].Elements[restoreElement]
	restore := restored
	for name, amount := range properties.Resources {
		if capacity := node.Status.Capacity[corev1.ResourceName(name)]; capacity.Value() != amount {
			restore = node.ResourceVersion
		}
	}
	if restore == restored && says(id, cached, properties) {
		return nil
	}
	return &nfd.NodeFeature{ObjectMeta: *cached.ObjectMeta.DeepCopy(), Spec: specOf(properties, restore)}
}

// says reports whether a cached object has just these properties.
func says(id sourceID, cached *nfd.NodeFeature, properties nodelabels.Properties) bool {
	return maps.Equal(cached.Spec.Labels, summarize(id, properties.Labels)) && maps.Equal(resourcesOf(cached), properties.Resources)
}

func specOf(properties nodelabels.Properties, restore string) nfd.NodeFeatureSpec {
	spec := nfd.NewNodeFeatureSpec()
	maps.Copy(spec.Labels, properties.Labels)
	if len(properties.Resources) > 0 {
		amounts := map[string]string{}
		for name, amount := range properties.Resources {
			amounts[name] = strconv.FormatInt(amount, 10)
		}
		spec.Features.Attributes[resourcesFeature] = nfd.NewAttributeFeatures(amounts)
		spec.Features.Attributes[restoreFeature] = nfd.NewAttributeFeatures(map[string]string{restoreElement: restore})
	}
	return *spec
}
