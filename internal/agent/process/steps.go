package process

import (
	"regexp"
	"strings"
)

// StepDaemon runs each step of a job. Its command line is like "slurmstepd: [12.batch]".
const StepDaemon = "slurmstepd"

var stepTitle = regexp.MustCompile(`\[(\d+)\.(\w+)`)

// Step returns the job and the step of a StepDaemon. Both are empty while it starts.
func (t Table) Step(pid int) (job, step string) {
	if match := stepTitle.FindStringSubmatch(strings.Join(t.Args(pid), " ")); match != nil {
		return match[1], match[2]
	}
	return "", ""
}
