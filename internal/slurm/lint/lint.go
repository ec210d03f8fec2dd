// Package lint checks Slurm's configuration against the keys and values of each release: slurm.conf with its includes,
// the files beside it, and what they say about each other.
package lint

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/suggest"
)

// maxFindings is for errors and for warnings, as in package conf.
const maxFindings = 100

// Check reads the slurm.conf at path, the other FileNames beside it, and the files that they include. Errors are what a
// daemon of the release refuses, or for the zero Release what every release refuses. It is for servers, so past the
// limits in budget.go it stops with a warning.
//
// open returns fs.ErrNotExist for a file that is known to be absent, and conf.ErrNotMounted for one that it cannot see.
// If it cannot see slurm.conf, the other files are judged alone.
func Check(path string, open conf.OpenFunc, release Release) (errors, warnings []conf.Finding) {
	config := newChecker(path, open, release, &budget{}).run(checkTopologyYAML)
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
	c := newChecker(path, open, release, &budget{})
	config := c.run(checkTopologyYAML)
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
	return newChecker(path, open, release, nil).run(checkTopologyYAML)
}

// ParseForPod is Parse for the gate, whose Pod may have a newer Slurm than the tables. So its errors are only those of
// conf.Parse, and the faults that no release can accept in a file that the role's daemon surely reads. The other
// findings are warnings. It does not read topology.yaml, because a YAML parser would fill the gate's program to its limit.
func ParseForPod(path string, open conf.OpenFunc, role slurm.Role) *conf.Config {
	c := newChecker(path, open, 0, nil)
	c.role = role
	return c.run(nil)
}

// severity orders what can be wrong with a value.
type severity int

const (
	// doubtful may well be meant, such as a site's own plugin.
	doubtful severity = iota
	// misspelt is nearly a word that Slurm knows, in a place where the daemons start all the same.
	misspelt
	// refused keeps a daemon from starting.
	refused
)

// problem is what some releases have against a key or its value. The zero problem is none.
type problem struct {
	releases releaseSet
	severity severity
	message  string
}

type checker struct {
	path  string
	open  conf.OpenFunc
	limit *budget
	// role is set for the gate, and empty for everybody else.
	role slurm.Role
	// expanded is the cost of the host lists outside slurm.conf.
	expanded int

	release Release
	// judged are the releases that judge the file, and viable those of them that accept all lines so far.
	judged, viable releaseSet
	// narrowedAt is the last line that made viable smaller.
	narrowedAt string
	hints      int

	config *conf.Config
	file   file
	// grammar and reading are those of the line that is being judged.
	grammar grammar
	reading reading
	// The last two are those of DEFAULT lines.
	pendingSettings, pendingNodes, pendingPartitions pendingList

	errors, warnings []conf.Finding
	// misspellings are also among the warnings.
	misspellings []conf.Finding
	// lasting are the errors that keep a gate shut.
	lasting []conf.Finding
}

func newChecker(path string, open conf.OpenFunc, release Release, limit *budget) *checker {
	return &checker{
		path: path, open: limit.meter(open), limit: limit, release: release, judged: release.set(), viable: release.set(),
		file: file{settings: map[string]setting{}, nodeFacts: nodeFacts{gresUses: map[string]conf.Line{}, features: map[string]bool{}}},
	}
}

func (c *checker) run(checkYAML yamlCheck) *conf.Config {
	c.checkMain()
	// Commands, slurmdbd and slurmrestd start without reading the other files.
	if c.role == "" || c.role == slurm.Controller || c.role == slurm.Worker {
		c.checkCgroups()
		c.checkGres()
		c.checkTopologies(checkYAML)
	}
	if c.isOverBudget() {
		c.warnings = append(c.warnings, conf.Finding{File: c.path, Message: overBudget})
	}
	config := c.config
	if c.release != 0 {
		// For one release, an error means that its daemons do not start.
		config.Errors = slices.DeleteFunc(config.Errors, func(f conf.Finding) bool { return slices.Contains(config.Tolerated, f) })
		for _, f := range config.Tolerated {
			f.Message += "; slurmctld may start, but the gate stays shut"
			config.Warnings = append(config.Warnings, f)
		}
	}
	// The parser only warns of some lines that the tables show to be errors, or to be fine in this release.
	config.Warnings = slices.DeleteFunc(config.Warnings, func(f conf.Finding) bool {
		return slices.Contains(c.errors, f) || c.release >= suffixes && slices.Contains(config.Suffixed, f)
	})
	if c.role != "" {
		doubted := slices.DeleteFunc(merge(config.Errors, c.errors), func(f conf.Finding) bool {
			return slices.Contains(config.Errors, f) || slices.Contains(c.lasting, f)
		})
		config.Errors, config.Warnings = append(config.Errors, c.lasting...), append(merge(config.Warnings, c.warnings), doubted...)
		return config
	}
	config.Errors, config.Warnings = merge(config.Errors, c.errors), merge(config.Warnings, c.warnings)
	return config
}

// checkMain judges slurm.conf and its includes.
func (c *checker) checkMain() {
	opens, isUnseen := 0, false
	c.config = conf.Visit(c.path, func(path string) (io.ReadCloser, error) {
		file, err := c.open(path)
		opens++
		isUnseen = isUnseen || opens == 1 && errors.Is(err, conf.ErrNotMounted)
		return file, err
	}, func(line conf.Line) bool {
		if !c.limit.spend(line) {
			return false
		}
		c.checkLine(grammars()[MainFile], line)
		c.file.record(line)
		if strings.EqualFold(line.Pairs[0].Key, "NodeName") {
			c.checkNodes(line)
		}
		return true
	})
	c.settleAll()
	c.file.nodes = c.config.NodeCount()
	switch {
	case isUnseen:
		c.config.Warnings = nil
	case c.config.Complete:
		c.checkRules()
		c.checkNodeRules()
	}
}

func (c *checker) hasErrorAt(at conf.Line) bool {
	return slices.ContainsFunc(c.errors, func(e conf.Finding) bool { return e.File == at.File && e.Line == at.Number })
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
	if unread := c.reading.unread & c.judged; unread != 0 {
		if p.releases&c.judged == 0 || !(p.releases | unread).covers(c.judged) {
			return
		}
		// All who read the line object to it, and the others start.
		p.releases = c.judged
		if unread&c.viable != 0 {
			p.severity = min(p.severity, misspelt)
		}
	}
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
