package cli

import (
	"context"
	"os"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/slurmgate/slurmgate/internal/controller/nodefeatures"
	"github.com/slurmgate/slurmgate/internal/hardware"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/pools"
	"github.com/slurmgate/slurmgate/internal/pools/cherry"
	"github.com/slurmgate/slurmgate/internal/pools/config"
)

func poolsCommand() *cobra.Command {
	var (
		o        = pools.Options{Timing: pools.DefaultTiming}
		source   = config.Source{Getenv: os.Getenv}
		inputs   = nodefeatures.Options{StorageSelector: nodefeatures.DefaultStorageSelector}
		nodes    []string
		gpuTable string
	)
	command := &cobra.Command{
		Use:   "pools",
		Short: "Give Cluster Autoscaler node pools on Cherry Servers",
		Long: "Serve Cluster Autoscaler's externalgrpc protocol, with node pools on Cherry Servers that grow from zero.\n" +
			"The environment holds CHERRY_AUTH_TOKEN, and for cloud-init BOOTSTRAP_TOKEN_ID and BOOTSTRAP_TOKEN_SECRET.",
		Args: cobra.NoArgs,
	}
	cluster := addClusterFlags(command)
	cluster.addNamespace(command, "where to store pending orders and deletions (default: the Pod's own)")
	flags := command.Flags()
	flags.StringVar(&source.Path, "cloud-config", "", "the INI file that describes the pools")
	flags.StringArrayVar(&nodes, "nodes", nil, "a pool, as MIN:MAX:NAME; repeatable")
	flags.StringVar(&source.ClusterName, "cluster-name", "", "for sections without a cluster-name")
	flags.StringVar(&gpuTable, "gpu-table", "", "a file with more GPU models")
	flags.StringVar(&o.APIURL, "api-url", cherry.DefaultURL, "Cherry Servers' API")
	flags.StringVar(&o.Address, "bind-address", "127.0.0.1:8086", "where to serve the autoscaler; any but a loopback address needs --cert-dir")
	flags.StringVar(&o.CertDir, "cert-dir", "", "the directory with tls.crt, tls.key and the clients' ca.crt")
	flags.StringVar(&o.MetricsAddress, "metrics-bind-address", ":8080", "where to serve /metrics; 0 for nowhere")
	flags.StringVar(&o.HealthAddress, "health-probe-bind-address", ":8081", "where to serve /healthz and /readyz; 0 for nowhere")
	flags.DurationVar(&o.LabelTimeout, "label-timeout", 5*time.Minute, "how long a new node may lack its labels before an Event says which")
	clustersFile := addInputFlags(command, &inputs)
	cobra.CheckErr(command.MarkFlagRequired("cloud-config"))

	command.PreRunE = func(*cobra.Command, []string) (err error) {
		if source.Sizes, err = config.ParseSizes(nodes); err != nil {
			return err
		}
		return o.Check()
	}
	command.RunE = server(func(ctx context.Context, log logr.Logger) (err error) {
		if source.Catalog, err = hardware.Load(gpuTable).Current(); err != nil {
			return err
		}
		if o.Config, err = config.Load(source); err != nil {
			return err
		}
		if inputs.Clusters, err = nodefeatures.ReadClusters(*clustersFile); err != nil {
			return err
		}
		switch rest, namespace, err := cluster.load(); {
		case clientcmd.IsEmptyConfig(err):
			log.Info("there is no kubeconfig and no service account token, so no taint is removed, no partition is known, and a restart forgets pending orders and deletions")
		case err != nil:
			return err
		default:
			if o.Manager, err = kube.NewManager(rest, manager.Options{Logger: log}); err != nil {
				return err
			}
			o.Namespace, inputs.Namespace = namespace, namespace
			if o.Forecast, err = nodefeatures.SetupForecast(ctx, o.Manager, inputs, clock.RealClock{}); err != nil {
				return err
			}
		}
		return pools.Run(ctx, o, log)
	})
	return command
}
