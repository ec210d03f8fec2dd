// Package server runs the HTTP listeners of slurmgate's servers, among them the
// one for /metrics, /healthz and /readyz.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
)

const (
	// RequestTimeout is as long as the API server waits for the webhook.
	RequestTimeout = 5 * time.Second
	// idleTimeout is longer than the API server's 90 s, so that a connection is never closed as it is reused.
	idleTimeout = 2 * time.Minute
)

// Status is how a server is monitored.
type Status struct {
	// Either address may be empty or "0", for nowhere.
	MetricsAddress, HealthAddress string
	// Metrics are served with controller-runtime's, which cover the process and the work queues.
	Metrics prometheus.Gatherer
	// Ready returns the reason that /readyz fails with. If it is nil, /readyz never fails.
	Ready func() error
}

// Start serves /metrics, /healthz and /readyz in the group until ctx ends.
func (s Status) Start(ctx context.Context, group *errgroup.Group, log logr.Logger) error {
	metrics, health := http.NewServeMux(), http.NewServeMux()
	metrics.Handle("/metrics", promhttp.HandlerFor(prometheus.Gatherers{s.Metrics, ctrlmetrics.Registry}, promhttp.HandlerOpts{}))
	health.Handle("/healthz", probe(nil))
	health.Handle("/readyz", probe(s.Ready))
	for _, server := range []*http.Server{{Addr: s.MetricsAddress, Handler: metrics}, {Addr: s.HealthAddress, Handler: health}} {
		if server.Addr == "" || server.Addr == "0" {
			continue
		}
		if err := Listen(ctx, group, server, log); err != nil {
			return err
		}
	}
	return nil
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if check != nil {
			if err := check(); err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
				return
			}
		}
		fmt.Fprintln(w, "ok")
	}
}

// Listen opens the server's port, and serves in the group until ctx ends.
// controller-runtime's servers would let a slow request hold its connection for ever.
func Listen(ctx context.Context, group *errgroup.Group, server *http.Server, log logr.Logger) error {
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", server.Addr)
	if err != nil {
		return err
	}
	if server.TLSConfig != nil {
		listener = tls.NewListener(listener, server.TLSConfig)
	}
	server.ReadTimeout, server.WriteTimeout, server.IdleTimeout = RequestTimeout, 2*RequestTimeout, idleTimeout
	server.ErrorLog = slog.NewLogLogger(logr.ToSlogHandler(log), slog.LevelWarn)
	group.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	group.Go(func() error {
		<-ctx.Done()
		// The timeouts above end every request.
		return server.Shutdown(context.WithoutCancel(ctx))
	})
	return nil
}
