// Package cli is the command line of slurmgate.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slurmgate/slurmgate/internal/version"
)

// Exit codes.
const (
	exitOK      = 0
	exitFinding = 1
	exitUsage   = 2
)

// failure is an error from doing what was asked. Every other error is bad usage.
type failure struct{ error }

// errReported is the failure of a command that has already said what it found.
var errReported = errors.New("reported")

// Run runs a command line, whose first word is the program, and returns the exit code.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:           "slurmgate",
		Short:         "Run Slurm on Kubernetes with one Pod annotation",
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if filepath.Base(args[0]) == "kubectl-slurmgate" {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl slurmgate"}
	}
	root.AddCommand(injectCommand(), checkCommand(), statusCommand(), explainCommand(), nodesCommand(), doctorCommand(), poolLabelsCommand(), uninstallSourceCommand(), makeKeysCommand(), prepareWorkersCommand(), guardDatabaseCommand(), serveCommand())
	root.SetArgs(args[1:])
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	command, err := root.ExecuteContextC(ctx)
	failed, isFailure := errors.AsType[failure](err)
	switch {
	case err == nil:
		return exitOK
	case !isFailure:
		fmt.Fprintf(stderr, "error: %v\nRun %q for usage.\n", strings.TrimSpace(err.Error()), command.CommandPath()+" --help")
		return exitUsage
	case !errors.Is(failed.error, errReported):
		report(stderr, "error: ", err.Error())
	}
	return exitFinding
}

// action makes a RunE whose errors are failures.
func action(run func(command *cobra.Command, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		if err := run(command, args); err != nil {
			return failure{err}
		}
		return nil
	}
}

// report writes each line of a message after a prefix.
func report(w io.Writer, prefix, message string) {
	for line := range strings.SplitSeq(message, "\n") {
		fmt.Fprintln(w, prefix+line)
	}
}
