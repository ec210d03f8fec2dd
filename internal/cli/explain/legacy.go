package explain

import (
	"regexp"
	"strings"

	"github.com/slurmgate/slurmgate/internal/api"
)

// The first release's gate printed no reason codes, and its Pods may still be waiting.
// This file gives its sentences the codes that explain acts on. Nothing else reads English.

var (
	legacyLine     = regexp.MustCompile(`^(?:\S+ \S+ )?(?:gave up after \S+ )?waiting for ([^:]+): (.*)`)
	legacySubjects = map[string]api.Subject{
		"slurm.conf":                  api.Config,
		"the munge key":               api.Munge,
		"the node's facts":            api.Facts,
		"a dependency":                api.Dependency,
		"slurmdbd":                    api.Accounting,
		"the controller":              api.Controller,
		"the node's old record to go": api.OldRecord,
		"the node's jobs":             api.OldJobs,
	}
	// The first pattern that matches counts. Its group is the target.
	legacyCauses = []struct {
		pattern *regexp.Regexp
		cause   api.Cause
	}{
		{regexp.MustCompile(`^(.+): the file does not exist`), api.Missing},
		{regexp.MustCompile(`: the included file "(.+)" does not exist`), api.Missing},
		{regexp.MustCompile(`^(.+) reads ".*", not true$`), api.NotReady},
		{regexp.MustCompile(`^(\S+:\d+) does not resolve`), api.NotResolved},
		{regexp.MustCompile(`^(\S+:\d+) listens but is not serving yet`), api.NotServing},
		{regexp.MustCompile(`^(\S+:\d+) `), api.Pending},
	}
)

func parseLegacyWait(line string) (api.Wait, bool) {
	parts := legacyLine.FindStringSubmatch(strings.TrimSpace(line))
	if parts == nil {
		return api.Wait{}, false
	}
	subject, known := legacySubjects[parts[1]]
	reason := api.Reason{Cause: api.Pending, Message: parts[2]}
	for _, legacy := range legacyCauses {
		if match := legacy.pattern.FindStringSubmatch(reason.Message); match != nil {
			reason.Cause, reason.Target = legacy.cause, match[1]
			break
		}
	}
	return api.Wait{For: subject, Reason: reason}, known
}
