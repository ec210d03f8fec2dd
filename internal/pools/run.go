// Package pools is slurmgate serve pools: a provider for Cluster Autoscaler,
// whose template nodes have the labels that NFD gives only once a node has booted.
package pools

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/slurmgate/slurmgate/internal/controller/startuptaint"
	"github.com/slurmgate/slurmgate/internal/nodelabels"
	"github.com/slurmgate/slurmgate/internal/pools/cherry"
	"github.com/slurmgate/slurmgate/internal/pools/config"
	pb "github.com/slurmgate/slurmgate/internal/pools/externalgrpc"
	"github.com/slurmgate/slurmgate/internal/pools/fleet"
	"github.com/slurmgate/slurmgate/internal/server"
)

// Timing is how often things are done, and how long they may take.
type Timing struct {
	API   cherry.Pace
	Fleet fleet.Timing
	// Report is how often the report is checked for a change.
	Report time.Duration
}

// DefaultTiming settles an order before the autoscaler gives up on it, after 15 minutes.
var DefaultTiming = Timing{cherry.DefaultPace, fleet.Timing{Idle: 30 * time.Second, Busy: 10 * time.Second, Settle: 10 * time.Minute}, 2 * time.Second}

// Options are those of slurmgate serve pools.
type Options struct {
	Config *config.Config
	APIURL string
	// Address is for the autoscaler. Without a CertDir it must be a loopback address.
	Address, CertDir string
	// Either may be empty or "0", for nowhere.
	MetricsAddress, HealthAddress string

	// Manager is nil without a cluster. Run starts it. Namespace holds the stored orders.
	Manager   manager.Manager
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
	group, ctx := errgroup.WithContext(ctx)
	// The manager starts first, so that the forecast reads its inputs while the pools are checked.
	if o.Manager != nil {
		group.Go(func() error { return o.Manager.Start(ctx) })
	}
	group.Go(func() error { return serve(ctx, group, o, log) })
	return group.Wait()
}

func serve(ctx context.Context, group *errgroup.Group, o Options, log logr.Logger) error {
	credentials, err := transport(ctx, o.CertDir, log)
	if err != nil {
		return err
	}
	registry := prometheus.NewRegistry()
	var configMaps typedcorev1.ConfigMapInterface
	if o.Manager != nil {
		core, err := typedcorev1.NewForConfigAndClient(o.Manager.GetConfig(), o.Manager.GetHTTPClient())
		if err != nil {
			return err
		}
		configMaps = core.ConfigMaps(o.Namespace)
	}
	p, err := newProvider(ctx, o, configMaps, registry, log)
	if err != nil {
		return err
	}
	reporter := newReporter(p, o.LabelTimeout, registry)
	if o.Manager != nil {
		nodes, err := startuptaint.AddCache(o.Manager)
		if err != nil {
			return err
		}
		group.Go(func() error {
			reporter.run(ctx, nodes, configMaps, o.Timing.Report, log)
			return nil
		})
		taint := startuptaint.Options{Nodes: nodes, Check: p.checkNode, LabelTimeout: o.LabelTimeout, Clock: clock.RealClock{}, Metrics: registry}
		if err := startuptaint.SetupWithManager(o.Manager, taint); err != nil {
			return err
		}
	}
	listener, err := (&net.ListenConfig{}).Listen(ctx, "tcp", o.Address)
	if err != nil {
		return err
	}
	log.Info("serving the autoscaler", "address", listener.Addr().String())
	autoscaler := grpc.NewServer(grpc.Creds(credentials), grpc.UnaryInterceptor(reporter.recordCall))
	pb.RegisterCloudProviderServer(autoscaler, p)
	group.Go(func() error { return autoscaler.Serve(listener) })
	group.Go(func() error {
		p.fleet.Run(ctx)
		autoscaler.GracefulStop()
		return nil
	})
	// The probes start only now, so to answer is to be ready.
	return server.Status{MetricsAddress: o.MetricsAddress, HealthAddress: o.HealthAddress, Metrics: registry}.Start(ctx, group, log)
}

func newProvider(ctx context.Context, o Options, configMaps typedcorev1.ConfigMapInterface, registry *prometheus.Registry, log logr.Logger) (p provider, err error) {
	requests := promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "slurmgate_pools_api_requests_total", Help: "Requests to Cherry's API. The code is 0 for no reply.",
	}, []string{"method", "code"})
	client := &cherry.Client{
		URL: o.APIURL, Token: o.Config.Token, Secrets: o.Config.Secrets, Pace: o.Timing.API,
		Observe: func(method string, status int) { requests.WithLabelValues(method, strconv.Itoa(status)).Inc() },
	}
	if p.templates, err = newTemplates(ctx, client, o.Config.Pools, o.Forecast); err != nil {
		return p, err
	}
	for _, warning := range p.templates.warnings {
		log.Info("warning: " + warning)
	}
	p.fleet = fleet.New(fleet.Options{Config: o.Config, Client: client, Journal: fleet.Journal{ConfigMaps: configMaps}, Timing: o.Timing.Fleet, Log: log})
	registry.MustRegister(p.fleet.Collectors()...)
	return p, p.fleet.Open(ctx)
}
