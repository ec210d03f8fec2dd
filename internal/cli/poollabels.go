package cli

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/hardware"
	"github.com/slurmgate/slurmgate/internal/nodelabels"
	"github.com/slurmgate/slurmgate/internal/pools/machine"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
)

func poolLabelsCommand() *cobra.Command {
	var (
		words                       machine.Words
		target, slurmConf, gpuTable string
	)
	command := &cobra.Command{
		Use:   "pool-labels --for aws|azure|cluster-api|karpenter",
		Short: "Print what lets another autoscaler grow a pool from zero",
		Long: "Print the tags or fields that tell an autoscaler which labels a pool's nodes will get,\n" +
			"so that it grows an empty pool for Pods with slurm.* annotations.",
		Example: "  slurmgate pool-labels --gpu a100 --gpu-count 2 --cuda 12.4 --for aws",
		Args:    cobra.NoArgs,
	}
	output, flags := addOutputFlag(command, formatText, formatJSON, formatYAML), command.Flags()
	flags.StringVar(&target, "for", "", "the autoscaler: aws, azure, cluster-api or karpenter")
	flags.StringVar(&words.GPU, "gpu", "", "the GPUs' model, or their vendor")
	flags.StringVar(&words.GPUCount, "gpu-count", "", "how many a node has (default 1)")
	flags.StringVar(&words.GPUMemory, "gpu-memory", "", "each one's nominal size (default: the model's smallest)")
	flags.StringVar(&words.CUDA, "cuda", "", "the highest version that the driver runs")
	flags.StringArrayVar(&words.Storage, "storage", nil, "kinds of storage, as in slurm.storage")
	flags.StringArrayVar(&words.Network, "network", nil, "kinds of network, as in slurm.network")
	flags.StringVar(&words.Locality, "locality", "", "edge, cloud or on-prem (default: cloud for aws and azure)")
	flags.StringArrayVar(&words.Partition, "partition", nil, "partitions, as [cluster/]name")
	flags.StringArrayVar(&words.Labels, "labels", nil, "more labels, as key=value")
	flags.StringArrayVar(&words.Taints, "taints", nil, "taints, as key=value:Effect")
	flags.StringVar(&slurmConf, "slurm-conf", "", "a slurm.conf, to add the partitions that a worker there would join")
	flags.StringVar(&gpuTable, "gpu-table", "", "a file with more GPU models")
	cobra.CheckErr(errors.Join(command.MarkFlagRequired("for"),
		command.RegisterFlagCompletionFunc("for", cobra.FixedCompletions([]string{"aws", "azure", "cluster-api", "karpenter"}, cobra.ShellCompDirectiveNoFileComp))))

	command.RunE = func(command *cobra.Command, _ []string) error {
		autoscaler, err := labels.ParseWord(target, machine.Autoscalers)
		if err != nil {
			return fmt.Errorf("--for: %w", err)
		}
		catalog, err := hardware.Load(gpuTable).Current()
		if err != nil {
			return failure{err}
		}
		if words.Locality == "" && (autoscaler == machine.AWS || autoscaler == machine.Azure) {
			words.Locality = string(labels.Cloud)
		}
		words.SelfLabelled = autoscaler == machine.Karpenter
		m, err := machine.Parse(words, catalog)
		if err != nil {
			return err
		}
		for _, warning := range m.Warnings {
			report(command.ErrOrStderr(), "warning: ", "--"+warning)
		}
		return action(func(*cobra.Command, []string) error {
			if err := addPartitions(m, slurmConf); err != nil {
				return err
			}
			return declare(command.OutOrStdout(), output.format, m, autoscaler)
		})(command, nil)
	}
	return command
}

func addPartitions(m machine.Machine, slurmConf string) error {
	if slurmConf == "" {
		return nil
	}
	config := conf.ParseForLabels(slurmConf, conf.OpenFile)
	if len(config.Errors) > 0 {
		return errors.New(config.Errors[0].String())
	}
	layout, err := config.Layout()
	if err != nil {
		return err
	}
	node := &corev1.Node{}
	node.Labels = m.AllLabels()
	nodelabels.ForecastOf(layout).Apply(node)
	maps.Copy(m.Detected, node.Labels)
	return nil
}

// declare writes tags as lines of key=value, and a patch as YAML.
func declare(w io.Writer, f format, m machine.Machine, autoscaler machine.Autoscaler) error {
	if autoscaler == machine.AWS || autoscaler == machine.Azure {
		tags, err := m.Tags(autoscaler)
		if err != nil {
			return err
		}
		return write(w, f, tags, func(w io.Writer, tags map[string]string) {
			for _, key := range slices.Sorted(maps.Keys(tags)) {
				fmt.Fprintf(w, "%s=%s\n", key, tags[key])
			}
		})
	}
	if f == formatText {
		f = formatYAML
	}
	if autoscaler == machine.ClusterAPI {
		return write(w, f, m.MachineDeployment(), nil)
	}
	return write(w, f, m.NodePool(), nil)
}
