package conf

// Lines is the content of a file in slurm.conf's syntax, such as cgroup.conf, with the files that it includes.
type Lines struct {
	Lines []Line
	// Errors are about the syntax and the included files, and not about any key.
	Errors, Warnings []Finding
	// Complete is set if every line and every included file could be read.
	Complete bool
}

// ReadLines reads a file without knowing its keys.
func ReadLines(path string, open OpenFunc) (read Lines) {
	w := &walker{open: open}
	w.onPairs = func(at position, ps pairs, rest string) {
		if !w.checkSyntax(at, ps, rest) {
			return
		}
		for _, each := range ps {
			w.checkText(at, each)
		}
		read.Lines = append(read.Lines, Line{at.file, at.line, ps})
	}
	w.walk(path)
	read.Errors, read.Warnings, read.Complete = w.errors, w.warnings, !w.lost && !w.unmounted && !w.stopped
	return read
}

// Get returns the value of the first of the keys that the line has.
func (l Line) Get(keys ...string) (string, bool) {
	for _, key := range keys {
		if value, ok := pairs(l.Pairs).get(key); ok {
			return value, true
		}
	}
	return "", false
}
