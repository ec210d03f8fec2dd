package workers

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
)

// queueCollector asks Slurm at each scrape, so that it costs nothing where nobody scrapes.
type queueCollector struct {
	slurm scontrol.Cluster
	jobs  *prometheus.GaugeVec
}

func (c queueCollector) Describe(descriptions chan<- *prometheus.Desc) { c.jobs.Describe(descriptions) }

// Collect has no series if Slurm does not answer.
func (c queueCollector) Collect(metrics chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	counts, _ := c.slurm.QueueLength(ctx)
	for state, count := range counts {
		gauge := c.jobs.WithLabelValues(state)
		gauge.Set(count)
		metrics <- gauge
	}
}
