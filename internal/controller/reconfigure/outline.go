package reconfigure

import (
	"io"
	"path"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm/conf"
)

// outline is the statements of a file and of those that it includes, in Slurm's order.
type outline []statement

type statement struct {
	conf.Statement
	file string
	// target is the path of an Include's file.
	target string
}

func (s statement) finding(message string) conf.Finding {
	return conf.Finding{File: s.file, Line: s.Line, Message: message}
}

func (s statement) is(key string) bool { return len(s.Keys) > 0 && strings.EqualFold(s.Keys[0], key) }

// readOutline reads each file once. It also returns the Includes whose file cannot be opened.
func readOutline(file string, open conf.OpenFunc) (all, broken outline) {
	seen, cluster := map[string]bool{}, ""
	var read func(name string) bool
	read = func(name string) bool {
		if seen[name] {
			return true
		}
		in, err := open(name)
		if err != nil {
			return false
		}
		content, err := io.ReadAll(io.LimitReader(in, conf.MaxBytes))
		_ = in.Close() // It was only read.
		seen[name] = true
		for each := range conf.Statements(string(content)) {
			s := statement{Statement: each, file: name}
			if s.is("ClusterName") {
				cluster = strings.ToLower(s.Values[0])
			}
			if s.Include != "" {
				s.target = path.Clean(strings.ReplaceAll(s.Include, "%c", cluster))
				if !path.IsAbs(s.target) {
					s.target = path.Join(path.Dir(file), s.target)
				}
			}
			all = append(all, s)
			if s.target != "" && !read(s.target) {
				broken = append(broken, s)
			}
		}
		return err == nil
	}
	read(file)
	return all, broken
}

// last returns the statement that decides a setting, and whether there is one.
func (o outline) last(key string) (last statement, ok bool) {
	for _, s := range o {
		if s.is(key) {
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
