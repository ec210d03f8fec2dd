package cli

import (
	"context"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/controller/nodefeatures"
)

func clusterSourceCommand() *cobra.Command {
	var (
		o   nodefeatures.Options
		one nodefeatures.Cluster
	)
	command := &cobra.Command{
		Use:   "cluster-source",
		Short: "Label nodes from the node config, storage Pods and Slurm's partitions",
		Args:  cobra.NoArgs,
	}
	cluster := addClusterFlags(command)
	cluster.addNamespace(command, "where to keep the NodeFeatures and the lease (default: the Pod's own)")
	flags := command.Flags()
	flags.BoolVar(&o.LeaderElect, "leader-elect", true, "publish only while holding the lease")
	flags.StringVar(&o.Owner, "owner", "", "a ClusterRole whose deletion deletes all that was published")
	flags.StringVar(&o.MetricsAddress, "metrics-bind-address", ":8080", "where to serve /metrics; 0 for nowhere")
	flags.StringVar(&o.HealthAddress, "health-probe-bind-address", ":8081", "where to serve /healthz and /readyz; 0 for nowhere")
	clustersFile := addInputFlags(command, &o)
	flags.StringSliceVar(&o.StorageNamespaces, "storage-namespaces", nil, "where to look for storage Pods")
	flags.StringVar(&o.StorageSelector, "storage-selector", nodefeatures.DefaultStorageSelector, "the labels of a storage Pod")
	flags.BoolVar(&o.Skippy, "skippy", false, "also give skippy-daemon's storage and locality labels")
	flags.StringVar(&one.SlurmConf, "slurm-conf", "", "the ConfigMap of a Slurm cluster's slurm.conf, as [namespace/]name")
	flags.StringVar(&one.Endpoint, "endpoint", "", "the URL of its slurmrestd")
	flags.StringVar(&one.Sock, "sock", "", "the Unix socket of its slurmrestd")
	flags.StringVar(&one.UserName, "user-name", "", "the user to be there")
	flags.StringVar(&one.TokenFile, "token-file", "", "the file with that user's token, read for each update")
	flags.StringVar(&one.CAFile, "ca-file", "", "the certificates to trust there (default: the system's)")
	flags.StringVar(&one.Name, "cluster-name", "", "its name in labels (default: its ClusterName)")

	command.PreRunE = func(*cobra.Command, []string) error {
		if one != (nodefeatures.Cluster{}) {
			o.Clusters = append(o.Clusters, one)
		}
		o.Namespace = "default" // Until the kubeconfig is read.
		return o.Check()
	}
	command.RunE = server(func(ctx context.Context, log logr.Logger) error {
		more, err := nodefeatures.ReadClusters(*clustersFile)
		if err != nil {
			return err
		}
		config, namespace, err := cluster.load()
		if err != nil {
			return err
		}
		o.Namespace, o.Clusters = namespace, append(more, o.Clusters...)
		return nodefeatures.Run(ctx, config, o, log)
	})
	return command
}

// addInputFlags adds those that the cluster source shares with the node pools, and returns the value of --clusters.
func addInputFlags(command *cobra.Command, o *nodefeatures.Options) *string {
	flags := command.Flags()
	flags.StringVar(&o.NodeConfig, "node-config", "slurmgate-nodes", "the ConfigMap of the node config, as [namespace/]name")
	flags.StringVar(&o.Prefix, "prefix", labels.Prefix, "for the node config's names that have none")
	flags.DurationVar(&o.UpdateInterval, "update-interval", 30*time.Second, "how often to ask slurmrestd")
	return flags.String("clusters", "", "a file that lists Slurm clusters")
}
