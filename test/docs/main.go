// Command docs fills in the pages of docs/reference from the code. "make docs" runs it in the checkout's root.
//
// It replaces the text between <!-- generated: PART --> and <!-- end -->, and leaves the rest of a page as it is.
// The tests of this package check the whole manual: that it is up to date, its links, and its manifests.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

const (
	annotationsDir = "internal/api/annotations"
	labelsDir      = "internal/api/labels"
)

// parts has what may follow "generated:" in a page.
var parts = map[string]func() (string, error){
	"pod-annotations":       constantTable("Annotation", "", annotationsDir, "Role"),
	"placement-annotations": placementTable,
	"configmap-annotations": constantTable("Annotation", "", annotationsDir, "Check"),
	"pod-labels":            constantTable("Label", "", labelsDir, "Role"),
	"node-labels":           constantTable("Label", "", labelsDir, "Detected"),
	"storage-labels":        constantTable("Label", "slurmgate.io/storage.", labelsDir, "StorageKind"),
	"network-labels":        constantTable("Label", "slurmgate.io/network.", labelsDir, "NetworkKind"),
	"skippy-labels":         constantTable("Label", "", labelsDir, "SkippyCUDA"),
	"codes":                 codeSections,
	"commands":              commandSections,
	"metrics":               metricTable,
	"alerts":                alertList,
	"chart-values":          valueTable("manifests/chart/values.yaml"),
	"slurm-chart-values":    valueTable("manifests/slurm-chart/values.yaml"),
}

// codes has a row for each section of reasons.md. The name is a type, or any constant of an untyped block.
var codes = []struct{ heading, dir, name string }{
	{"`slurmgate explain`: `reason`", "internal/cli/explain", "Reason"},
	{"`slurmgate explain`: the `state` of a node pool", "internal/cli/explain", "PoolState"},
	{"`slurmgate status`: `unknownBecause`", "internal/cli/status", "Unknown"},
	{"A worker's states", "internal/api", "WorkerState"},
	{"A worker's conditions", "internal/api", "Condition"},
	{"The reasons of `Held`", "internal/api", "HoldReason"},
	{"The reasons of `Failing`", "internal/api", "FailureReason"},
	{"The reasons of `Outdated`", "internal/api", "UpdateReason"},
	{"The reasons of `Unhealthy`", "internal/api", "HealthReason"},
	{"The reasons of `Maintenance`", "internal/api", "NoticeReason"},
	{"The gate's log: subjects", "internal/api", "Subject"},
	{"The gate's log: causes", "internal/api", "Cause"},
	{"Events about an edit of slurm.conf", "internal/api", "ConfigEvent"},
	{"Events of the cluster source", "internal/controller/nodefeatures", "ReasonUnreadable"},
}

func main() {
	pages, err := generate()
	for path, page := range pages {
		err = errors.Join(err, os.WriteFile(path, []byte(page), 0o644))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

var generated = regexp.MustCompile(`(?s)<!-- generated: (\S+) -->\n.*?<!-- end -->`)

// generate returns what each reference page should hold, by its path.
func generate() (map[string]string, error) {
	paths, err := filepath.Glob("docs/reference/*.md")
	if err != nil {
		return nil, err
	}
	pages, used := map[string]string{}, map[string]bool{}
	var errs []error
	for _, path := range paths {
		content, err := os.ReadFile(path)
		errs = append(errs, err)
		pages[path] = generated.ReplaceAllStringFunc(string(content), func(old string) string {
			name := generated.FindStringSubmatch(old)[1]
			if parts[name] == nil {
				errs = append(errs, fmt.Errorf("%s: there is no part %s; add it to parts in test/docs/main.go", path, name))
				return old
			}
			used[name] = true
			text, err := parts[name]()
			errs = append(errs, err)
			return fmt.Sprintf("<!-- generated: %s -->\n%s\n<!-- end -->", name, strings.TrimSpace(text))
		})
	}
	for name := range parts {
		if !used[name] {
			errs = append(errs, fmt.Errorf("no page in docs/reference has <!-- generated: %s -->", name))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return pages, nil
}

func codeSections() (string, error) {
	var text string
	var errs []error
	for _, c := range codes {
		rows, err := constantTable("Code", "", c.dir, c.name)()
		text += "## " + c.heading + "\n\n" + rows + "\n"
		errs = append(errs, err)
	}
	return text, errors.Join(errs...)
}

// entry is a name that users see, and what it means.
type entry struct {
	name, meaning string
	// origin is where to write a meaning that is missing.
	origin string
}

// table returns the entries as Markdown, and an error for each entry without a meaning.
func table(heading string, entries []entry) (string, error) {
	if len(entries) == 0 {
		return "", fmt.Errorf("the table of %q is empty; see whether its source has moved", heading)
	}
	text := "| " + heading + " | Meaning |\n|---|---|\n"
	var errs []error
	for _, e := range entries {
		if e.meaning == "" {
			errs = append(errs, fmt.Errorf("%s: %s has no description; write one there, and run make docs", e.origin, e.name))
		}
		text += fmt.Sprintf("| `%s` | %s |\n", e.name, strings.ReplaceAll(oneLine(e.meaning), "|", `\|`))
	}
	return text, errors.Join(errs...)
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
