package nodelabels

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

// Forecast says what the node config and the partitions will give a Node that does not exist yet. The zero one says nothing.
type Forecast []func(*corev1.Node) Properties

// ForecastOf is for one Slurm cluster's partitions, as they are now.
func ForecastOf(layout slurm.Layout) Forecast {
	return Forecast{NewPartitions(layout).For}
}

// Apply adds labels and resources to a Node.
func (f Forecast) Apply(node *corev1.Node) {
	// The node config can select on a partition, and a partition on what the node config gives.
	for range 2 {
		for _, describe := range f {
			properties := describe(node)
			maps.Copy(node.Labels, properties.Labels)
			for name, amount := range properties.Resources {
				node.Status.Capacity[corev1.ResourceName(name)] = *resource.NewQuantity(amount, resource.DecimalSI)
			}
		}
	}
}
