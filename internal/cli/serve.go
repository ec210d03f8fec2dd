package cli

import (
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/slurmgate/slurmgate/webhook"
)

func serveCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run one of the servers",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return errors.New("name a server: webhook") },
	}
	command.AddCommand(webhookCommand())
	return command
}

func webhookCommand() *cobra.Command {
	var options webhook.ServeOptions
	command := &cobra.Command{
		Use:   "webhook",
		Short: "Inject the gate and node selectors into Pods as they are created",
		Args:  cobra.NoArgs,
		RunE: action(func(command *cobra.Command, _ []string) error {
			options.Log = logr.FromSlogHandler(slog.NewJSONHandler(command.ErrOrStderr(), nil))
			ctrllog.SetLogger(options.Log)
			ctx, stop := signal.NotifyContext(command.Context(), syscall.SIGTERM, os.Interrupt)
			defer stop()
			return webhook.Serve(ctx, options)
		}),
	}
	flags := command.Flags()
	flags.StringVar(&options.ConfigPath, "config", "", "the configuration file, reloaded when it changes")
	flags.StringVar(&options.CertDir, "cert-dir", "/etc/slurmgate/tls", "the folder with tls.crt and tls.key")
	flags.StringVar(&options.Address, "bind-address", ":9443", "where to serve the API server")
	flags.StringVar(&options.HealthAddress, "health-probe-bind-address", ":8081", "where to serve /healthz and /readyz")
	flags.DurationVar(&options.DrainTime, "drain-time", 10*time.Second, "how long to go on serving after SIGTERM")
	return command
}
