package lint

import (
	"regexp"

	"github.com/slurmgate/slurmgate/internal/slurm/conf"
)

// otherLine is how a message refers to another line.
var otherLine = regexp.MustCompile(` (?:at|with) \S+:\d+`)

// Added returns the findings that an edit adds, wherever the lines have moved. A second copy of an old mistake is added too.
func Added(before, after []conf.Finding) []conf.Finding {
	// Among equal messages, the one that has not moved is most likely the old one.
	for _, key := range []func(conf.Finding) conf.Finding{
		func(f conf.Finding) conf.Finding { return f },
		func(f conf.Finding) conf.Finding {
			return conf.Finding{Message: otherLine.ReplaceAllString(f.Message, "")}
		},
	} {
		before, after = without(before, after, key), without(after, before, key)
	}
	return after
}

// without returns the findings that are left when each of the others has cancelled one with the same key.
func without(findings, others []conf.Finding, key func(conf.Finding) conf.Finding) (left []conf.Finding) {
	counts := map[conf.Finding]int{}
	for _, f := range others {
		counts[key(f)]++
	}
	for _, f := range findings {
		k := key(f)
		counts[k]--
		if counts[k] < 0 {
			left = append(left, f)
		}
	}
	return left
}
