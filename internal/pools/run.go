// Package pools is slurmgate serve pools: a provider for Cluster Autoscaler,
// whose template nodes have the labels that NFD gives only once a node has booted.
package pools

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/slurmgate/slurmgate/internal/nodelabels"
	"github.com/slurmgate/slurmgate/internal/pools/cherry"
	"github.com/slurmgate/slurmgate/internal/pools/config"
	pb "github.com/slurmgate/slurmgate/internal/pools/externalgrpc"
	"github.com/slurmgate/slurmgate/internal/pools/fleet"
)

// Timing is how often things are done, and how long they may take.
type Timing struct {
	API   cherry.Pace
	Fleet fleet.Timing
	// Nodes is how often those with the startup taint are looked at.
	Nodes time.Duration
}

// DefaultTiming settles an order before the autoscaler gives up on it, after 15 minutes.
var DefaultTiming = Timing{cherry.DefaultPace, fleet.Timing{Idle: 30 * time.Second, Busy: 10 * time.Second, Settle: 10 * time.Minute}, time.Second}

// Options are those of slurmgate serve pools.
type Options struct {
	Config *config.Config
	APIURL string
	// Address is for the autoscaler. Without a CertDir it must be a loopback's.
	Address, CertDir string
	// Either may be empty or "0", for nowhere.
	MetricsAddress, HealthAddress string

	// Cluster is nil if there is none. Namespace holds the orders under way.
	Cluster   kubernetes.Interface
	Namespace string
	Forecast  nodelabels.Forecast

	LabelTimeout time.Duration
	Timing       Timing
}

// Check refuses options under which a stranger could spend money, or read the token.
func (o Options) Check() error {
	host, _, err := net.SplitHostPort(o.Address)
	if err != nil {
		return fmt.Errorf("--bind-address: %.80q is not host:port", o.Address)
	}
	if o.CertDir == "" && !isLoopback(host) {
		return fmt.Errorf("--bind-address: whoever reaches %s can order servers, so it needs mutual TLS; give --cert-dir, or a loopback address", o.Address)
	}
	if api, err := url.Parse(o.APIURL); err != nil || api.Host == "" || api.User != nil || api.Scheme != "https" && (api.Scheme != "http" || !isLoopback(api.Hostname())) {
		return errors.New("--api-url: it must begin with https://, or with http:// and a loopback address, and hold no password")
	}
	return nil
}

// Run checks the pools against Cherry's API, and then serves until ctx ends.
func Run(ctx context.Context, o Options, log logr.Logger) error {
	if err := o.Check(); err != nil {
		return err
	}
	for _, warning := range o.Config.Warnings {
		log.Info("warning: " + warning)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	credentials, err := transport(ctx, o.CertDir, log)
	if err != nil {
		return err
	}
	registry := prometheus.NewRegistry()
	p, err := newProvider(ctx, o, registry, log)
	if err != nil {
		return err
	}
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", o.Address)
	if err != nil {
		return err
	}
	log.Info("serving the autoscaler", "address", listener.Addr().String())
	server := grpc.NewServer(grpc.Creds(credentials))
	pb.RegisterCloudProviderServer(server, p)

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return server.Serve(listener) })
	group.Go(func() error {
		p.fleet.Run(ctx)
		server.GracefulStop()
		return nil
	})
	if o.Cluster != nil {
		waiting := promauto.With(registry).NewGauge(prometheus.GaugeOpts{Name: "slurmgate_pools_nodes_starting", Help: "Nodes that have the startup taint."})
		group.Go(func() error {
			return lifter{o.Cluster, p.fleet, p.templates, o.LabelTimeout, waiting, log}.run(ctx, o.Timing.Nodes)
		})
	}
	for _, s := range sideServers(o, registry) {
		group.Go(func() error { return s.Start(ctx) })
	}
	return group.Wait()
}

func newProvider(ctx context.Context, o Options, registry *prometheus.Registry, log logr.Logger) (p provider, err error) {
	requests := promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "slurmgate_pools_api_requests_total", Help: "Requests to Cherry's API. The code is 0 for no reply.",
	}, []string{"method", "code"})
	client := &cherry.Client{
		URL: o.APIURL, Token: o.Config.Token, Secrets: o.Config.Secrets, Pace: o.Timing.API,
		Observe: func(method string, status int) { requests.WithLabelValues(method, strconv.Itoa(status)).Inc() },
	}
	if p.templates, err = newTemplates(ctx, client, o.Config.Pools, o.Forecast, log); err != nil {
		return p, err
	}
	options := fleet.Options{Config: o.Config, Client: client, Timing: o.Timing.Fleet, Log: log}
	if o.Cluster != nil {
		options.Journal.ConfigMaps = o.Cluster.CoreV1().ConfigMaps(o.Namespace)
	}
	p.fleet = fleet.New(options)
	registry.MustRegister(append(p.fleet.Collectors(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))...)
	return p, p.fleet.Open(ctx)
}

// sideServers serve the metrics and the probes. They start only once all is checked, so to answer is to be ready.
func sideServers(o Options, registry *prometheus.Registry) (servers []*manager.Server) {
	ok := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	add := func(name, address string, handler http.Handler, paths ...string) {
		mux := http.NewServeMux()
		for _, path := range paths {
			mux.Handle(path, handler)
		}
		if address != "" && address != "0" {
			servers = append(servers, &manager.Server{Name: name, Server: &http.Server{Addr: address, Handler: mux, ReadHeaderTimeout: 5 * time.Second}})
		}
	}
	add("metrics", o.MetricsAddress, promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), "/metrics")
	add("health", o.HealthAddress, ok, "/healthz", "/readyz")
	return servers
}
