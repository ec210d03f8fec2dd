package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/webhook"
)

func serveCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run one of the servers",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("name a server: webhook, cluster-source, workers or pools")
		},
	}
	command.AddCommand(webhookCommand(), clusterSourceCommand(), workersCommand(), poolsCommand())
	return command
}

// server makes the RunE of a command that logs JSON and runs until SIGTERM.
func server(run func(ctx context.Context, log logr.Logger) error) func(*cobra.Command, []string) error {
	return action(func(command *cobra.Command, _ []string) error {
		log := logr.FromSlogHandler(slog.NewJSONHandler(command.ErrOrStderr(), nil))
		ctrllog.SetLogger(log)
		klog.SetLogger(log)
		ctx, stop := signal.NotifyContext(command.Context(), syscall.SIGTERM, os.Interrupt)
		defer stop()
		return run(ctx, log)
	})
}

func webhookCommand() *cobra.Command {
	var (
		options     webhook.ServeOptions
		leaderElect bool
	)
	command := &cobra.Command{
		Use:   "webhook",
		Short: "Inject the gate and node selectors into Pods as they are created",
		Args:  cobra.NoArgs,
	}
	cluster := addClusterFlags(command)
	command.PreRunE = func(*cobra.Command, []string) (err error) {
		if options.TopologyLabels, err = gres.ParseTopologyLabels(options.TopologyLabels); err != nil {
			return fmt.Errorf("--topology-labels: %w", err)
		}
		options.RelayNamespaces, err = kube.ParseNamespaces(options.RelayNamespaces)
		return err
	}
	command.RunE = server(func(ctx context.Context, log logr.Logger) error {
		config, namespace, err := cluster.load()
		if clientcmd.IsEmptyConfig(err) {
			log.Info("there is no kubeconfig and no service account token, so the relay does not run")
		} else if err != nil {
			return err
		}
		options.Log, options.Cluster = log, config
		if leaderElect {
			options.LeaseNamespace = namespace
		}
		return webhook.Serve(ctx, options)
	})
	flags := command.Flags()
	flags.StringVar(&options.ConfigPath, "config", "", "the configuration file, reloaded when it changes")
	flags.StringVar(&options.CertDir, "cert-dir", "/etc/slurmgate/tls", "the directory with tls.crt and tls.key")
	flags.StringVar(&options.Address, "bind-address", ":9443", "where to serve the API server")
	flags.StringVar(&options.HealthAddress, "health-probe-bind-address", ":8081", "where to serve /healthz and /readyz")
	flags.StringVar(&options.MetricsAddress, "metrics-bind-address", ":8080", "where to serve /metrics; 0 for nowhere")
	flags.StringSliceVar(&options.RelayNamespaces, "relay-namespaces", nil, "the only namespaces in which the relay reads and annotates (default: all)")
	flags.StringSliceVar(&options.TopologyLabels, "topology-labels", nil, "the keys of the Node labels that name a worker's switches, from the top to the leaf (default: Topograph's and the clouds')")
	flags.BoolVar(&leaderElect, "leader-elect", true, "annotate Pods and copy ConfigMaps only while holding the Lease slurmgate-relay, in the Pod's or the kubeconfig's namespace")
	flags.DurationVar(&options.DrainTime, "drain-time", 10*time.Second, "how long to go on serving after SIGTERM")
	return command
}
