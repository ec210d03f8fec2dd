package powersave

import (
	"slices"
	"strconv"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
)

// never is a SuspendTime that is more than any cluster waits.
const never = 100_000_000

// Policy is what slurm.conf says about when nodes wake and sleep.
type Policy struct {
	// Paced is set if it limits how many wake in a minute, as Slurm does by default.
	Paced bool
	// global and partitions are set where there is a SuspendTime.
	global     bool
	partitions map[string]bool
}

// ReadPolicy takes slurm.conf's statements.
func ReadPolicy(statements []conf.Statement) Policy {
	written := globalsOf(statements)
	seconds, err := strconv.Atoi(written.last("SuspendTime"))
	policy, byDefault := Policy{written.last("ResumeRate") != "0", err == nil && seconds >= 0 && seconds < never, map[string]bool{}}, false
	for _, s := range statements {
		name, has := valueOf(s, "PartitionName"), valueOf(s, "SuspendTime") != ""
		if strings.EqualFold(name, "DEFAULT") {
			byDefault = byDefault || has
		} else if name != "" {
			policy.partitions[name] = has || byDefault
		}
	}
	return policy
}

// HasSuspendTime reports whether one applies to a node.
func (p Policy) HasSuspendTime(node slurm.Node) bool {
	return p.global || slices.ContainsFunc(slurm.SplitList(node.Partitions), func(name string) bool { return p.partitions[name] })
}
