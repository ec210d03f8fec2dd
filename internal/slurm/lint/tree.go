package lint

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
)

// longNumber ends a name that Slurm cannot keep in a host list, because it stores the number in 64 bits.
var longNumber = regexp.MustCompile(`[1-9]\d{20,}$|(?:[2-9]\d|19)\d{18}$`)

// checkTree follows the switches' children.
func (c *checker) checkTree(t topology, byName map[string]*unit) {
	names, children := slices.Sorted(maps.Keys(byName)), map[*unit][]*unit{}
	hasLeaf := false
	for i := range t.units {
		u := &t.units[i]
		hasLeaf = hasLeaf || u.nodes != nil
		if u.children == nil {
			continue
		}
		if u.nodes != nil {
			p := refusal("the switch %.80q has both nodes and switches in it; give the nodes a switch of their own", u.name)
			if u.at.Pairs == nil { // In topology.yaml, Slurm ignores the switches.
				p.severity = misspelt
			}
			c.report(u.at, p)
			continue
		}
		list, ok := c.hosts(u.at, "Switches", *u.children, everyRelease)
		if !ok {
			continue
		}
		for name := range list.All() {
			if longNumber.MatchString(name) {
				c.report(u.at, refusal("Slurm cannot find the switch %.80q, because the number at its end is too large; end the name with a letter", name))
				break
			}
			child := byName[name]
			if child == nil {
				if t.complete {
					c.reportLasting(u.at, fmt.Sprintf("the switch %.80q has the child %.80q, which is not defined%s", u.name, name, c.nameHint(name, names)))
				}
				break
			}
			children[u] = append(children[u], child)
		}
	}
	if u := inCycle(t.units, children); u != nil {
		c.reportLasting(u.at, fmt.Sprintf("the switch %.80q is below itself; the switches must form a tree", u.name))
	} else if !hasLeaf && len(children) > 0 && t.complete {
		c.report(t.at, problem{everyRelease &^ since(several), refused, "no switch has Nodes"})
	}
}

// inCycle returns a switch that is its own descendant, or nil.
func inCycle(units []unit, children map[*unit][]*unit) *unit {
	entered, left := map[*unit]bool{}, map[*unit]bool{}
	var visit func(u *unit) *unit
	visit = func(u *unit) *unit {
		if left[u] {
			return nil
		}
		if entered[u] {
			return u
		}
		entered[u] = true
		for _, child := range children[u] {
			if found := visit(child); found != nil {
				return found
			}
		}
		left[u] = true
		return nil
	}
	for i := range units {
		if found := visit(&units[i]); found != nil {
			return found
		}
	}
	return nil
}
