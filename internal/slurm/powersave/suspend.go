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

// SuspendTimes says for which nodes slurm.conf decides when they sleep. The zero value has none.
type SuspendTimes struct {
	global     bool
	partitions map[string]bool
}

// ReadSuspendTimes takes slurm.conf's statements.
func ReadSuspendTimes(statements []conf.Statement) SuspendTimes {
	seconds, err := strconv.Atoi(globalsOf(statements).last("SuspendTime"))
	times, byDefault := SuspendTimes{err == nil && seconds >= 0 && seconds < never, map[string]bool{}}, false
	for _, s := range statements {
		name, has := valueOf(s, "PartitionName"), valueOf(s, "SuspendTime") != ""
		if strings.EqualFold(name, "DEFAULT") {
			byDefault = byDefault || has
		} else if name != "" {
			times.partitions[name] = has || byDefault
		}
	}
	return times
}

// Cover reports whether one applies to a node.
func (t SuspendTimes) Cover(node slurm.Node) bool {
	return t.global || slices.ContainsFunc(slurm.SplitList(node.Partitions), func(name string) bool { return t.partitions[name] })
}
