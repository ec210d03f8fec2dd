package cli

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/lint"
)

// checkReport is the output of check -o json. No list in it is ever null.
type checkReport struct {
	Cluster     string              `json:"cluster"`
	Controllers []string            `json:"controllers"`
	Partitions  map[string][]string `json:"partitions"`
	Errors      []conf.Finding      `json:"errors"`
	Warnings    []conf.Finding      `json:"warnings"`
}

func checkCommand() *cobra.Command {
	var (
		version string
		release lint.Release
	)
	command := &cobra.Command{
		Use:   "check FILE",
		Short: "Check Slurm's configuration against its keys and values",
		Long: `Check slurm.conf, its includes, and the cgroup.conf, gres.conf, topology.conf and
topology.yaml beside it. Errors are what every Slurm release refuses, or the one
that --slurm-version names; they give exit code 1. FILE is one of these files, their
directory, a manifest with a ConfigMap that has a slurm.conf, or - for standard input.`,
		Example: "  slurmgate check /etc/slurm --slurm-version 24.11\n  kubectl get configmap slurm-conf -o yaml | slurmgate check - -o json",
		Args:    cobra.ExactArgs(1),
	}
	command.Flags().StringVar(&version, "slurm-version", "", "judge for one release, such as 24.11 or 24.11.5 (default: any from 22.05 on)")
	output := addOutputFlag(command, formatText, formatJSON)
	command.PreRunE = func(*cobra.Command, []string) (err error) {
		if version == "" {
			return nil
		}
		if release, err = lint.ParseRelease(version); err != nil {
			return fmt.Errorf("--slurm-version: %w", err)
		}
		return nil
	}
	command.RunE = action(func(command *cobra.Command, args []string) error {
		inputs, err := readCheckInputs(args[0], command.InOrStdin())
		if err != nil {
			return err
		}
		result := check(inputs, release)
		if output.format == formatJSON {
			err = writeJSON(command.OutOrStdout(), result)
		} else {
			err = result.writeText(command.OutOrStdout(), command.ErrOrStderr())
		}
		if err == nil && len(result.Errors) > 0 {
			return errReported
		}
		return err
	})
	return command
}

// check describes the cluster of the first input, and has the findings of all.
func check(inputs []checkInput, release lint.Release) checkReport {
	result := checkReport{Controllers: []string{}, Errors: []conf.Finding{}, Warnings: []conf.Finding{}}
	for i, input := range inputs {
		config := lint.Parse(input.path, input.open, release)
		if i == 0 {
			var err error
			if result.Partitions, err = config.Partitions(); err != nil {
				config.Warnings = append(config.Warnings, conf.Finding{File: input.path, Message: err.Error()})
			}
			result.Cluster = config.Cluster
			for _, controller := range config.Controllers {
				result.Controllers = append(result.Controllers, controller.String())
			}
		}
		result.Errors, result.Warnings = append(result.Errors, config.Errors...), append(result.Warnings, config.Warnings...)
	}
	return result
}

func (r checkReport) writeText(stdout, stderr io.Writer) error {
	for _, warning := range r.Warnings {
		fmt.Fprintln(stderr, "warning:", warning)
	}
	for _, finding := range r.Errors {
		fmt.Fprintln(stderr, "error:", finding)
	}
	if len(r.Errors) > 0 || len(r.Controllers) == 0 && r.Cluster == "" {
		return nil
	}
	table := tabwriter.NewWriter(stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "Cluster:\t%s\nControllers:\t%s\n", r.Cluster, strings.Join(r.Controllers, ", "))
	if len(r.Partitions) > 0 {
		fmt.Fprint(table, "\nPARTITION\tNODES\n")
	}
	for _, name := range slices.Sorted(maps.Keys(r.Partitions)) {
		fmt.Fprintf(table, "%s\t%d\n", name, len(r.Partitions[name]))
	}
	return table.Flush()
}
