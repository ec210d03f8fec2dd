package cli

import (
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/slurmgate/slurmgate/internal/slurm/conf"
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
	command := &cobra.Command{
		Use:   "check FILE",
		Short: "Check a slurm.conf as the gate does",
		Long: `Check a slurm.conf and its includes as the gate does. Errors are what every
Slurm release refuses; they give exit code 1. FILE may be - for standard input.`,
		Example: "  slurmgate check /etc/slurm/slurm.conf -o json",
		Args:    cobra.ExactArgs(1),
	}
	output := addOutputFlag(command, formatText, formatJSON)
	command.RunE = action(func(command *cobra.Command, args []string) (err error) {
		result := check(args[0], command.InOrStdin())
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

func check(file string, stdin io.Reader) checkReport {
	config := conf.Parse(file, func(path string) (io.ReadCloser, error) {
		switch {
		case path != filepath.Clean(file):
			return conf.OpenFile(path)
		case file == "-":
			return io.NopCloser(stdin), nil
		}
		return os.Open(path) //nolint:gosec // The user names the file, which may well be a pipe.
	})
	partitions, err := config.Partitions()
	if err != nil {
		config.Warnings = append(config.Warnings, conf.Finding{File: file, Message: err.Error()})
	}
	result := checkReport{
		Cluster:     config.Cluster,
		Controllers: []string{},
		Partitions:  partitions,
		Errors:      append([]conf.Finding{}, config.Errors...),
		Warnings:    append([]conf.Finding{}, config.Warnings...),
	}
	for _, controller := range config.Controllers {
		result.Controllers = append(result.Controllers, controller.String())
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
	if len(r.Errors) > 0 {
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
