package cli

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/cli/status"
)

func statusCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "status",
		Short:   "List the workers, with their state in Slurm and their jobs",
		Long:    "List the worker Pods, with their state in Slurm and their jobs. It needs only to read Pods,\non which the worker controller (" + annotations.ManageWorkers + ") keeps all of this. Without one, it still\nsays which workers are failing, as far as the Pods and their Events tell.\nBelow the list is the version of slurm.conf that is in effect, if you may read ConfigMaps.",
		Example: "  slurmgate status -n slurm --watch\n  slurmgate status -A -o json",
		Args:    cobra.NoArgs,
	}
	cluster := addClusterFlags(command)
	cluster.addNamespace(command, "the namespace (default: the context's)")
	all := command.Flags().BoolP("all-namespaces", "A", false, "list the workers of every namespace")
	watch := command.Flags().BoolP("watch", "w", false, "after the list, print each worker again when it changes")
	onlyConfig := command.Flags().Bool("config", false, "show only which version of the configuration is in effect, and what waits")
	command.MarkFlagsMutuallyExclusive("config", "watch")
	output := addOutputFlag(command, formatText, formatWide, formatJSON, formatYAML)
	command.RunE = action(func(command *cobra.Command, _ []string) error {
		config, namespace, err := cluster.interactive()
		if err != nil {
			return err
		}
		if *watch {
			// The timeout would end each watch.
			config.Timeout = 0
		}
		client, err := kubernetes.NewForConfig(config)
		if err != nil {
			return err
		}
		if *all {
			namespace = metav1.NamespaceAll
		}
		p := &statusPrinter{out: command.OutOrStdout(), notes: command.ErrOrStderr(), format: output.format, namespace: namespace, stream: *watch, noted: map[string]bool{}}
		var configs []status.Config
		if *onlyConfig || !*watch && (output.format == formatText || output.format == formatWide) {
			if configs, err = status.Configs(command.Context(), client, namespace); err != nil {
				return err
			}
		}
		switch {
		case *onlyConfig:
			if len(configs) == 0 {
				p.note("no worker controller follows a ConfigMap that you may read; set " + annotations.ManageWorkers + `: "true" on the Pod of slurmctld`)
			}
			return write(p.out, p.format, configs, writeConfigs)
		case *watch:
			return status.Watch(command.Context(), client, namespace, p.print)
		}
		workers, err := status.List(command.Context(), client, namespace)
		if err != nil {
			return err
		}
		if err := p.print(workers); err != nil || len(configs) == 0 {
			return err
		}
		fmt.Fprintln(p.out)
		writeConfigs(p.out, configs)
		return nil
	})
	return command
}

// statusPrinter prints the header and each note once, however often it is called.
type statusPrinter struct {
	out, notes io.Writer
	format     format
	namespace  string
	// stream has each worker printed as a document of its own.
	stream bool

	noted map[string]bool
	// widths only grow, so that a watch's later rows line up with its first.
	widths []int
}

var unknownNotes = map[status.Unknown]struct{ reason, note string }{
	status.NotManaged: {"", "a worker is unknown until a worker controller has seen it; set " + annotations.ManageWorkers + `: "true" on the Pod of slurmctld`},
	status.NoController: {
		"no worker controller is active",
		"no worker controller is active, so what the Pods say may be out of date; slurmgate doctor says why",
	},
	status.SlurmUnreachable: {"slurmctld does not answer", "slurmctld does not answer the worker controller, so what the Pods say may be out of date"},
}

func (p *statusPrinter) print(workers []status.Worker) error {
	if err := p.write(workers); err != nil {
		return err
	}
	switch {
	case len(workers) > 0:
	case p.namespace == metav1.NamespaceAll:
		p.note("there are no worker Pods")
	default:
		p.note("there are no worker Pods in the namespace " + p.namespace + "; try -n or -A")
	}
	for _, w := range workers {
		p.note(unknownNotes[w.Unknown].note)
		if w.Unhealthy.Reason == api.OverCap {
			p.note("more workers have a fault than " + annotations.MaxUnhealthy + " lets drain, so some still take jobs; check that the monitor itself works")
		}
		if w.Failing != "" {
			p.note("some workers are failing; slurmgate explain POD says what to do")
		}
	}
	return nil
}

func (p *statusPrinter) note(text string) {
	if text != "" && !p.noted[text] {
		p.noted[text] = true
		report(p.notes, "warning: ", text)
	}
}

func (p *statusPrinter) write(workers []status.Worker) error {
	if !p.stream || p.format == formatText || p.format == formatWide {
		return write(p.out, p.format, workers, p.writeTable)
	}
	for _, w := range workers {
		if p.format == formatYAML {
			fmt.Fprintln(p.out, "---")
		}
		if err := write(p.out, p.format, w, nil); err != nil {
			return err
		}
	}
	return nil
}

func (p *statusPrinter) writeTable(out io.Writer, workers []status.Worker) {
	var rows [][]string
	add := func(namespace string, narrow, wide []string, reason string) {
		var row []string
		if p.namespace == metav1.NamespaceAll {
			row = append(row, namespace)
		}
		row = append(row, narrow...)
		if p.format == formatWide {
			row = append(row, wide...)
		}
		// The reason is last, because it can be long.
		rows = append(rows, append(row, reason))
	}
	if p.widths == nil && len(workers) > 0 {
		add("NAMESPACE", []string{"POD", "NODE", "STATE", "JOBS", "UNTIL"}, []string{"CLUSTER", "SLURM-NODE", "JOB-IDS"}, "REASON")
		p.widths = make([]int, len(rows[0]))
	}
	for _, w := range workers {
		jobs, until := jobCells(w)
		add(w.Namespace, []string{w.Pod, w.Node, stateCell(w), jobs, until}, []string{w.Cluster, w.SlurmNode, strings.Join(w.JobIDs, ",")}, reasonCell(w))
	}
	for _, row := range rows {
		for i, cell := range row {
			row[i] = printable(cmp.Or(cell, "-"))
			p.widths[i] = max(p.widths[i], utf8.RuneCountInString(row[i]))
		}
	}
	for _, row := range rows {
		line, last := "", len(row)-1
		for i, cell := range row[:last] {
			line += fmt.Sprintf("%-*s   ", p.widths[i], cell)
		}
		fmt.Fprintln(out, line+row[last])
	}
}

func stateCell(w status.Worker) string {
	switch {
	case w.Deleted:
		return "deleted"
	case w.Terminating:
		return string(w.State) + ",terminating"
	case w.State == status.StateUnknown && w.Failing != "":
		return string(w.State) + ",failing"
	case w.Elastic && w.State == api.StateStarting && w.SlurmNode != "":
		return "waking"
	}
	return string(w.State)
}

func jobCells(w status.Worker) (jobs, until string) {
	switch {
	case w.State == status.StateUnknown:
		return "", ""
	case w.Jobs == 0:
		return "0", ""
	case w.Until.IsZero():
		return strconv.Itoa(w.Jobs), "unlimited"
	}
	return strconv.Itoa(w.Jobs), w.Until.Local().Format(time.RFC3339)
}

func reasonCell(w status.Worker) string {
	var parts []string
	if w.Failing != "" {
		parts = append(parts, fmt.Sprintf("%s: %s", w.Failing, shorten(w.Failure)))
	}
	if w.LastState != "" {
		parts = append(parts, fmt.Sprintf("%s; it was %s", unknownNotes[w.Unknown].reason, w.LastState))
	}
	// The reason of a failed or a sick worker is its failure or its signal once more.
	if shown := w.Held == api.HeldForHealth && w.Unhealthy.Reason != "" || w.Held == api.HeldForEnding && w.Maintenance.Reason != ""; !shown && !strings.HasPrefix(w.Failure, w.Reason) {
		parts = append(parts, shorten(w.Reason))
	}
	if sign := w.Unhealthy; sign.Reason != "" {
		parts = append(parts, fmt.Sprintf("unhealthy (%s) since %s: %s", sign.Reason, sign.Since.Local().Format(time.RFC3339), shorten(sign.Message)))
	}
	if sign := w.Maintenance; sign.Reason != "" {
		parts = append(parts, fmt.Sprintf("notice (%s): %s", sign.Reason, shorten(sign.Message)))
	}
	if w.Outdated != "" {
		parts = append(parts, fmt.Sprintf("outdated (%s)", w.Outdated))
	}
	return strings.Join(parts, "; ")
}

// shorten keeps the start of a text's first line. An admin's reason may be a whole report.
func shorten(text string) string {
	const longest = 120
	text = strings.TrimSpace(text)
	line, _, _ := strings.Cut(text, "\n")
	if short := fmt.Sprintf("%.*s", longest, line); short != text {
		return short + "..."
	}
	return text
}
