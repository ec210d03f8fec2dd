// Package configcheck judges the Slurm configuration in a ConfigMap, as its slurm.check says.
package configcheck

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/lint"
	"github.com/slurmgate/slurmgate/internal/suggest"
)

// The values of slurm.check.
const (
	modeStrict = "strict"
	modeWarn   = "warn"
	modeOff    = "off"
)

// mostShown keeps a reply within what the API server passes on.
const mostShown = 12

// FilesOf returns nil for a ConfigMap that has no slurm.conf.
func FilesOf(configMap *corev1.ConfigMap) lint.Files {
	if files := allFiles(configMap); has(files, lint.MainFile) {
		return files
	}
	return nil
}

func allFiles(configMap *corev1.ConfigMap) lint.Files {
	files := lint.Files{}
	maps.Copy(files, configMap.BinaryData)
	for key, content := range configMap.Data {
		files[key] = []byte(content)
	}
	return files
}

func has(files lint.Files, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		_, ok := files[name]
		return ok
	})
}

// Use is how Slurm Pods depend on a ConfigMap.
type Use struct {
	// Mounted is set if any Pod has it as Slurm's configuration, and Running if the gate of such a Pod has opened.
	Mounted, Running bool
	// Release is that of the running slurmctld, such as 24.11; empty if it is not known.
	Release string
}

// Verdict is what to tell whoever writes a ConfigMap.
type Verdict struct {
	// Refusal is the reason to refuse the ConfigMap; nil if there is none.
	Refusal error
	// Warnings are the findings that Refusal does not name.
	Warnings []string
}

// Admit judges a new ConfigMap that no Pod uses.
func Admit(configMap *corev1.ConfigMap) Verdict {
	return AdmitEdit(&corev1.ConfigMap{}, configMap, Use{})
}

// AdmitEdit judges a write of a ConfigMap. For a creation, old is empty.
func AdmitEdit(old, configMap *corev1.ConfigMap, use Use) Verdict {
	before, files := allFiles(old), allFiles(configMap)
	// Relabelling and the removal of a finalizer must work, whatever the files say.
	unchanged := files.Equal(before)
	if isCopy(configMap.Name) || unchanged && configMap.Annotations[annotations.Check] == old.Annotations[annotations.Check] {
		return Verdict{}
	}
	mode, warnings := readMode(configMap.Annotations)
	// Other programs have a topology.yaml too.
	isSlurms := has(files, lint.MainFile) || has(files, lint.FileNames...) && (use.Mounted || mode != "")
	losesMain := use.Running && has(before, lint.MainFile) && !has(files, lint.MainFile)
	switch {
	case !isSlurms && !losesMain:
		return Verdict{}
	case mode == modeOff:
		return Verdict{Warnings: warnings}
	}

	release, _ := lint.ParseRelease(use.Release) // Without one, an error is what every release refuses.
	var report lint.Report
	if isSlurms {
		report = lint.Judge(lint.MainFile, files.Opener(), release)
	}
	if losesMain {
		report.Errors = slices.Insert(report.Errors, 0, conf.Finding{File: lint.MainFile, Message: "the edit removes this key"})
	}
	mistakes := slices.Concat(report.Errors, report.Misspellings)
	var refused []conf.Finding
	var why string
	switch {
	case unchanged:
	case mode == modeStrict:
		refused, why = mistakes, annotations.Check+" is strict, so the ConfigMap is refused"
	case mode == "" && use.Running && len(report.Errors) > 0:
		refused = lint.Added(lint.Judge(lint.MainFile, before.Opener(), release).Errors, report.Errors)
		why = fmt.Sprintf("Running Slurm Pods use this ConfigMap, so the edit is refused%s; to write it all the same, annotate the ConfigMap with %s: %s",
			judgedFor(release), annotations.Check, modeWarn)
	}
	mistakes = slices.DeleteFunc(slices.Clone(mistakes), func(f conf.Finding) bool { return slices.Contains(refused, f) })
	verdict := Verdict{Warnings: slices.Concat(describe(mistakes), warnings, describe(report.Doubts))}
	if len(refused) > 0 {
		verdict.Refusal = fmt.Errorf("%s\n%s", strings.Join(describe(refused), "\n"), why)
	}
	return verdict
}

// isCopy reports whether slurmgate writes the ConfigMap. A return to the last good files must never be refused.
func isCopy(name string) bool {
	return strings.HasPrefix(name, api.AcceptedPrefix) || strings.HasPrefix(name, api.PreviousPrefix)
}

func judgedFor(release lint.Release) string {
	if release == 0 {
		return ""
	}
	return " for Slurm " + release.String()
}

func readMode(all map[string]string) (mode string, warnings []string) {
	for _, key := range annotations.Ours(all) {
		if key != annotations.Check && len(warnings) < mostShown && suggest.Hint(key[len(annotations.Prefix):], []string{"check"}) != "" {
			warnings = append(warnings, fmt.Sprintf("%q has no effect (did you mean %q?)", key, annotations.Check))
		}
	}
	mode = strings.ToLower(strings.TrimSpace(all[annotations.Check]))
	if !slices.Contains([]string{"", modeStrict, modeWarn, modeOff}, mode) {
		warnings = append(warnings, fmt.Sprintf(`%s: %.40q is not strict, warn or "off", so it has no effect`, annotations.Check, all[annotations.Check]))
		mode = ""
	}
	return mode, warnings
}

func describe(findings []conf.Finding) (texts []string) {
	for i, finding := range findings {
		if i == mostShown {
			return append(texts, fmt.Sprintf("and %d more; slurmgate check lists them", len(findings)-i))
		}
		// The API server drops a warning that has a control character or is not UTF-8.
		texts = append(texts, strings.Map(func(r rune) rune {
			if unicode.IsControl(r) {
				return unicode.ReplacementChar
			}
			return r
		}, fmt.Sprintf("%.300s", finding)))
	}
	return texts
}
