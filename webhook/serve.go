package webhook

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
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/slurmgate/slurmgate/certs"
	"github.com/slurmgate/slurmgate/webhook/internal/relay"
)

const (
	// requestTime is as long as the API server waits for us.
	requestTime = 5 * time.Second
	// idleTime is longer than the API server's 90 s, so that we never close a connection as it is reused.
	idleTime = 2 * time.Minute
)

// ServeOptions say where the server finds its files and where it listens.
type ServeOptions struct {
	// ConfigPath is reloaded when it changes. Without one, the defaults hold.
	ConfigPath string
	// CertDir holds tls.crt and tls.key, which are reloaded too.
	CertDir string
	// Address is for the API server, over TLS.
	Address string
	// HealthAddress serves /healthz and /readyz, and MetricsAddress /metrics. Either may be empty or "0", for nowhere.
	HealthAddress, MetricsAddress string
	// DrainTime is how long the server goes on after it was told to stop.
	DrainTime time.Duration
	// Cluster is the API server. Without one, no relay runs and no workload is told that it matches no node.
	Cluster *rest.Config
	// RelayNamespaces limits the relay to those; with none it serves all.
	RelayNamespaces []string
	Log             logr.Logger
}

// Serve runs the webhook and the relay until ctx ends. Admitting a Pod never calls the API server.
func Serve(ctx context.Context, options ServeOptions) error {
	pair := certs.Load(options.CertDir, options.Log)
	metrics := newMetrics(pair)
	config := &liveConfig{path: options.ConfigPath}
	if err := config.apply(readSnapshot(config.path)); err != nil {
		return err
	}
	h := handler{config: config.current.Load, relayed: options.RelayNamespaces, metrics: metrics, log: options.Log}
	if options.Cluster != nil {
		client, err := metadata.NewForConfig(options.Cluster)
		if err != nil {
			return err
		}
		h.anyNode = nodeFinder(client)
	}

	// The API server keeps calling until it hears that this Pod is going, so
	// the servers' context ends some time after the caller's.
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() {
		options.Log.Info("draining", "for", options.DrainTime.String())
		time.AfterFunc(options.DrainTime, stop)
	})()
	group, running := errgroup.WithContext(running)

	// In this order, so that readiness is not served before admissions are.
	for _, server := range []*http.Server{
		// The API server speaks HTTP/1.1 to a Service.
		{Addr: options.Address, Handler: closeWhenDraining(ctx, h.routes()), TLSConfig: &tls.Config{GetCertificate: pair.GetCertificate, NextProtos: []string{"http/1.1"}, MinVersion: tls.VersionTLS12}},
		{Addr: options.MetricsAddress, Handler: metrics.handler()},
		{Addr: options.HealthAddress, Handler: health(ctx, pair)},
	} {
		if server.TLSConfig != nil || server.Addr != "" && server.Addr != "0" {
			if err := start(running, group, server, options.Log); err != nil {
				return err
			}
		}
	}
	if options.Cluster != nil {
		group.Go(func() error {
			return relay.Run(running, options.Cluster, options.RelayNamespaces, metrics.registry, options.Log)
		})
	}
	go pair.Follow(running)
	config.follow(running, options.Log, metrics.reloaded)
	return group.Wait()
}

// start listens, and serves in the group until ctx ends. controller-runtime's
// own server would let a slow request hold its connection for ever.
func start(ctx context.Context, group *errgroup.Group, server *http.Server, log logr.Logger) error {
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", server.Addr)
	if err != nil {
		return err
	}
	if server.TLSConfig != nil {
		listener = tls.NewListener(listener, server.TLSConfig)
	}
	server.ReadHeaderTimeout, server.ReadTimeout, server.WriteTimeout, server.IdleTimeout = requestTime, requestTime, 2*requestTime, idleTime
	server.ErrorLog = slog.NewLogLogger(logr.ToSlogHandler(log), slog.LevelWarn)
	group.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	group.Go(func() error {
		<-ctx.Done()
		// The time limits above end every request.
		return server.Shutdown(context.WithoutCancel(ctx))
	})
	return nil
}

// closeWhenDraining ends each connection after its next reply once ctx has
// ended. A kept-alive one would stay with this replica until it is cut.
func closeWhenDraining(ctx context.Context, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if ctx.Err() != nil {
			w.Header().Set("Connection", "close")
		}
		next.ServeHTTP(w, request)
	})
}

// health puts the reason for not being ready into the reply.
func health(ctx context.Context, pair *certs.Pair) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("/readyz", func(w http.ResponseWriter, _ *http.Request) {
		if ctx.Err() != nil {
			http.Error(w, "draining", http.StatusServiceUnavailable)
		} else if err := pair.Check(time.Now()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		} else {
			fmt.Fprintln(w, "ok")
		}
	})
	return mux
}
