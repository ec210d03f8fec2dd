package lint

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/hostlist"
)

// presence is what is known about whether a file exists.
type presence int

const (
	unseen presence = iota
	absent
	present
)

// sideFile is one of the files beside slurm.conf. Slurm starts without them, unless a setting asks for one.
type sideFile struct {
	path     string
	presence presence
	lines    []conf.Line
	// broken are the faults of its grammar, and doubts the reader's warnings.
	broken, doubts []conf.Finding
	// complete is set if all its lines and included files could be read.
	complete bool
}

// whole is where a finding about all of the file is.
func (s sideFile) whole() conf.Line { return conf.Line{File: s.path} }

// openSide opens a file beside slurm.conf. The reader is nil unless the file is present.
func (c *checker) openSide(name string) (sideFile, io.ReadCloser) {
	s := sideFile{path: filepath.Join(filepath.Dir(c.path), name)}
	file, err := c.open(s.path)
	switch {
	case err == nil:
		s.presence = present
		return s, file
	case errors.Is(err, fs.ErrNotExist):
		s.presence = absent
	case !errors.Is(err, conf.ErrNotMounted) && !errors.Is(err, conf.ErrSkipRest):
		// A daemon may run as a user who can read it.
		c.report(s.whole(), doubt("the file was not checked: %v", err))
	}
	return s, nil
}

// readSide reads a file in slurm.conf's syntax.
func (c *checker) readSide(name string) sideFile {
	s, file := c.openSide(name)
	if file == nil {
		return s
	}
	read := conf.ReadLines(s.path, func(path string) (io.ReadCloser, error) {
		if path == s.path {
			return file, nil // It is asked for once, since a second time would be a cycle.
		}
		included, err := c.open(path)
		if err != nil && c.role != "" {
			return nil, conf.NotMountedError("cannot be read by the gate") // The Pod's entrypoint may yet write it.
		}
		return included, err
	})
	s.lines, s.broken, s.doubts, s.complete = read.Lines, read.Errors, read.Warnings, read.Complete
	return s
}

// checkSide judges a side file's syntax, keys and values.
func (c *checker) checkSide(s sideFile, grammarName string) {
	for _, f := range s.broken {
		c.reportLasting(conf.Line{File: f.File, Number: f.Line}, f.Message)
	}
	for _, f := range s.doubts {
		c.report(conf.Line{File: f.File, Number: f.Line}, doubt("%s", f.Message))
	}
	for _, line := range s.lines {
		c.checkLine(grammars()[grammarName], line)
	}
	c.settleAll()
}

// reading is who reads the lines that are being judged.
type reading struct {
	// unread are the releases in which no daemon reads them.
	unread releaseSet
	// surely is set if slurmctld and slurmd are known to read them, in any release.
	surely bool
}

// readBy runs a check of lines that not everybody reads.
func (c *checker) readBy(r reading, check func()) {
	outer := c.reading
	c.reading = r
	check()
	c.reading = outer
}

// reportLasting reports a fault that no release can accept, not even one that is newer than the tables.
func (c *checker) reportLasting(at conf.Line, message string) {
	before := len(c.errors)
	c.report(at, refusal("%s", message))
	if c.reading.surely {
		c.lasting = append(c.lasting, c.errors[before:]...)
	}
}

// hosts reads a host list, and reports whether it may be expanded. The releases in fatal end on a bad one.
func (c *checker) hosts(at conf.Line, key, text string, fatal releaseSet) (hostlist.List, bool) {
	list, err := hostlist.Parse(text)
	_, tolerated := errors.AsType[hostlist.TextInRangeError](err)
	switch {
	case tolerated, errors.Is(err, hostlist.ErrTooMany):
		c.report(at, mistake("%s: %v", key, err))
	case err != nil:
		c.reportWhere(fatal, at, fmt.Sprintf("%s: %v", key, err))
	case list.HasSuffix():
		c.report(at, problem{fatal &^ since(suffixes), refused, fmt.Sprintf("%s: %.80q has text after its last bracket, which needs Slurm %s or later", key, text, suffixes)})
	}
	c.expanded += list.Cost()
	c.limit.spendListed(list.Cost())
	return list, err == nil && !c.isOverBudget()
}

// suffixes is the first release that takes text after a host list's last bracket.
const suffixes Release = 2311

// reportWhere reports a mistake on which only the releases in fatal end.
func (c *checker) reportWhere(fatal releaseSet, at conf.Line, message string) {
	if (fatal | c.reading.unread).covers(c.judged) {
		c.report(at, problem{fatal, refused, message})
		return
	}
	c.report(at, mistake("%s", message))
}

func (c *checker) isOverBudget() bool { return c.limit.exceeded() || c.expanded > slurm.MaxMemberships }

// nameHint suggests one of the names that the files define. That is too slow among many.
func (c *checker) nameHint(name string, names []string) string {
	const most = 100
	if len(names) > most {
		return ""
	}
	return c.hint(name, names)
}
