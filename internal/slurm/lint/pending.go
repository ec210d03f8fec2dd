package lint

import (
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm/conf"
)

// isReadAtOnce reports whether Slurm refuses a bad value of this type as it reads the line. It looks at the
// others only if they take effect: not if the key is set again, nor on a DEFAULT line that no line inherits from.
func isReadAtOnce(valueType string) bool {
	return strings.HasPrefix(valueType, "uint") || valueType == "bool" || valueType == "float"
}

// pendingProblem is in a value that may yet turn out to have no effect.
type pendingProblem struct {
	problem
	key string
	at  conf.Line
}

// pendingList has at most one value for each key.
type pendingList []pendingProblem

type effect bool

const (
	inEffect effect = true
	unused   effect = false
)

func anyKey(string) bool { return true }

// settle reports the problems of the chosen keys, and takes them off the list.
func (c *checker) settle(list *pendingList, e effect, chosen func(key string) bool) {
	*list = slices.DeleteFunc(*list, func(p pendingProblem) bool {
		if !chosen(p.key) {
			return false
		}
		if e == unused {
			p.severity = min(p.severity, misspelt)
		}
		c.report(p.at, p.problem)
		return true
	})
}

func (c *checker) settleAll() {
	c.settle(&c.pendingSettings, inEffect, anyKey)
	c.settle(&c.pendingNodes, unused, anyKey)
	c.settle(&c.pendingPartitions, unused, anyKey)
}
