// Package scontrol reads and changes a node's record with Slurm's own commands,
// which speak the right protocol version and hold the Pod's credentials.
package scontrol

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

// Runner runs a command and returns its standard output, also with an error.
type Runner func(ctx context.Context, program string, args ...string) (string, error)

// Exec is the Runner of the programs on the PATH.
func Exec(ctx context.Context, program string, args ...string) (string, error) {
	command := exec.CommandContext(ctx, program, args...) //nolint:gosec // The programs are named in this package.
	// These would filter the output, or change its format.
	command.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "SQUEUE_") || strings.HasPrefix(entry, "SCONTROL_")
	})
	var stdout, stderr strings.Builder
	command.Stdout, command.Stderr = &stdout, &stderr
	err := command.Run()
	if said := strings.Fields(stderr.String() + " " + stdout.String()); err != nil && len(said) > 0 {
		err = fmt.Errorf("%s says: %.300s", program, strings.Join(said, " "))
	}
	return stdout.String(), err
}

// Node is one node of the cluster that the environment points to.
type Node struct {
	// Name must be no hostlist or keyword, which would stand for other nodes too.
	Name string
	Run  Runner
}

// ErrNoRecord is the error of Show for a node that the controller does not know.
var ErrNoRecord = errors.New("the controller has no such node")

// Show returns the node's record.
func (n Node) Show(ctx context.Context) (slurm.Node, error) {
	output, err := n.Run(ctx, "scontrol", "--all", "show", "node", n.Name)
	if strings.Contains(output, "Node "+n.Name+" not found") {
		return slurm.Node{}, ErrNoRecord
	}
	if err != nil {
		return slurm.Node{}, err
	}
	state := firstWord(field(output, "State"))
	if state == "" {
		return slurm.Node{}, fmt.Errorf("scontrol shows no state: %.200q", output)
	}
	r := slurm.Node{State: slurm.ParseNodeState(strings.Split(state, "+")...)}
	r.Address, r.Reason = firstWord(field(output, "NodeAddr")), field(output, "Reason")
	if i := strings.LastIndex(r.Reason, " ["); i >= 0 && strings.Contains(r.Reason[i:], "@") {
		r.Reason = r.Reason[:i]
	}
	return r, nil
}

// field returns the rest of the first line that begins with a key. Only there
// can it not be part of somebody's reason or comment.
func field(output, key string) string {
	for line := range strings.Lines(output) {
		if rest, ok := strings.CutPrefix(strings.TrimSpace(line), key+"="); ok {
			return rest
		}
	}
	return ""
}

func firstWord(text string) string {
	word, _, _ := strings.Cut(text, " ")
	return word
}

// Set gives the node a state or flag. The reason replaces any that it has.
func (n Node) Set(ctx context.Context, state slurm.NodeState, reason string) error {
	// scontrol takes off one pair of quotes.
	_, err := n.Run(ctx, "scontrol", "update", "NodeName="+n.Name, "State="+state.String(), `Reason="`+reason+`"`)
	return err
}

// Delete removes the node. Slurm 22.05 would remove a static one too.
func (n Node) Delete(ctx context.Context) error {
	_, err := n.Run(ctx, "scontrol", "delete", "NodeName="+n.Name)
	return err
}

// Create adds a dynamic node that takes no jobs, and is hidden until it is Set down.
func (n Node) Create(ctx context.Context) error {
	_, err := n.Run(ctx, "scontrol", "create", "NodeName="+n.Name, "State=FUTURE")
	return err
}

// Jobs returns the ids of the jobs that hold the node. It adds any that is
// completing on no node, which is how a job looks whose node is down already.
func (n Node) Jobs(ctx context.Context) ([]string, error) {
	output, err := n.Run(ctx, "squeue", "--all", "--noheader", "--nodelist="+n.Name, "--format=%A")
	if err != nil {
		return nil, err
	}
	nowhere, err := n.completing(ctx, func(_, nodes string) bool { return nodes == "" })
	return append(strings.Fields(output), nowhere...), err
}

// Completing returns those of the jobs that are still completing.
func (n Node) Completing(ctx context.Context, jobs []string) ([]string, error) {
	return n.completing(ctx, func(job, _ string) bool { return slices.Contains(jobs, job) })
}

func (n Node) completing(ctx context.Context, keep func(job, nodes string) bool) (jobs []string, err error) {
	output, err := n.Run(ctx, "squeue", "--all", "--noheader", "--states=COMPLETING", "--format=%A %N")
	for line := range strings.Lines(output) {
		if job, nodes, _ := strings.Cut(strings.TrimSpace(line), " "); job != "" && keep(job, nodes) {
			jobs = append(jobs, job)
		}
	}
	return jobs, err
}
