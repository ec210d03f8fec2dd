package agent

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

// ownReason begins the reasons that the agent gives.
const ownReason = "slurmgate: "

// hold is an admin's wish that a node take no jobs. It must outlive the node's record. The zero one is none.
type hold struct {
	state  slurm.NodeState
	reason string
}

// holdOf leaves out what Slurm or the agent said of the old worker, and is not true of a new one.
func holdOf(r slurm.Node) hold {
	startsWith := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(r.Reason, prefix) })
	}
	switch {
	case startsWith(ownReason), r.Is(slurm.InvalidReg) && startsWith("Low ", "gres/"):
		return hold{}
	case r.Is(slurm.Drain):
		return hold{slurm.Drain, cmp.Or(r.Reason, "drained")}
	case r.Is(slurm.Fail):
		return hold{slurm.Fail, cmp.Or(r.Reason, "failing")}
	case r.Is(slurm.Down) && r.Reason != "" && !startsWith("Not responding", "Node unexpectedly rebooted"):
		return hold{slurm.Down, r.Reason}
	}
	return hold{}
}

// holdFile carries a hold from the container that clears the record to the one that sees the next.
type holdFile string

func (f holdFile) save(h hold) error {
	if err := os.RemoveAll(string(f)); err != nil || h == (hold{}) {
		return err
	}
	return os.WriteFile(string(f), []byte(h.state.String()+" "+h.reason), 0o644) //nolint:gosec // Another container reads it, and it holds no secret.
}

func (f holdFile) load() (hold, error) {
	content, err := os.ReadFile(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return hold{}, nil
	}
	state, reason, _ := strings.Cut(string(content), " ")
	return hold{slurm.ParseNodeState(state), reason}, err
}
