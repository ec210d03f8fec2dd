package fleet

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/slurmgate/slurmgate/internal/pools/config"
)

// The results of a request, besides Failed and OutOfStock.
const accepted, unsure = "accepted", "unsure"

type metrics struct {
	orders, deletions *prometheus.CounterVec
	listed            prometheus.Gauge
}

func newMetrics(pools []*config.Pool) metrics {
	counter := func(name, help string, results ...string) *prometheus.CounterVec {
		vector := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"pool", "result"})
		// A series that is born at 1 has no rate.
		for _, pool := range pools {
			for _, result := range results {
				vector.WithLabelValues(pool.Name, result)
			}
		}
		return vector
	}
	return metrics{
		orders:    counter("slurmgate_pools_orders_total", "What became of orders. One that was accepted or unsure may fail later.", accepted, unsure, string(Failed), string(OutOfStock)),
		deletions: counter("slurmgate_pools_deletions_total", "Tries at deleting a server.", accepted, string(Failed)),
		listed:    prometheus.NewGauge(prometheus.GaugeOpts{Name: "slurmgate_pools_last_list_timestamp_seconds", Help: "When the servers were last listed."}),
	}
}

// Collectors returns the Fleet's metrics.
func (f *Fleet) Collectors() []prometheus.Collector {
	all := []prometheus.Collector{f.metrics.orders, f.metrics.deletions, f.metrics.listed}
	for _, pool := range f.Config.Pools {
		for _, state := range []State{Creating, Running, Deleting, Failed, OutOfStock} {
			all = append(all, prometheus.NewGaugeFunc(prometheus.GaugeOpts{
				Name: "slurmgate_pools_instances", Help: "Servers and orders.", ConstLabels: prometheus.Labels{"pool": pool.Name, "state": string(state)},
			}, func() float64 {
				return float64(len(slices.DeleteFunc(f.Instances(pool), func(i Instance) bool { return i.State != state })))
			}))
		}
	}
	return all
}
