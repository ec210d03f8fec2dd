package nodefeatures

import (
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/nodelabels"
)

const (
	// sourceLabel is on our NodeFeatures, and says whose each is.
	sourceLabel = labels.Prefix + "source"
	// resourcesFeature has a node's amounts, which the rule makes extended resources.
	resourcesFeature = "slurmgate.resources"
	// restoreFeature is changed to make NFD write them again. It does not watch
	// Nodes, so it never notices that a restarted kubelet has zeroed them.
	restoreFeature, restoreElement = "slurmgate.restore", "node-version"
)

// publications are our NodeFeatures, by source and node.
type publications map[sourceID]map[string]*nfd.NodeFeature

func indexPublications(objects []nfd.NodeFeature) publications {
	index := publications{}
	for i := range objects {
		object := &objects[i]
		id := sourceID(object.Labels[sourceLabel])
		if index[id] == nil {
			index[id] = map[string]*nfd.NodeFeature{}
		}
		index[id][object.Labels[nfd.NodeFeatureObjNodeNameLabel]] = object
	}
	return index
}

func (p publications) labels(id sourceID, node string) map[string]string {
	if object := p[id][node]; object != nil {
		return object.Spec.Labels
	}
	return nil
}

func propertiesOf(object *nfd.NodeFeature) nodelabels.Properties {
	properties := nodelabels.Properties{Labels: object.Spec.Labels, Resources: map[string]int64{}}
	for name, amount := range object.Spec.Features.Attributes[resourcesFeature].Elements {
		properties.Resources[name], _ = strconv.ParseInt(amount, 10, 64) // specOf wrote it.
	}
	return properties
}

// changes is what a refresh has to write.
type changes struct {
	create, update, remove []*nfd.NodeFeature
	// resources are the names of all that are published, sorted.
	resources []string
}

// plan compares what the sources say with what is published. A source with a
// nil reading has yet to read its input. No argument is changed.
func plan(readings map[sourceID]describer, nodes []*corev1.Node, published publications) (c changes) {
	resources, unread := map[string]bool{}, map[string]bool{}
	for id, describe := range readings {
		described := byNode{}
		if describe != nil {
			described = describe(nodes, published)
		} else {
			unread[id.kind()] = true
			for name, object := range published[id] {
				described[name] = propertiesOf(object)
			}
		}
		unwanted := maps.Clone(published[id])
		for _, node := range nodes {
			if properties, ok := described[node.Name]; ok {
				delete(unwanted, node.Name)
				c.publish(id, node, properties, published[id][node.Name])
				for name := range properties.Resources {
					resources[name] = true
				}
			}
		}
		c.remove = slices.AppendSeq(c.remove, maps.Values(unwanted))
	}
	for id, objects := range published {
		// A source that is gone may only have a new name, under which nothing is published yet.
		if _, current := readings[id]; !current && !unread[id.kind()] {
			c.remove = slices.AppendSeq(c.remove, maps.Values(objects))
		}
	}
	c.resources = slices.Sorted(maps.Keys(resources))
	return c
}

// publish adds the change, if any, that turns existing into the node's object. existing may be nil.
func (c *changes) publish(id sourceID, node *corev1.Node, properties nodelabels.Properties, existing *nfd.NodeFeature) {
	if existing == nil {
		c.create = append(c.create, &nfd.NodeFeature{
			ObjectMeta: metav1.ObjectMeta{
				// No id has a dot, so no two objects get one name.
				Name:   "slurmgate-" + string(id) + "." + node.Name,
				Labels: map[string]string{sourceLabel: string(id), nfd.NodeFeatureObjNodeNameLabel: node.Name},
			},
			Spec: specOf(properties, node.ResourceVersion),
		})
		return
	}
	restored := existing.Spec.Features.Attributes[restoreFeature].Elements[restoreElement]
	restore := restored
	for name, amount := range properties.Resources {
		if capacity := node.Status.Capacity[corev1.ResourceName(name)]; capacity.Value() != amount {
			restore = node.ResourceVersion
		}
	}
	if old := propertiesOf(existing); restore != restored || !maps.Equal(old.Labels, properties.Labels) || !maps.Equal(old.Resources, properties.Resources) {
		c.update = append(c.update, &nfd.NodeFeature{ObjectMeta: *existing.ObjectMeta.DeepCopy(), Spec: specOf(properties, restore)})
	}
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

// rulesFor returns the rules that make extended resources, which NFD cannot do from a NodeFeature alone.
func rulesFor(resources []string) []nfd.Rule {
	var rules []nfd.Rule
	for _, name := range resources {
		rules = append(rules, nfd.Rule{
			Name:              name,
			MatchFeatures:     nfd.FeatureMatcher{{Feature: resourcesFeature, MatchExpressions: &nfd.MatchExpressionSet{name: {Op: nfd.MatchExists}}}},
			ExtendedResources: map[string]string{name: "@" + resourcesFeature + "." + name},
		})
	}
	return rules
}
