package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"os"
	"regexp"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/slurmgate/slurmgate/certs"
	"github.com/slurmgate/slurmgate/internal/controller/relay"
	"github.com/slurmgate/slurmgate/internal/server"
	"github.com/slurmgate/slurmgate/webhook/internal/admission"
	"github.com/slurmgate/slurmgate/webhook/internal/config"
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
	// LeaseNamespace holds the lease by which the replicas elect the one whose relay writes. Without it, all write.
	LeaseNamespace string
	// TopologyLabels are the keys of the Node labels that name a worker's switches, from the top to the leaf. They replace the built-in ones.
	TopologyLabels []string
	Log            logr.Logger
}

// Serve runs the webhook and the relay until ctx ends. Admitting a Pod never calls the API server.
func Serve(ctx context.Context, options ServeOptions) (err error) {
	files := config.Load(options.ConfigPath)
	if _, err := files.Current(); err != nil {
		return err
	}
	pair, registry := certs.Load(options.CertDir, options.Log), prometheus.NewRegistry()
	handler := admission.Handler{ClusterDomain: clusterDomain(), RelayNamespaces: options.RelayNamespaces, Metrics: admission.NewMetrics(registry, pair), Log: options.Log}
	handler.Config = func() *config.Config {
		lastGood, _ := files.Current()
		return lastGood
	}
	if options.Cluster != nil {
		handler.ConfigMaps = &relay.ConfigMaps{}
		if handler.Nodes, err = metadata.NewForConfig(options.Cluster); err != nil {
			return err
		}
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

	// The API server speaks HTTP/1.1 to a Service.
	secure := &tls.Config{GetCertificate: pair.GetCertificate, NextProtos: []string{"http/1.1"}, MinVersion: tls.VersionTLS12}
	admissions := &http.Server{Addr: options.Address, Handler: closeWhenDraining(ctx, handler.Routes()), TLSConfig: secure} //nolint:gosec // Listen sets the timeouts.
	if err := server.Listen(running, group, admissions, options.Log); err != nil {
		return err
	}
	// Only now, so that readiness is not served before admissions are.
	status := server.Status{MetricsAddress: options.MetricsAddress, HealthAddress: options.HealthAddress, Metrics: registry, Ready: func() error {
		if ctx.Err() != nil {
			return errors.New("draining")
		}
		return pair.Check(time.Now())
	}}
	if err := status.Start(running, group, options.Log); err != nil {
		return err
	}
	if options.Cluster != nil {
		group.Go(func() error {
			return relay.Run(running, options.Cluster, relay.Options{
				Namespaces: options.RelayNamespaces, LeaseNamespace: options.LeaseNamespace, TopologyLabels: options.TopologyLabels,
				ConfigMaps: handler.ConfigMaps, Metrics: registry, Log: options.Log,
			})
		})
	}
	go pair.Follow(running)
	files.Follow(running, func(changed bool) {
		if !changed {
			return
		}
		_, err := files.Current()
		handler.Metrics.Reloaded(err)
		if err != nil {
			options.Log.Error(err, "keeping the last good configuration")
		} else {
			options.Log.Info("reloaded the configuration", "path", options.ConfigPath)
		}
	})
	return group.Wait()
}

// servicesDomain matches the search domain that a kubelet gives every Pod.
var servicesDomain = regexp.MustCompile(`(?m)^search\s(?:.*\s)?svc\.(\S+?)\.?(?:\s|$)`)

// clusterDomain is empty outside a Pod.
func clusterDomain() string {
	resolvConf, _ := os.ReadFile("/etc/resolv.conf")
	if match := servicesDomain.FindSubmatch(resolvConf); match != nil {
		return string(match[1])
	}
	return ""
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
