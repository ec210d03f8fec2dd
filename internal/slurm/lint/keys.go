package lint

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm/conf"
)

func (c *checker) checkLine(g grammar, line conf.Line) {
	c.grammar = g
	top, first := g[settings], line.Pairs[0]
	c.checkPair(line, top, first, &c.pendingSettings)
	switch kind := g[strings.ToLower(first.Key)]; {
	case kind != nil && kind != top:
		c.checkRecord(line, kind)
	case len(line.Pairs) > 1 && top.keys[strings.ToLower(first.Key)] != nil:
		c.report(line, problem{everyRelease, refused, fmt.Sprintf("%.80s shares a line with %s; Slurm takes one setting a line", line.Pairs[1].Key, first.Key)})
	}
}

func (c *checker) checkRecord(line conf.Line, kind *lineKind) {
	var own pendingList
	defaults := map[string]*pendingList{"NodeName": &c.pendingNodes, "PartitionName": &c.pendingPartitions}[kind.name]
	if defaults != nil && strings.EqualFold(line.Pairs[0].Value, "DEFAULT") {
		for _, pair := range line.Pairs[1:] {
			c.checkPair(line, kind, pair, defaults)
		}
		return
	}
	for _, pair := range line.Pairs[1:] {
		c.checkPair(line, kind, pair, &own)
	}
	c.settle(&own, inEffect, anyKey)
	if defaults != nil {
		c.settle(defaults, inEffect, func(key string) bool {
			return !slices.ContainsFunc(line.Pairs, func(pair conf.Pair) bool { return strings.EqualFold(pair.Key, key) })
		})
	}
}

func (c *checker) checkPair(line conf.Line, kind *lineKind, pair conf.Pair, pending *pendingList) {
	c.settle(pending, unused, func(key string) bool { return strings.EqualFold(key, pair.Key) })
	rows := kind.keys[strings.ToLower(pair.Key)]
	if rows == nil {
		c.report(line, problem{everyRelease, refused, c.explainUnknown(kind, pair.Key)})
		return
	}
	var known releaseSet
	// A key's rows are for different releases, so their problems add up.
	var found [refused + 1]problem
	for _, r := range rows {
		known |= r.releases
		if r.releases&c.judged == 0 {
			continue
		}
		p := valueTypes[r.valueType](value{c, r, pair.Value})
		if p.releases == 0 {
			continue
		}
		if strings.Contains(pair.Value, "\u00a0") {
			p.message += "; it has a no-break space, so use a plain one"
		}
		if p.severity == refused && slices.Contains(r.arguments, "elsewhere") {
			p.severity = misspelt
		}
		found[p.severity] = problem{found[p.severity].releases | p.releases&r.releases, p.severity, r.key + ": " + p.message}
	}
	if lacking := c.judged &^ known; lacking != 0 {
		p := &found[refused]
		if p.releases == 0 {
			*p = problem{0, refused, fmt.Sprintf("%s is a key only in %s", rows[0].key, known)}
		}
		p.releases |= lacking
	}
	// Where only some releases start on a misspelt word, it is still a mistake in all.
	if found[misspelt].releases != 0 {
		found[misspelt].releases |= found[refused].releases
	}
	for _, p := range found {
		switch {
		case p.releases == 0:
		case !known.covers(c.judged) || isReadAtOnce(rows[0].valueType):
			c.report(line, p)
		default:
			*pending = append(*pending, pendingProblem{p, rows[0].key, line})
		}
	}
}

// explainUnknown names the nearest key of this kind of line, or else the kinds that have the key.
func (c *checker) explainUnknown(kind *lineKind, key string) string {
	message := fmt.Sprintf("no Slurm release has the key %.80q", key)
	if kind.name != settings {
		message += " on a " + kind.name + " line"
	}
	var places []string
	for _, name := range slices.Sorted(maps.Keys(c.grammar)) {
		switch other := c.grammar[name]; {
		case other.keys[strings.ToLower(key)] == nil || other.name == "FrontendName":
		case name == settings:
			places = append(places, "a line of its own")
		default:
			places = append(places, "a "+other.name+" line")
		}
	}
	if places != nil {
		return fmt.Sprintf("%s cannot stand here; it belongs on %s", key, strings.Join(places, " or "))
	}
	for _, file := range slices.Sorted(maps.Keys(grammars())) {
		// Name is too common to point anywhere.
		if kind.name != settings || grammars()[file][settings].keys[strings.ToLower(key)] == nil || strings.EqualFold(key, "Name") {
			continue
		}
		if unitKeys[file] != "" {
			file = "topology.conf, with TopologyPlugin=" + file
		}
		return fmt.Sprintf("%s cannot stand here; it belongs in %s", key, file)
	}
	hint := c.hint(key, kind.names)
	// Memory is far from RealMemory by its letters.
	if i := slices.IndexFunc(kind.names, func(name string) bool { return hint == "" && len(key) > 3 && hasSuffixFold(name, key) }); i >= 0 {
		hint = fmt.Sprintf(" (did you mean %q?)", kind.names[i])
	}
	return message + hint
}

func hasSuffixFold(text, suffix string) bool {
	return len(text) >= len(suffix) && strings.EqualFold(text[len(text)-len(suffix):], suffix)
}
