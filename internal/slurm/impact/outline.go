package impact

import (
	"fmt"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm/conf"
)

// outline is the statements of a file and of those that it includes, in Slurm's order.
type outline []conf.Statement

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

// value returns a setting, or nothing.
func (o outline) value(key string) string {
	s, _ := o.last(key)
	return valueOf(s, key)
}

// valueOf returns the value of a key on a line, or nothing. As in Slurm, the last one wins.
func valueOf(s conf.Statement, key string) (value string) {
	for i := range s.Keys {
		if strings.EqualFold(s.Keys[i], key) {
			value = s.Values[i]
		}
	}
	return value
}

// place is a line of a file. The zero place is none, as for a line that an edit removes.
type place struct {
	file string
	line int
}

func placeOf(s conf.Statement) place { return place{s.File, s.Line} }

// where returns the line that decides a setting.
func (o outline) where(key string) place {
	s, _ := o.last(key)
	return placeOf(s)
}

// String follows the name of what is there.
func (p place) String() string {
	if p.line == 0 {
		return ""
	}
	return fmt.Sprintf(" (%s:%d)", p.file, p.line)
}
