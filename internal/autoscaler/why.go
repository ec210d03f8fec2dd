package autoscaler

import (
	"regexp"
	"slices"
	"strings"
)

// longest is the most bytes that an explanation has.
const longest = 120

var (
	// Cluster Autoscaler puts the number of node groups before each cause.
	groupCount = regexp.MustCompile(`(^|, )\d+ `)
	// Karpenter adds the Pod's requirements and the NodePool's name to each cause.
	poolDetails = regexp.MustCompile(`(, requirements=| \(NodePool=).*`)
	// shortage matches a cause that is about supply. The other causes name pools that the Pod never fitted.
	shortage = regexp.MustCompile(`backoff|\bmax\b|quota|limits|not ready|offering`)
	// unsafe matches what could end a line or a quoted value in scontrol's input or output, or be read as its next field.
	unsafe = regexp.MustCompile(`[^ -~]|["\\=|]`)
)

func groupCauses(message string) []string { return groupCount.Split(message, -1) }

func poolCauses(message string) []string {
	causes := strings.Split(message, "; ")
	for i, cause := range causes {
		causes[i] = poolDetails.ReplaceAllString(cause, "")
	}
	return causes
}

// explain shortens a refusal's message. Cluster Autoscaler lists the causes in a random order, so they are sorted.
func (d dialect) explain(message string) string {
	if _, rest, found := strings.Cut(message, d.opening); found {
		// Old releases of Cluster Autoscaler have a remark between the opening and the colon.
		message = strings.TrimLeft(strings.TrimPrefix(rest, " (it wouldn't fit if a new node is added)"), ": ")
	}
	causes := slices.DeleteFunc(d.causes(message), func(cause string) bool { return cause == "" })
	if slices.ContainsFunc(causes, shortage.MatchString) {
		causes = slices.DeleteFunc(causes, func(cause string) bool { return !shortage.MatchString(cause) })
	}
	if len(causes) == 0 {
		causes = []string{"no node group can grow"}
	}
	slices.Sort(causes)
	line := d.name + ": " + strings.Join(slices.Compact(causes), ", ")
	line = strings.Join(strings.Fields(unsafe.ReplaceAllString(strings.ReplaceAll(line, `"`, ""), " ")), " ")
	if len(line) > longest {
		line = line[:longest-len("...")] + "..."
	}
	return line
}
