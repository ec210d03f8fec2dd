package nodefeatures

import (
	"context"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"

	"github.com/slurmgate/slurmgate/internal/nodelabels"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// StartForecast follows the inputs that options name, until ctx ends.
func StartForecast(ctx context.Context, core rest.Interface, options Options, log logr.Logger) (f nodelabels.Forecast, err error) {
	s, err := options.parse()
	if err != nil {
		return nil, err
	}
	for _, each := range s.sources(api{core, &events.FakeRecorder{}}) {
		each.start(ctx, log, func() {})
		f = append(f, func(node *corev1.Node) (properties nodelabels.Properties) {
			if describe := each.reading(); describe != nil {
				properties = describe([]*corev1.Node{node}, nil)[node.Name]
			}
			return properties
		})
	}
	return f, nil
}

func describePartitions(layout slurm.Layout) describer {
	return func(nodes []*corev1.Node, _ publications) byNode { return nodelabels.DescribePartitions(layout)(nodes) }
}
