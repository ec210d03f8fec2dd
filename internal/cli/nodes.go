package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8slabels "k8s.io/apimachinery/pkg/labels"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/internal/hardware"
	"github.com/slurmgate/slurmgate/internal/installation"
	"github.com/slurmgate/slurmgate/internal/placement"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

func nodesCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "nodes",
		Short:   "List the nodes' hardware",
		Long:    "List the nodes' hardware. The filters take the values of the slurm.* annotations,\nand keep the nodes that a Pod with those annotations could run on. The exit code is 1 if there is none.",
		Example: "  slurmgate nodes --gpu h100 --cuda 12\n  slurmgate nodes --partition gpu -o name",
		Args:    cobra.NoArgs,
	}
	cluster := addClusterFlags(command)
	cluster.addNamespace(command, "ignored, as nodes have none")
	output := addOutputFlag(command, formatText, formatWide, formatName, formatJSON, formatYAML)
	selector := command.Flags().StringP("selector", "l", "", "a label selector, as kubectl takes it")
	for _, rule := range placement.Rules {
		command.Flags().String(rule.Name, "", "as the annotation slurm."+rule.Name)
	}
	command.RunE = func(command *cobra.Command, _ []string) error {
		client, _, clusterErr := cluster.connect()
		catalog := hardware.Builtin()
		if clusterErr == nil && command.Flags().Changed("gpu") {
			catalog = installation.Catalog(command.Context(), client)
		}
		wanted, err := parseFilters(command, *selector, catalog)
		if err != nil {
			return err
		}
		return action(func(*cobra.Command, []string) error {
			if clusterErr != nil {
				return clusterErr
			}
			nodes, err := client.CoreV1().Nodes().List(command.Context(), metav1.ListOptions{LabelSelector: wanted.String()})
			if err != nil {
				return err
			}
			return listNodes(command.OutOrStdout(), output.format, nodes.Items)
		})(command, nil)
	}
	return command
}

func parseFilters(command *cobra.Command, selector string, catalog *hardware.Catalog) (k8slabels.Selector, error) {
	terms := slurm.SplitList(selector)
	for _, rule := range placement.Rules {
		if value := strings.TrimSpace(command.Flag(rule.Name).Value.String()); len(slurm.SplitList(value)) > 0 {
			requirements, err := rule.Parse(value, catalog)
			if err != nil {
				return nil, fmt.Errorf("--%s: %w", rule.Name, err)
			}
			terms = append(terms, slurm.SplitList(slurm.JoinList(requirements))...)
		}
	}
	return k8slabels.Parse(strings.Join(terms, ","))
}

// nodeRow is a node's hardware. What it lacks is left out.
type nodeRow struct {
	Name        string   `json:"name"`
	Detected    bool     `json:"detected"`
	GPUVendor   string   `json:"gpuVendor,omitempty"`
	GPUModel    string   `json:"gpuModel,omitempty"`
	GPUCount    int      `json:"gpuCount,omitempty"`
	GPUMemoryGB int      `json:"gpuMemoryGB,omitempty"`
	GPUDriver   string   `json:"gpuDriver,omitempty"`
	CUDA        string   `json:"cuda,omitempty"`
	Storage     []string `json:"storage,omitempty"`
	Network     []string `json:"network,omitempty"`
	Locality    string   `json:"locality,omitempty"`
	Partitions  []string `json:"partitions,omitempty"`
	Features    []string `json:"features,omitempty"`
}

func rowOf(node corev1.Node) nodeRow {
	text := func(key labels.Key) string { return node.Labels[string(key)] }
	number := func(key labels.Key) int {
		n, _ := strconv.Atoi(text(key)) // Zero is left out.
		return n
	}
	return nodeRow{
		Name: node.Name, Detected: text(labels.Detected) == labels.True,
		GPUVendor: text(labels.GPUVendor), GPUModel: text(labels.GPUModel), GPUCount: number(labels.GPUCount), GPUMemoryGB: number(labels.GPUMemory),
		GPUDriver: text(labels.GPUDriver), CUDA: text(labels.CUDAVersion), Locality: text(labels.Locality),
		Storage:    labels.Members(node.Labels, string(labels.StorageKind("").Key())),
		Network:    labels.Members(node.Labels, string(labels.NetworkKind("").Key())),
		Partitions: labels.Members(node.Labels, string(labels.Partition("", ""))),
		Features:   gres.Features(node.Labels),
	}
}

func listNodes(w io.Writer, f format, nodes []corev1.Node) error {
	rows := make([]nodeRow, len(nodes))
	for i, node := range nodes {
		rows[i] = rowOf(node)
	}
	err := write(w, f, rows, func(w io.Writer, rows []nodeRow) {
		if f != formatName {
			writeNodeTable(w, rows, f == formatWide)
			return
		}
		for _, row := range rows {
			fmt.Fprintln(w, "node/"+row.Name)
		}
	})
	if err == nil && len(rows) == 0 {
		return errors.New("no node matches")
	}
	return err
}

func writeNodeTable(w io.Writer, rows []nodeRow, wide bool) {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	defer table.Flush()
	line := func(cells ...string) {
		if !wide {
			cells = slices.Delete(cells, len(cells)-2, len(cells))
		}
		for i, cell := range cells {
			if cell == "" || cell == "0" || cell == "0G" {
				cells[i] = "-"
			}
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	for i, r := range rows {
		if i == 0 {
			line("NAME", "GPU", "COUNT", "MEMORY", "CUDA", "STORAGE", "NETWORK", "LOCALITY", "PARTITIONS", "DRIVER", "FEATURES")
		}
		gpu := cmp.Or(r.GPUModel, r.GPUVendor)
		if !r.Detected && gpu == "" {
			gpu = "<undetected>"
		}
		line(r.Name, gpu, strconv.Itoa(r.GPUCount), strconv.Itoa(r.GPUMemoryGB)+"G", r.CUDA, strings.Join(r.Storage, ","), strings.Join(r.Network, ","),
			r.Locality, strings.Join(r.Partitions, ","), r.GPUDriver, strings.Join(r.Features, ","))
	}
}
