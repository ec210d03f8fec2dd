package lint

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/hostlist"
)

// nodeFacts is what the rules need to know of the NodeName and NodeSet lines.
type nodeFacts struct {
	defaults layout
	// gresUses has the first line that gives nodes each resource, and gresNodes all lines with a Gres.
	gresUses  map[string]conf.Line
	gresNodes []gresNodes
	features  map[string]bool
	// featureSets are the NodeSets that select by a feature.
	featureSets []setting
}

type gresNodes struct {
	names string
	cpus  uint64
}

// layout is a node's processors. Zero is not set.
type layout struct{ cpus, boards, sockets, socketsPerBoard, cores, threads uint64 }

func (l layout) with(line conf.Line) layout {
	for _, field := range []struct {
		value *uint64
		keys  []string
	}{
		{&l.cpus, []string{"CPUs", "Procs"}}, {&l.boards, []string{"Boards"}}, {&l.sockets, []string{"Sockets"}},
		{&l.socketsPerBoard, []string{"SocketsPerBoard"}}, {&l.cores, []string{"CoresPerSocket"}}, {&l.threads, []string{"ThreadsPerCore"}},
	} {
		if text, ok := line.Get(field.keys...); ok {
			number, _ := parseNumber(text, math.MaxUint16) // A bad one is reported with the other values.
			*field.value = min(max(number, 1), math.MaxUint16)
		}
	}
	return l
}

// effectiveCPUs returns the CPUs that Slurm gives the node. It keeps CPUs only if they are its sockets, its cores or its threads.
func (l layout) effectiveCPUs() uint64 {
	boards, cores, threads := max(l.boards, 1), max(l.cores, 1), max(l.threads, 1)
	sockets := cmp.Or(boards*l.socketsPerBoard, l.sockets)
	if sockets == 0 && l.cpus%(cores*threads) == 0 {
		sockets = l.cpus / (cores * threads)
	}
	sockets = cmp.Or(sockets, boards)
	if l.cpus == sockets || l.cpus == sockets*cores {
		return l.cpus
	}
	return sockets * cores * threads
}

// checkNodes looks at a NodeName line of slurm.conf as a whole.
func (c *checker) checkNodes(line conf.Line) {
	f, names := &c.file, line.Pairs[0].Value
	if strings.Contains(names, "]") {
		if list, _ := hostlist.Parse(names); list.HasSuffix() && c.release != 0 && c.release < suffixes { // The parser reports a bad list.
			c.report(line, refusal("NodeName: %.80q has text after its last bracket, which needs Slurm %s or later", names, suffixes))
		}
	}
	features, _ := line.Get("Feature", "Features")
	for feature := range items(features) {
		if !f.features[feature] {
			f.features[strings.Clone(feature)] = true
		}
	}
	gres, hasGres := line.Get("Gres")
	for item := range items(gres) {
		// A list of sockets in parentheses has commas too.
		if name, _, _ := strings.Cut(item, ":"); !strings.HasSuffix(name, ")") && strings.Trim(name, "0123456789-") != "" && f.gresUses[name].File == "" {
			f.gresUses[name] = conf.Line{File: line.File, Number: line.Number}
		}
	}
	l := f.defaults.with(line)
	if strings.EqualFold(names, "DEFAULT") {
		f.defaults = l
		return
	}
	cpus := l.effectiveCPUs()
	if l.cpus != 0 && l.cpus != cpus {
		c.report(line, doubt("CPUs: %d is not the number of the node's sockets, cores or threads, so Slurm changes it to %d", l.cpus, cpus))
	}
	if hasGres && c.role == "" { // The gate has no memory for each line.
		f.gresNodes = append(f.gresNodes, gresNodes{names, cpus})
	}
}

// mayExist reports whether a node is defined, or could be by a file that is not seen or by a slurmd that registers.
func (c *checker) mayExist(node string) bool {
	return !c.config.Complete || c.isDynamic() || c.config.HasNode(node)
}

func (c *checker) isDynamic() bool { return c.config.MaxNodes > c.config.NodeCount() }

// noForwarding is the TreeWidth with which no slurmd passes messages on.
const noForwarding = 65533

// checkNodeRules needs all of slurm.conf.
func (c *checker) checkNodeRules() {
	f := &c.file
	types := map[string]bool{}
	for _, name := range c.config.GresTypes {
		types[name] = true
	}
	for _, name := range slices.Sorted(maps.Keys(f.gresUses)) {
		if !types[name] {
			c.report(f.gresUses[name], doubt("Gres: %.80q is not in GresTypes%s, so Slurm drops it and no job can ask for it", name, c.nameHint(name, c.config.GresTypes)))
		}
	}

	const room = "set MaxNodeCount to the most nodes that the cluster may have"
	switch {
	case c.isDynamic():
		if old := between(0, 2302); old.covers(c.viable) && f.number("TreeWidth", 0) < noForwarding {
			c.report(f.settings["maxnodecount"].at, doubt("dynamic nodes need TreeWidth=%d in %s, where one slurmd cannot pass messages on to another", noForwarding, old))
		}
	case f.nodes == 0:
		p := doubt("there is neither a NodeName line nor MaxNodeCount, so no worker can register, and Slurm 22.05 does not start; for run-slurmd or slurmd -Z, %s", room)
		if c.release == releases[0] && f.get("MaxNodeCount") == "" {
			p.severity = refused
		}
		c.report(conf.Line{File: c.path}, p)
	default:
		for _, set := range f.featureSets {
			if !f.features[set.value] {
				c.report(set.at, problem{everyRelease, doubtful, fmt.Sprintf("no NodeName line has the feature %.80q, and there is no room for a dynamic worker; for run-slurmd or slurmd -Z, %s", set.value, room)})
			}
		}
	}
}
