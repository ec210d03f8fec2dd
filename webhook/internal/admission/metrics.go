package admission

import (
	"cmp"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/slurmgate/slurmgate/certs"
	"github.com/slurmgate/slurmgate/internal/server"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// outcome is what became of a Pod.
type outcome string

const (
	outcomeInjected outcome = "injected"
	outcomeSkipped  outcome = "skipped"
	outcomeDenied   outcome = "denied"
)

// unknownRole stands for any text that is no role, so that Pods cannot add series.
const unknownRole slurm.Role = "unknown"

// Metrics are those that docs/reference/metrics.md lists.
type Metrics struct {
	admissions *prometheus.CounterVec
	latency    prometheus.Histogram
	reloads    *prometheus.CounterVec
	configGood prometheus.Gauge
}

// NewMetrics registers them.
func NewMetrics(registry prometheus.Registerer, pair *certs.Pair) *Metrics {
	auto := promauto.With(registry)
	m := &Metrics{
		admissions: auto.NewCounterVec(prometheus.CounterOpts{
			Name: "slurmgate_admissions_total", Help: "Pods that reached the webhook.",
		}, []string{"role", "outcome"}),
		latency: auto.NewHistogram(prometheus.HistogramOpts{
			Name: "slurmgate_admission_duration_seconds", Help: "From a Pod's request to the end of its reply.",
			Buckets: []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, 1, server.RequestTimeout.Seconds()},
		}),
		reloads: auto.NewCounterVec(prometheus.CounterOpts{
			Name: "slurmgate_config_reloads_total", Help: "Changes of the configuration.",
		}, []string{"result"}),
		configGood: auto.NewGauge(prometheus.GaugeOpts{
			Name: "slurmgate_config_last_reload_successful", Help: "0 while the configuration on disk is broken, and an older one is in use.",
		}),
	}
	auto.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "slurmgate_certificate_expiry_timestamp_seconds", Help: "When the serving certificate expires; 0 if there is none.",
	}, func() float64 {
		current, err := pair.GetCertificate(nil)
		if err != nil {
			return 0
		}
		return float64(current.Leaf.NotAfter.Unix())
	})
	// A series that is born at 1 has no rate.
	for _, role := range append([]slurm.Role{unknownRole}, slurm.Roles...) {
		for _, o := range []outcome{outcomeInjected, outcomeSkipped, outcomeDenied} {
			m.admissions.WithLabelValues(string(role), string(o))
		}
	}
	m.reloads.WithLabelValues("success")
	m.reloads.WithLabelValues("failure")
	m.configGood.Set(1)
	return m
}

func (m *Metrics) admitted(role slurm.Role, o outcome) {
	m.admissions.WithLabelValues(string(cmp.Or(role, unknownRole)), string(o)).Inc()
}

// Reloaded counts a change of the configuration, which was good if err is nil.
func (m *Metrics) Reloaded(err error) {
	result, good := "success", 1.0
	if err != nil {
		result, good = "failure", 0
	}
	m.reloads.WithLabelValues(result).Inc()
	m.configGood.Set(good)
}

func (m *Metrics) timed(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		start := time.Now()
		next.ServeHTTP(w, request)
		m.latency.Observe(time.Since(start).Seconds())
	})
}
