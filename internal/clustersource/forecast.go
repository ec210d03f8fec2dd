package clustersource

import (
	"context"
	"maps"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

// Forecast says what the node config and the partitions will give a Node that does not exist yet. The zero one says nothing.
type Forecast struct{ sources []*source }

// StartForecast follows the inputs that options name, until ctx ends.
func StartForecast(ctx context.Context, core rest.Interface, options Options, log logr.Logger) (Forecast, error) {
	s, err := options.parse()
	if err != nil {
		return Forecast{}, err
	}
	// The cluster source tells the ConfigMaps' editors of their faults. This recorder drops the second telling.
	f := Forecast{s.sources(api{core, &events.FakeRecorder{}})}
	for _, each := range f.sources {
		each.start(ctx, log, func() {})
	}
	return f, nil
}

// ForecastOf is for one Slurm cluster's partitions, as they are now.
func ForecastOf(layout slurm.Layout) Forecast {
	return Forecast{[]*source{{describe: describePartitions(layout)}}}
}

// Apply adds labels and resources to a Node. An input that has not been read yet adds none.
func (f Forecast) Apply(node *corev1.Node) {
	// The node config can select on a partition, and a partition on what the node config gives.
	for range 2 {
		for _, s := range f.sources {
			if describe := s.reading(); describe != nil {
				properties := describe([]*corev1.Node{node}, nil)[node.Name]
				maps.Copy(node.Labels, properties.Labels)
				for name, amount := range properties.Resources {
					node.Status.Capacity[corev1.ResourceName(name)] = *resource.NewQuantity(amount, resource.DecimalSI)
				}
			}
		}
	}
}
