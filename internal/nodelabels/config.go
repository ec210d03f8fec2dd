// Package nodelabels reads what an admin says of nodes, in the format that
// docs/cluster-source.md describes.
package nodelabels

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Properties are what a node gets.
type Properties struct {
	Labels map[string]string
	// Resources are extended resources.
	Resources map[string]int64
}

// Config is a checked file.
type Config struct {
	// patterns are the entries that can match nodes which they do not name, in the order of the file.
	patterns []*entry
	// byName has the others.
	byName map[string][]*entry
}

type entry struct {
	Properties
	matcher
	line int
}

// For returns the properties of a node, and whether it has an entry. An entry
// that names it wins over a pattern, and otherwise the later one wins.
func (c *Config) For(node *corev1.Node) (Properties, bool) {
	var entries []*entry
	for _, e := range c.patterns {
		if e.matches(node) {
			entries = append(entries, e)
		}
	}
	if entries = append(entries, c.byName[node.Name]...); len(entries) == 0 {
		return Properties{}, false
	}
	all := Properties{Labels: map[string]string{}, Resources: map[string]int64{}}
	for _, e := range entries {
		maps.Copy(all.Labels, e.Labels)
		maps.Copy(all.Resources, e.Resources)
	}
	return all, true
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
