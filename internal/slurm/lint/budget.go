package lint

import (
	"io"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/hostlist"
)

// A few bytes can name a million hosts or include a large file again and again. These
// limits keep a server's work small. Slurm itself takes no more than 65,536 nodes.
const (
	maxBytes  = 2 << 20
	maxOpens  = 2000
	maxNodes  = 100_000
	maxListed = 1_000_000

	// yamlCost is how many bytes each byte of YAML counts for, since its parser builds a tree.
	yamlCost = 8

	overBudget = "only a part was checked: the files have over 2 MiB (256 KiB of YAML), 2,000 files, 100,000 nodes or 1,000,000 listed hosts; slurmgate check reads more"
)

// budget is what a check has used. The nil budget has no limits.
type budget struct {
	bytes, opens, nodes, listed int
	// lists has the Nodes of partitions, which the parser expands once however often they come.
	lists map[string]bool
}

func (b *budget) exceeded() bool {
	return b != nil && (b.bytes > maxBytes || b.opens > maxOpens || b.nodes > maxNodes || b.listed > maxListed)
}

// spend counts the hosts of a line, and reports whether the parser may expand them.
func (b *budget) spend(line conf.Line) bool {
	if b == nil {
		return true
	}
	if b.lists == nil {
		b.lists = map[string]bool{}
	}
	for _, pair := range line.Pairs {
		isNodeSet := strings.EqualFold(line.Pairs[0].Key, "NodeSet")
		switch {
		case strings.EqualFold(pair.Key, "NodeName"):
			b.nodes += cost(pair.Value)
		case strings.EqualFold(pair.Key, "Nodes") && (isNodeSet || !b.lists[pair.Value]):
			b.listed += cost(pair.Value)
			b.lists[pair.Value] = b.lists[pair.Value] || !isNodeSet
		}
	}
	return !b.exceeded()
}

func (b *budget) spendListed(hosts int) {
	if b != nil {
		b.listed += hosts
	}
}

func (b *budget) spendBytes(bytes int) {
	if b != nil {
		b.bytes += bytes
	}
}

func cost(hosts string) int {
	list, _ := hostlist.Parse(hosts) // The parser reports a bad list, and does not expand it.
	return list.Cost()
}

// meter counts what is read through open. Past the limits, it ends the reading.
func (b *budget) meter(open conf.OpenFunc) conf.OpenFunc {
	if b == nil {
		return open
	}
	return func(path string) (io.ReadCloser, error) {
		b.opens++
		if b.exceeded() {
			return nil, conf.ErrSkipRest
		}
		file, err := open(path)
		if err != nil {
			return nil, err
		}
		return metered{file, b}, nil
	}
}

type metered struct {
	io.ReadCloser
	budget *budget
}

func (m metered) Read(buffer []byte) (int, error) {
	n, err := m.ReadCloser.Read(buffer)
	m.budget.bytes += n
	return n, err
}
