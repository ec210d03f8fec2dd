package slurm

import (
	"strconv"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm/hostlist"
)

// Queue is what a running slurmctld has, and its files do not tell.
type Queue struct {
	// Jobs are those that have not ended, or whose epilog has not.
	Jobs []QueuedJob
	// Records is the number that MaxJobCount limits. It has each task of an array, and the ended jobs that Slurm still remembers.
	Records int
	// Partitions have only a Name and a State.
	Partitions map[string]Partition
	// DynamicNodes are the nodes that no file defines.
	DynamicNodes map[string]Hardware
}

// PartitionState says whether a partition accepts jobs, and whether it starts them.
type PartitionState string

// The states, in scontrol's words.
const (
	PartitionUp PartitionState = "UP"
	// PartitionDown accepts jobs, and starts none.
	PartitionDown PartitionState = "DOWN"
	// PartitionDrain starts the jobs that it has, and accepts no more.
	PartitionDrain PartitionState = "DRAIN"
	// PartitionInactive does neither.
	PartitionInactive PartitionState = "INACTIVE"
)

// QueuedJob is a job, a component of a heterogeneous job, or all waiting tasks of an array.
type QueuedJob struct {
	// ID is like 12, 12+1 or 12_[3-9].
	ID    string
	State JobState
	// Nodes are those that it holds.
	Nodes hostlist.List
	// HasAssociation is set if the accounting database knows its user and account.
	HasAssociation bool
	// WholeNodes is set if it shares no node. It then holds all generic resources of its nodes.
	WholeNodes bool
	Request
}

// Waits reports whether the job has yet to start. A held job has states other than JobPending.
func (j QueuedJob) Waits() bool { return j.Nodes.Len() == 0 && j.State != JobCompleting }

// Request is what a job asks for. Many jobs have the same, so it can be a map's key.
type Request struct {
	// Partitions are separated by commas. Of a job that has started, Slurm shows only the one that it is in.
	Partitions         string
	Required, Excluded hostlist.List
	// NodeCount and CPUs are for the whole job.
	NodeCount, CPUs               int64
	CPUsPerNode, MemoryMiBPerNode int64
	// Constraint is the expression of --constraint, and Licenses that of --licenses.
	Constraint, Licenses string
	// GresPerNode and Gres are for ParseGres. Gres is the least that the nodes must have together.
	GresPerNode, Gres string
}

// Hardware is what a node offers to jobs.
type Hardware struct {
	CPUs, Cores, MemoryMiB int64
	// Features are separated by commas, and Gres is for ParseGres.
	Features, Gres string
}

// Gres is an amount of a generic resource. Type is empty if there is none, or if any will do.
type Gres struct {
	Name, Type string
	Count      int64
}

// ParseGres reads a list in the form of slurm.conf, scontrol or squeue, such as gpu:2, gpu:h100:2(S:0,1) or gres/gpu:h100=2.
func ParseGres(text string) (all []Gres) {
	for {
		before, rest, opened := strings.Cut(text, "(")
		for _, item := range SplitList(before) {
			item = strings.TrimPrefix(strings.TrimPrefix(item, "gres/"), "gres:")
			parts := strings.FieldsFunc(item, func(r rune) bool { return r == ':' || r == '=' })
			if len(parts) == 0 {
				continue
			}
			gres := Gres{Name: parts[0], Count: 1}
			for i, part := range parts[1:] {
				if count, isCount := ParseCount(part); isCount && i == len(parts)-2 {
					gres.Count = count
				} else if part != "no_consume" {
					gres.Type = strings.ToLower(part)
				}
			}
			all = append(all, gres)
		}
		if !opened {
			return all
		}
		_, text, _ = strings.Cut(rest, ")")
	}
}

// ParseCount reads a number that may end in K, M, G, T or P, which are powers of 1024.
func ParseCount(text string) (int64, bool) {
	const most = 1 << 62
	digits := strings.TrimRight(text, "KMGTPkmgtp")
	number, err := strconv.ParseFloat(digits, 64)
	if err != nil || strings.Trim(digits, "0123456789.") != "" || len(text) > len(digits)+1 {
		return 0, false
	}
	if suffix := strings.ToUpper(text[len(digits):]); suffix != "" {
		number *= float64(int64(1) << (10 * (strings.Index("KMGTP", suffix) + 1)))
	}
	return int64(min(number, most)), true
}
