// Package lint checks a slurm.conf against the keys and values of each Slurm release.
// It is apart from package conf so that its tables stay out of the gate's program.
package lint

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/suggest"
)

// maxFindings is for errors and for warnings, as in package conf.
const maxFindings = 100

// Check reads the slurm.conf at path and the files that it includes. Errors are what the release
// refuses, or for the zero Release what every release refuses. It is for servers, so past the
// limits in budget.go it stops with a warning.
func Check(path string, open conf.OpenFunc, release Release) (errors, warnings []conf.Finding) {
	config := newChecker(release).parse(path, open, &budget{})
	return config.Errors, config.Warnings
}

// Report has the findings of Check by weight. Misspellings and Doubts together are Check's warnings.
type Report struct {
	// Errors keep a daemon from starting, or end it.
	Errors []conf.Finding
	// Misspellings are surely mistakes, but the daemons start all the same: a word that is nearly
	// one that Slurm knows, or a bad value in a place that Slurm does not read.
	Misspellings []conf.Finding
	// Doubts may well be meant, such as a site's own plugin or a file on another volume.
	Doubts []conf.Finding
}

// Judge is Check with the warnings told apart.
func Judge(path string, open conf.OpenFunc, release Release) Report {
	c := newChecker(release)
	config := c.parse(path, open, &budget{})
	report := Report{Errors: config.Errors}
	for _, f := range config.Warnings {
		if slices.Contains(c.misspellings, f) {
			report.Misspellings = append(report.Misspellings, f)
		} else {
			report.Doubts = append(report.Doubts, f)
		}
	}
	return report
}

// Parse is conf.Parse with the findings of Check. It has only the limits of package conf.
func Parse(path string, open conf.OpenFunc, release Release) *conf.Config {
	return newChecker(release).parse(path, open, nil)
}

// severity orders what can be wrong with a value.
type severity int

const (
	// doubtful may well be meant, such as a site's own plugin.
	doubtful severity = iota
	// misspelt is nearly a word that Slurm knows, in a place where slurmctld starts all the same.
	misspelt
	// refused keeps slurmctld from starting.
	refused
)

// problem is what some releases have against a key or its value. The zero problem is none.
type problem struct {
	releases releaseSet
	severity severity
	message  string
}

type checker struct {
	release Release
	// judged are the releases that judge the file, and viable those of them that accept all lines so far.
	judged, viable releaseSet
	// narrowedAt is the last line that made viable smaller.
	narrowedAt string
	hints      int

	file file
	// The last two are those of DEFAULT lines.
	pendingSettings, pendingNodes, pendingPartitions pendingList

	errors, warnings []conf.Finding
	// misspellings are also among the warnings.
	misspellings []conf.Finding
}

func newChecker(release Release) *checker {
	return &checker{release: release, judged: release.set(), viable: release.set(), file: file{settings: map[string]setting{}}}
}

func (c *checker) parse(path string, open conf.OpenFunc, limit *budget) *conf.Config {
	config := conf.Visit(path, limit.meter(open), func(line conf.Line) bool {
		if !limit.spend(line) {
			return false
		}
		c.checkLine(line)
		return true
	})
	c.settleAll()
	c.file.nodes = config.NodeCount()
	if limit.exceeded() {
		c.warnings = append(c.warnings, conf.Finding{File: path, Message: overBudget})
	} else if config.Complete {
		c.checkRules(path)
	}
	if c.release != 0 {
		// For one release, an error means that its slurmctld does not start.
		config.Errors = slices.DeleteFunc(config.Errors, func(f conf.Finding) bool { return slices.Contains(config.Tolerated, f) })
		for _, f := range config.Tolerated {
			f.Message += "; slurmctld may start, but the gate stays shut"
			config.Warnings = append(config.Warnings, f)
		}
	}
	// The parser only warns of some lines that the tables show to be errors.
	config.Warnings = slices.DeleteFunc(config.Warnings, func(f conf.Finding) bool { return slices.Contains(c.errors, f) })
	config.Errors, config.Warnings = merge(config.Errors, c.errors), merge(config.Warnings, c.warnings)
	return config
}

// merge adds the findings on lines about which the parser has said nothing, and sorts all by line.
func merge(parsers, ours []conf.Finding) []conf.Finding {
	all := slices.Clone(parsers)
	for _, f := range ours {
		if f.Line == 0 || !slices.ContainsFunc(parsers, func(p conf.Finding) bool { return p.File == f.File && p.Line == f.Line }) {
			all = append(all, f)
		}
	}
	if len(all) > len(parsers) { // Otherwise they stay as the gate reports them.
		slices.SortStableFunc(all, func(a, b conf.Finding) int { return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line)) })
	}
	return all
}

// report records a problem if it holds for all judged releases, or leaves none that accepts the whole file.
func (c *checker) report(at conf.Line, p problem) {
	if !p.releases.covers(c.judged) {
		switch {
		case p.severity != refused || p.releases&c.viable == 0:
			return
		case !p.releases.covers(c.viable):
			c.viable, c.narrowedAt = c.viable&^p.releases, fmt.Sprintf("%s:%d", at.File, at.Number)
			return
		}
		p.message += fmt.Sprintf("; but with %s the file needs %s", c.narrowedAt, c.viable)
	}
	if c.release.isNewer() {
		p.severity, p.message = doubtful, fmt.Sprintf("%s (judged as %s, the newest release that slurmgate knows)", p.message, releases[len(releases)-1])
	}
	finding := conf.Finding{File: at.File, Line: at.Number, Message: p.message}
	if p.severity == refused {
		c.errors = appendLimited(c.errors, finding, "too many errors; the rest are left out")
		return
	}
	c.warnings = appendLimited(c.warnings, finding, "too many warnings; the rest are left out")
	if p.severity == misspelt && len(c.misspellings) < maxFindings {
		c.misspellings = append(c.misspellings, finding)
	}
}

func appendLimited(findings []conf.Finding, f conf.Finding, last string) []conf.Finding {
	switch {
	case len(findings) > maxFindings:
		return findings
	case len(findings) == maxFindings:
		f.Message = last
	}
	return append(findings, f)
}

// hint suggests a word. That is slow, so it ends once there are more findings than are shown.
func (c *checker) hint(text string, candidates []string) string {
	c.hints++
	if c.hints > 2*maxFindings {
		return ""
	}
	return suggest.Hint(text, candidates)
}
