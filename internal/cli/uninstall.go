package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/slurmgate/slurmgate/internal/installation"
)

func uninstallSourceCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "uninstall-source",
		Short: "Remove the node source's files, and so its labels, from every node",
		Long:  "Have the node source's DaemonSet remove its files, and so its labels, from every\nnode. helm uninstall runs this; run it yourself before kubectl delete.",
		Args:  cobra.NoArgs,
	}
	cluster := addClusterFlags(command)
	namespace := command.Flags().StringP("namespace", "n", "slurmgate-system", "slurmgate's namespace")
	timeout := command.Flags().Duration("timeout", 2*time.Minute, "how long to wait for nodes that are down")
	command.RunE = action(func(command *cobra.Command, _ []string) error {
		client, _, err := cluster.connect()
		if err != nil {
			return err
		}
		// Neither of these may block an uninstall.
		switch left, err := installation.UninstallSource(command.Context(), client, *namespace, *timeout); {
		case errors.Is(err, installation.ErrNoSource):
			report(command.ErrOrStderr(), "warning: ", err.Error())
		case left > 0:
			report(command.ErrOrStderr(), "warning: ", fmt.Sprintf("%d nodes have not answered; their labels expire within an hour, and their file stays", left))
		default:
			return err
		}
		return nil
	})
	return command
}
