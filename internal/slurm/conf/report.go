package conf

import (
	"fmt"
	"slices"
)

// report collects the findings of one reading.
type report struct {
	errors, warnings, tolerated []Finding
	// stopped is set at a limit, past which nothing more is read or checked.
	stopped bool
	// unmounted is set if an included file is not mounted, and lost if a line or an included
	// file could not be read. In both cases, what seems to be missing may be defined there.
	unmounted, lost bool
}

type position struct {
	file string
	line int
}

func (at position) String() string {
	if at.line == 0 {
		return at.file
	}
	return fmt.Sprintf("%s:%d", at.file, at.line)
}

// severity says which list a finding goes to.
type severity func(at position, message string)

func (r *report) fail(at position, message string) {
	if r.stopped {
		return
	}
	r.errors = append(r.errors, Finding{at.file, at.line, message})
	if len(r.errors) == maxFindings {
		r.stop(at, "too many errors; the rest was not checked")
	}
}

func (r *report) warn(at position, message string) {
	switch n := len(r.warnings); {
	case n > maxFindings:
		return
	case n == maxFindings:
		message = "too many warnings; the rest are left out"
	}
	r.warnings = append(r.warnings, Finding{at.file, at.line, message})
}

// tolerateLast adds the error that was just reported to Config.Tolerated.
func (r *report) tolerateLast() {
	if r.stopped {
		return
	}
	if last := r.errors[len(r.errors)-1]; !slices.Contains(r.tolerated, last) {
		r.tolerated = append(r.tolerated, last)
	}
}

// lose reports an error that leaves part of the configuration unknown.
func (r *report) lose(at position, message string) {
	r.lost = true
	r.fail(at, message)
}

// stop reports an error and ends the reading.
func (r *report) stop(at position, message string) {
	if !r.stopped {
		r.errors = append(r.errors, Finding{at.file, at.line, message})
	}
	r.stopped = true
}

// missing reports that something is not defined, as far as that can be known.
func (r *report) missing(at position, message string) {
	switch {
	case r.lost:
		// The unreadable line or file has been reported, and is the thing to fix.
	case r.unmounted:
		r.warn(at, message+", unless a file that is not mounted here defines it")
	default:
		r.fail(at, message)
	}
}
