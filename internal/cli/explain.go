package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/internal/cli/explain"
)

func explainCommand() *cobra.Command {
	var target explain.Target
	command := &cobra.Command{
		Use:     "explain POD | KIND/NAME",
		Short:   "Say why a Slurm Pod is not running or takes no jobs, and what to do",
		Long:    "Say why a Slurm Pod, or a workload's Pods, are not running, why a worker takes no jobs,\nor which jobs a terminating one waits for, and what to do. The exit code is 0 if all is well, and 1 if not.",
		Example: "  slurmgate explain worker-0 -n slurm\n  slurmgate explain statefulset/worker -o json",
		Args: cobra.MatchAll(cobra.RangeArgs(1, 2), func(_ *cobra.Command, args []string) (err error) {
			target, err = explain.ParseTarget(args)
			return err
		}),
	}
	cluster := addClusterFlags(command)
	cluster.addNamespace(command, "the namespace (default: the context's)")
	output := addOutputFlag(command, formatText, formatJSON, formatYAML)
	command.ValidArgsFunction = func(command *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		if client, namespace, err := cluster.connect(); err == nil && len(args) == 0 {
			if pods, err := client.CoreV1().Pods(namespace).List(command.Context(), metav1.ListOptions{}); err == nil {
				for _, pod := range pods.Items {
					names = append(names, pod.Name)
				}
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
	command.RunE = action(func(command *cobra.Command, _ []string) error {
		client, exec, namespace, err := cluster.connectWithExec()
		if err != nil {
			return err
		}
		findings, err := (&explain.Explainer{Client: client, Namespace: namespace, Exec: exec}).Explain(command.Context(), target)
		if err != nil {
			return err
		}
		if err := write(command.OutOrStdout(), output.format, findings, writeFindings); err != nil {
			return err
		}
		if slices.ContainsFunc(findings, func(f explain.Finding) bool { return !f.Fine() }) {
			return errReported
		}
		return nil
	})
	return command
}

func writeFindings(w io.Writer, findings []explain.Finding) {
	for _, f := range findings {
		c := red
		if f.Fine() {
			c = green
		}
		fmt.Fprintf(w, "%s: %s: %s\n", f.Object, paint(w, c, string(f.Reason)), printable(f.Message))
		for _, detail := range f.Details {
			fmt.Fprintln(w, "  -", printable(detail))
		}
		if f.Fix != "" {
			fmt.Fprintln(w, "  fix:", printable(f.Fix))
		}
	}
}

// printable keeps a Pod's log from sending control codes to the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
