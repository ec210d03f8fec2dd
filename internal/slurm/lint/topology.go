package lint

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm/conf"
)

// The plugins that read topology.conf.
const (
	treePlugin  = "topology/tree"
	blockPlugin = "topology/block"
	ringPlugin  = "topology/ring"
)

// unitKeys begin the lines that define each plugin's units.
var unitKeys = map[string]string{treePlugin: "SwitchName", blockPlugin: "BlockName", ringPlugin: "RingName"}

// several is the first release that reads topology.yaml, which replaces topology.conf. It also takes units without nodes.
const several Release = 2505

// topology is a tree of switches, or a list of blocks or rings, from either file.
type topology struct {
	at     conf.Line
	plugin string
	units  []unit
	// sizes are the BlockSizes.
	sizes   []string
	sizesAt conf.Line
	// complete is set if every unit could be read.
	complete bool
}

// unit is a switch, a block or a ring. A list that is not set is nil.
type unit struct {
	at              conf.Line
	name            string
	nodes, children *string
}

// checkTopologies judges both files, and the names by which slurm.conf refers to them. checkYAML is nil to leave topology.yaml unread.
func (c *checker) checkTopologies(checkYAML yamlCheck) {
	yaml, content := c.openSide(topologyYAML)
	names, known := []string{"default"}, yaml.presence == absent
	if content != nil {
		defer content.Close()
		if since(several)&c.judged == 0 {
			c.report(yaml.whole(), doubt("Slurm %s does not read this file; it came with %s", c.release, several))
		} else if checkYAML != nil {
			c.readBy(reading{unread: everyRelease &^ since(several)}, func() { names, known = checkYAML(c, yaml.path, content) })
		}
	}
	for _, use := range c.file.topologyUses {
		switch {
		case slices.Contains(names, use.value) || since(several)&c.judged == 0:
		case known:
			c.report(use.at, refusal("Topology: topology.yaml defines no topology %.80q%s", use.value, c.nameHint(use.value, names)))
		case yaml.presence == unseen:
			c.report(use.at, doubt("Topology: %.80q needs a topology.yaml that defines it; unless that is on another volume, slurmctld does not start", use.value))
		}
	}
	c.checkTopologyConf(yaml.presence)
}

func (c *checker) checkTopologyConf(yaml presence) {
	s, chosen := c.readSide(topologyConf), c.file.settings["topologyplugin"]
	plugin := "topology/" + strings.TrimPrefix(strings.TrimPrefix(chosen.value, "topology/"), "topology_")
	if chosen.value == "" && !c.config.Complete && len(s.lines) > 0 {
		// The setting may be in a file that is not seen, so the lines say which plugin they are for.
		plugin = treePlugin
		for _, line := range s.lines {
			for _, other := range []string{blockPlugin, ringPlugin} {
				if strings.EqualFold(line.Pairs[0].Key, unitKeys[other]) {
					plugin = other
				}
			}
		}
	}
	// Without room for a node, older releases build no topology.
	r := reading{surely: c.config.Complete && yaml == absent && c.config.NodeCount()+c.config.MaxNodes > 0}
	if yaml == present {
		r.unread = since(several)
	}
	switch {
	case r.unread.covers(c.judged):
		return
	case unitKeys[plugin] == "":
		if len(s.lines) > 0 && yaml != present {
			c.report(s.whole(), doubt("Slurm does not read this file, because slurm.conf has no TopologyPlugin such as topology/tree"))
		}
		return
	}
	c.readBy(r, func() {
		switch {
		case s.presence == present:
			c.checkSide(s, plugin)
			c.checkTopology(topologyOf(s, plugin))
		case yaml == present || c.isOverBudget():
		case s.presence == absent && yaml == absent:
			c.report(chosen.at, refusal("TopologyPlugin: %s needs a topology.conf beside slurm.conf, and there is none", plugin))
		default:
			c.report(chosen.at, doubt("TopologyPlugin: %s needs a topology.conf beside slurm.conf; unless that is on another volume, slurmctld does not start", plugin))
		}
	})
}

func topologyOf(s sideFile, plugin string) topology {
	t := topology{at: s.whole(), plugin: plugin, complete: s.complete}
	optional := func(value string, set bool) *string {
		if !set {
			return nil
		}
		return &value
	}
	for _, line := range s.lines {
		switch first := line.Pairs[0]; {
		case strings.EqualFold(first.Key, unitKeys[plugin]):
			u := unit{line, first.Value, optional(line.Get("Nodes")), optional(line.Get("Switches"))}
			t.units = append(t.units, u)
		case strings.EqualFold(first.Key, "BlockSizes"):
			t.sizes, t.sizesAt = slices.Collect(items(first.Value)), line
		default:
			t.complete = false // It may be a unit with a misspelt key.
		}
	}
	return t
}

const (
	// longestSwitchName is HOST_NAME_MAX.
	longestSwitchName = 64
	largestRing       = 16
)

func (c *checker) checkTopology(t topology) {
	noun := map[string]string{treePlugin: "switch", blockPlugin: "block", ringPlugin: "ring"}[t.plugin]
	if len(t.units) == 0 && t.complete {
		c.reportWhere(since(2511), t.at, fmt.Sprintf("it defines no %s, on which %s do not start; define one, or use no %s", noun, since(2511), t.plugin))
	}
	// base is the nodes in a block. It is zero until a block sets it, and negative if it cannot be told.
	base := c.checkBlockSizes(t)
	byName := map[string]*unit{}
	for i, u := range t.units {
		if earlier := byName[u.name]; earlier != nil {
			c.reportLasting(u.at, fmt.Sprintf("the %s %.80q is also defined at %s:%d", noun, u.name, earlier.at.File, earlier.at.Number))
			continue
		}
		byName[u.name] = &t.units[i]
		if t.plugin == treePlugin && len(u.name) > longestSwitchName {
			c.report(u.at, problem{since(2411), refused, fmt.Sprintf("the switch's name is longer than %d characters", longestSwitchName)})
		}
		if u.nodes == nil {
			switch {
			case u.children != nil || c.hasErrorAt(u.at):
			case t.plugin == ringPlugin:
				c.report(u.at, mistake("the ring %.80q has no nodes, on which slurmctld can crash", u.name))
			default:
				c.report(u.at, problem{everyRelease &^ since(several), refused, fmt.Sprintf("the %s %.80q has nothing in it, which needs Slurm %s or later; give it Nodes", noun, u.name, several)})
			}
			continue
		}
		defined, ok := c.countNodes(u, t.plugin)
		switch {
		case !ok:
			base = cmp.Or(base, -1)
		case t.plugin == ringPlugin && defined > largestRing:
			c.report(u.at, refusal("the ring %.80q has %d nodes, and Slurm takes at most %d", u.name, defined, largestRing))
		case t.plugin == blockPlugin && base == 0:
			base = defined
		case t.plugin == blockPlugin && defined < base:
			c.report(u.at, problem{between(2311, 2411), refused, fmt.Sprintf("the block %.80q has %d of slurm.conf's nodes, and a block needs %d", u.name, defined, base)})
		}
	}
	if t.plugin == blockPlugin && base == 0 && len(t.units) > 0 && t.complete {
		c.report(t.at, refusal("no block has a node that slurm.conf defines, so Slurm needs the blocks' sizes"))
	}
	if t.plugin == treePlugin {
		c.checkTree(t, byName)
	}
}

// countNodes returns how many of a unit's nodes slurm.conf defines, if that can be told.
func (c *checker) countNodes(u unit, plugin string) (defined int, ok bool) {
	fatal := everyRelease
	if plugin == ringPlugin {
		fatal = 0 // Slurm logs the bad list, and goes on without the topology.
	}
	list, ok := c.hosts(u.at, "Nodes", *u.nodes, fatal)
	if !ok {
		return 0, false
	}
	unknown := ""
	for name := range list.All() {
		switch {
		case c.config.HasNode(name):
			defined++
		case c.mayExist(name) || c.config.HasNodeSet(name) || strings.EqualFold(name, "ALL"):
			ok = false
		default:
			unknown = cmp.Or(unknown, name)
		}
	}
	if unknown != "" {
		c.report(u.at, doubt("Nodes: slurm.conf defines no node %q, so Slurm leaves it out", unknown))
	}
	return defined, ok
}

// checkBlockSizes returns the smallest size; zero if there is none, and -1 if the sizes are bad.
func (c *checker) checkBlockSizes(t topology) (base int) {
	const mostBlocks = 1 << 15
	for _, text := range t.sizes {
		// Slurm reads as far as the digits go.
		size, _ := strconv.Atoi(text[:len(text)-len(strings.TrimLeft(text, "0123456789"))])
		base = cmp.Or(base, size)
		if blocks := size / max(base, 1); size == 0 || size%base != 0 || blocks&(blocks-1) != 0 || blocks > mostBlocks {
			c.report(t.sizesAt, refusal("%.80q is no block size; each is above zero, and is the first one times a power of two, as in 4,8,32", text))
			return -1
		}
	}
	return base
}
