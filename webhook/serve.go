package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	ctrlwebhook "sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/slurmgate/slurmgate/certs"
	"github.com/slurmgate/slurmgate/webhook/internal/relay"
)

// mutatePath is the path in the MutatingWebhookConfiguration.
const mutatePath = "/mutate-pods"

// ServeOptions say where the server finds its files and where it listens.
type ServeOptions struct {
	// ConfigPath is reloaded when it changes. Without one, the defaults hold.
	ConfigPath string
	// CertDir holds tls.crt and tls.key, which are reloaded too.
	CertDir string
	// Address is for the API server, over TLS.
	Address string
	// HealthAddress serves /healthz and /readyz.
	HealthAddress string
	// DrainTime is how long the server goes on after it was told to stop.
	DrainTime time.Duration
	// Cluster is the API server, for the relay. Without one, none runs.
	Cluster *rest.Config
	// RelayNamespaces limits the relay to those; with none it serves all.
	RelayNamespaces []string
	Log             logr.Logger
}

// Serve runs the webhook and the relay until ctx ends. Admission itself never calls the API server.
func Serve(ctx context.Context, options ServeOptions) error {
	config := &liveConfig{path: options.ConfigPath}
	if err := config.apply(readSnapshot(config.path)); err != nil {
		return err
	}
	pair, err := certs.Load(options.CertDir)
	if err != nil {
		return err
	}
	address, err := net.ResolveTCPAddr("tcp", options.Address)
	if err != nil || address.Port == 0 {
		return fmt.Errorf("%q is not an address to listen on; write it like :9443", options.Address)
	}
	host, _, _ := net.SplitHostPort(options.Address) // It has just been resolved.
	server := ctrlwebhook.NewServer(ctrlwebhook.Options{
		Host: host,
		Port: address.Port,
		TLSOpts: []func(*tls.Config){func(c *tls.Config) {
			// The API server speaks HTTP/1.1 to a Service.
			c.GetCertificate, c.NextProtos = pair.GetCertificate, []string{"http/1.1"}
		}},
	})
	server.Register(mutatePath, closeWhenDraining(ctx, &admission.Webhook{Handler: handler{config.current.Load, options.RelayNamespaces}}))

	// The API server keeps calling until it hears that this Pod is going, so
	// the servers' context ends some time after the caller's.
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() {
		options.Log.Info("draining", "for", options.DrainTime.String())
		time.AfterFunc(options.DrainTime, stop)
	})()

	group, running := errgroup.WithContext(running)
	group.Go(func() error { return server.Start(running) })
	group.Go(func() error { return pair.Follow(running) })
	if options.Cluster != nil {
		group.Go(func() error { return relay.Run(running, options.Cluster, options.RelayNamespaces, options.Log) })
	}
	group.Go(func() error {
		return serveHealth(running, options.HealthAddress, func(request *http.Request) error {
			if ctx.Err() != nil {
				return errors.New("draining")
			}
			return errors.Join(pair.Check(time.Now()), server.StartedChecker()(request))
		})
	})
	config.follow(running, options.Log)
	return group.Wait()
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

// serveHealth puts the reason for not being ready into the reply, where the Pod's events show it.
func serveHealth(ctx context.Context, address string, ready healthz.Checker) error {
	mux := http.NewServeMux()
	for path, check := range map[string]healthz.Checker{"/healthz": healthz.Ping, "/readyz": ready} {
		mux.HandleFunc(path, func(w http.ResponseWriter, request *http.Request) {
			if err := check(request); err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
				return
			}
			fmt.Fprintln(w, "ok")
		})
	}
	server := &http.Server{Addr: address, Handler: mux, ReadHeaderTimeout: 5 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
