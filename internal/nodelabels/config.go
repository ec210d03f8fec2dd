package nodelabels

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Config is a checked node config.
type Config struct {
	// patterns are the entries that can match nodes which they do not name, in the order of the file.
	patterns []*entry
	// byName has the others.
	byName map[string][]*entry
	// cost counts toward maxNames, and tests toward maxPatterns.
	cost, tests int
}

type entry struct {
	Properties
	matcher
	line int
}

// For returns the properties of a node, which are none unless it has an entry. An entry
// that names it wins over a pattern, and otherwise the later one wins.
func (c *Config) For(node *corev1.Node) Properties {
	var entries []*entry
	for _, e := range c.patterns {
		if e.matches(node) {
			entries = append(entries, e)
		}
	}
	entries = append(entries, c.byName[node.Name]...)
	all := Properties{Labels: map[string]string{}, Resources: map[string]int64{}}
	for _, e := range entries {
		maps.Copy(all.Labels, e.Labels)
		maps.Copy(all.Resources, e.Resources)
	}
	return all
}

// checkLoops refuses a selector whose verdict depends on a selector's: the label
// would hold itself in place, or come and go for ever.
func (c *Config) checkLoops() error {
	setAt := map[string]int{}
	for _, e := range slices.Backward(c.patterns) {
		for key := range e.Labels {
			if e.selector != nil {
				setAt[key] = e.line
			}
		}
	}
	for _, e := range c.patterns {
		for _, key := range e.selectedKeys() {
			if line, ok := setAt[key]; ok {
				return errorAt(e.line, "the selector tests %s, which the selector's entry on line %d sets; select on another label", key, line)
			}
		}
	}
	return nil
}
