package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slurmgate/slurmgate/internal/controller/reconfigure"
)

// prepareTimeout is how long an API server that is away can delay slurmctld's start.
const prepareTimeout = 10 * time.Second

func prepareWorkersCommand() *cobra.Command {
	o := reconfigure.Options{Clock: clock.RealClock{}}
	command := &cobra.Command{
		Use: "prepare-workers", Hidden: true, Args: cobra.NoArgs,
		Short: "Copy this program for the worker controller, and let through an edit that has waited for a restart",
	}
	cluster := addClusterFlags(command)
	target := command.Flags().String("install", "", "the file to copy this program to")
	command.Flags().StringVar(&o.File, "reconfigure", "", "as for serve workers")
	command.Flags().StringVar(&o.Pod, "pod", "", "as for serve workers")
	cobra.CheckErr(command.MarkFlagRequired("install"))
	command.MarkFlagsRequiredTogether("reconfigure", "pod")
	command.RunE = server(func(ctx context.Context, log logr.Logger) error {
		installed := make(chan error)
		go func() { installed <- installSelf(*target) }()
		if o.Log = log; o.File != "" {
			if err := publishAtStart(ctx, cluster, o); err != nil {
				log.Error(err, "slurmctld starts with the files that were accepted before")
			}
		}
		return <-installed
	})
	return command
}

func publishAtStart(ctx context.Context, cluster *clusterFlags, o reconfigure.Options) error {
	config, namespace, err := cluster.load()
	if err != nil {
		return err
	}
	config.Timeout, o.Namespace = prepareTimeout, namespace
	c, err := client.New(config, client.Options{})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, prepareTimeout)
	defer cancel()
	return reconfigure.AtStart(ctx, c, o)
}

// installSelf may run again over its own copy, since the kubelet repeats init containers when it makes a Pod's sandbox anew.
func installSelf(target string) error {
	source, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer source.Close()
	file, err := os.Create(target + ".new") //nolint:gosec // The webhook names the file.
	if err != nil {
		return err
	}
	_, err = io.Copy(file, source)
	if err := errors.Join(err, file.Chmod(0o755), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), target)
}
