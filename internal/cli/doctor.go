package cli

import (
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/slurmgate/slurmgate/internal/cli/doctor"
)

func doctorCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check an installation from end to end",
		Long:  "Check an installation from end to end. It changes nothing, and reads no Secret.\nThe exit code is 1 if a check fails.",
		Args:  cobra.NoArgs,
	}
	cluster := addClusterFlags(command)
	cluster.addNamespace(command, "where to check the Slurm Pods (default: everywhere), and to try a Pod without creating it (default: the context's)")
	output := addOutputFlag(command, formatText, formatJSON, formatYAML)
	command.RunE = action(func(command *cobra.Command, _ []string) error {
		client, exec, namespace, err := cluster.connectWithExec()
		if err != nil {
			return err
		}
		results, err := doctor.Examine(command.Context(), client, doctor.Options{Namespace: namespace, AllNamespaces: !command.Flags().Changed("namespace"), Exec: exec})
		if err != nil {
			return err
		}
		if err := write(command.OutOrStdout(), output.format, results, writeResults); err != nil {
			return err
		}
		if slices.ContainsFunc(results, func(r doctor.Result) bool { return r.Status == doctor.Failed }) {
			return errReported
		}
		return nil
	})
	return command
}

func writeResults(w io.Writer, results []doctor.Result) {
	colours := map[doctor.Status]colour{doctor.OK: green, doctor.Warning: yellow, doctor.Failed: red}
	for _, r := range results {
		fmt.Fprintf(w, "%s  %-17s  %s\n", paint(w, colours[r.Status], fmt.Sprintf("%-7s", r.Status)), r.Check, printable(r.Message))
		if r.Fix != "" {
			fmt.Fprintf(w, "%28sfix: %s\n", "", printable(r.Fix))
		}
	}
}
