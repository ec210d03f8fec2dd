package featuresource

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/slurmgate/slurmgate/featuresource/internal/detect"
)

// monitor is what watch shows of itself, at /healthz and /metrics.
type monitor struct {
	registry    *prometheus.Registry
	probes      prometheus.Counter
	errors      *prometheus.CounterVec
	lastSuccess prometheus.Gauge
	features    prometheus.Gauge

	// staleAfter is how long without a probe makes watch unhealthy.
	staleAfter time.Duration
	lastProbe  atomic.Pointer[time.Time]
}

func newMonitor(staleAfter time.Duration) *monitor {
	m := &monitor{registry: prometheus.NewRegistry(), staleAfter: staleAfter}
	const prefix = "slurmgate_source_"
	add := promauto.With(m.registry)
	m.probes = add.NewCounter(prometheus.CounterOpts{Name: prefix + "probes_total", Help: "Probes of the host."})
	m.errors = add.NewCounterVec(prometheus.CounterOpts{Name: prefix + "detector_errors_total", Help: "Probes in which a detector could not read something."}, []string{"detector"})
	m.lastSuccess = add.NewGauge(prometheus.GaugeOpts{Name: prefix + "last_success_timestamp_seconds", Help: "When a probe last read everything."})
	m.features = add.NewGauge(prometheus.GaugeOpts{Name: prefix + "features_published", Help: "Labels in the feature file."})
	for _, detector := range detect.All {
		m.errors.WithLabelValues(detector.Name)
	}
	return m
}

// record notes a probe whose features are in the file.
func (m *monitor) record(r report) {
	m.lastProbe.Store(new(time.Now()))
	m.features.Set(float64(len(r.features)))
	for _, name := range r.failed {
		m.errors.WithLabelValues(name).Inc()
	}
	if len(r.errors) == 0 {
		m.lastSuccess.SetToCurrentTime()
	}
	m.probes.Inc()
}

// health passes despite errors: a restart would fix no file, and would forget the last good values.
func (m *monitor) health(w http.ResponseWriter, _ *http.Request) {
	if last := m.lastProbe.Load(); last == nil || time.Since(*last) > m.staleAfter {
		http.Error(w, "the feature file is not current", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

// serve serves both paths on each of the addresses that is not empty.
func (m *monitor) serve(log *slog.Logger, addresses ...string) (stop func(), err error) {
	mux := http.NewServeMux()
	mux.HandleFunc("/healthz", m.health)
	// A compressor's buffers would be larger than everything else in this process.
	mux.Handle("/metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{DisableCompression: true}))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second, IdleTimeout: 2 * time.Minute}
	stop = func() { _ = server.Close() } // The process is ending.
	for _, address := range slices.Compact(addresses) {
		if address == "" {
			continue
		}
		listener, err := net.Listen("tcp", address)
		if err != nil {
			stop()
			return nil, err
		}
		log.Info("serving", "address", listener.Addr().String())
		go func() { _ = server.Serve(listener) }() // If it fails, so does the liveness probe.
	}
	return stop, nil
}
