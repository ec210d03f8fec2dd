package reconfigure

import (
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm/conf"
)

// outline is the statements of a file and of those that it includes, in Slurm's order.
type outline []conf.Statement

// readOutline also returns the errors about files and Include lines.
func readOutline(file string, open conf.OpenFunc) (outline, []conf.Finding) {
	return conf.Statements(file, open)
}

// sets reports whether a line starts with the key.
func sets(s conf.Statement, key string) bool {
	return len(s.Keys) > 0 && strings.EqualFold(s.Keys[0], key)
}

// last returns the statement that decides a setting, and whether there is one.
func (o outline) last(key string) (last conf.Statement, ok bool) {
	for _, s := range o {
		if sets(s, key) {
			last, ok = s, true
		}
	}
	return last, ok
}

// hasParameter reports whether a setting that is a list has an item.
func (o outline) hasParameter(key, item string) bool {
	s, ok := o.last(key)
	return ok && strings.Contains(strings.ToLower(s.Values[0]), strings.ToLower(item))
}

// includes returns the names in its Include lines, as they are written.
func (o outline) includes() (names []string) {
	for _, s := range o {
		if s.Include != "" {
			names = append(names, s.Include)
		}
	}
	return names
}
