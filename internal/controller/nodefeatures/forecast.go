package nodefeatures

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/slurmgate/slurmgate/internal/nodelabels"
)

// SetupForecast has a manager follow the node config and the Slurm clusters that options name.
// It writes nothing. An input that has not been read yet adds nothing to the forecast.
func SetupForecast(ctx context.Context, mgr manager.Manager, options Options, clock clock.PassiveClock) (nodelabels.Forecast, error) {
	s, err := options.parse()
	if err != nil {
		return nil, err
	}
	sources, err := s.sources(ctx, mgr)
	if err != nil {
		return nil, err
	}
	var forecast nodelabels.Forecast
	for _, each := range sources {
		input := &inputReconciler{source: each, referee: observer{mgr.GetAPIReader(), s}, clock: clock, interval: s.UpdateInterval}
		if err := input.SetupWithManager(mgr); err != nil {
			return nil, err
		}
		forecast = append(forecast, func(node *corev1.Node) nodelabels.Properties {
			if describe := each.describer(); describe != nil {
				if properties := describe(node); each.quota.Check(properties) == nil {
					return properties
				}
			}
			return nodelabels.Properties{}
		})
	}
	return forecast, nil
}

// observer is the forecast's referee. It follows the cluster source's record of names, so that no label is promised that never comes.
type observer struct {
	live     client.Reader
	settings settings
}

func (o observer) admit(ctx context.Context, s *source, r reading) error {
	if r.cluster == "" {
		return nil
	}
	lease, err := readStatus(ctx, o.live, o.settings.Namespace)
	if err != nil {
		return refusal{ReasonUnreadable, fmt.Errorf("cannot read the Lease %s: %w", StatusLease, err)}
	}
	return o.settings.ownersIn(lease).claim(s.id, r.cluster)
}

// report leaves Events to the cluster source.
func (observer) report(context.Context, *source, *corev1.ConfigMap, error) error { return nil }
