package conf

// Statement is one logical line of any file in slurm.conf's syntax. It is an Include, or pairs.
type Statement struct {
	File string
	Line int
	// Include is the included file's name as it is written, and Target is that file's path.
	Include, Target string
	Keys, Values    []string
	// Problem says why the rest of the line is not Key=Value.
	Problem string
}

// Finding returns a finding on the statement's line.
func (s Statement) Finding(message string) Finding { return Finding{s.File, s.Line, message} }

// Statements returns the lines of a file and of the files that it includes, in Slurm's order. It knows no key,
// so it also reads cgroup.conf and the like. The errors are about files and Include lines, such as a missing file or a cycle.
// A file that is included twice is listed once, so the result cannot outgrow the files themselves.
func Statements(path string, open OpenFunc) (all []Statement, errors []Finding) {
	lastLine := map[string]int{}
	add := func(s Statement) {
		if s.Line > lastLine[s.File] {
			all, lastLine[s.File] = append(all, s), s.Line
		}
	}
	w := walker{
		open: open,
		onInclude: func(at position, name, target string) {
			add(Statement{File: at.file, Line: at.line, Include: name, Target: target})
		},
		onPairs: func(at position, ps pairs, rest string) {
			s := Statement{File: at.file, Line: at.line}
			for _, each := range ps {
				s.Keys, s.Values = append(s.Keys, each.Key), append(s.Values, each.Value)
			}
			if rest != "" {
				s.Problem = explainLeftover(ps, rest)
			}
			add(s)
		},
	}
	w.walk(path)
	return all, w.errors
}
