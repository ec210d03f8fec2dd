// Package configcheck judges the Slurm configuration in a ConfigMap, as its slurm.check says.
package configcheck

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/lint"
	"github.com/slurmgate/slurmgate/internal/suggest"
)

// The values of slurm.check.
const (
	modeStrict = "strict"
	modeOff    = "off"
)

// mostShown keeps a reply within what the API server passes on.
const mostShown = 12

// FilesOf returns nil for a ConfigMap that has no slurm.conf.
func FilesOf(configMap *corev1.ConfigMap) lint.Files {
	files := lint.Files{}
	maps.Copy(files, configMap.BinaryData)
	for key, content := range configMap.Data {
		files[key] = []byte(content)
	}
	if _, ok := files[lint.MainFile]; !ok {
		return nil
	}
	return files
}

// Verdict is what to tell whoever writes a ConfigMap.
type Verdict struct {
	// Mistakes are the errors and the misspelt words. They refuse the ConfigMap if Strict is set.
	Mistakes []string
	Strict   bool
	// Doubts are the other warnings, about what may well be meant.
	Doubts []string
}

// Refusal returns the reason to refuse the ConfigMap; nil if there is none.
func (v Verdict) Refusal() error {
	if !v.Strict || len(v.Mistakes) == 0 {
		return nil
	}
	return fmt.Errorf("%s\n%s is strict, so the ConfigMap is refused", strings.Join(v.Mistakes, "\n"), annotations.Check)
}

// Admit checks a ConfigMap's slurm.conf, if it has one, as its slurm.check says.
func Admit(configMap *corev1.ConfigMap) Verdict {
	files := FilesOf(configMap)
	if files == nil {
		return Verdict{}
	}
	mode, warnings := readMode(configMap.Annotations)
	if mode == modeOff {
		return Verdict{Doubts: warnings}
	}
	report := lint.Judge(lint.MainFile, files.Opener(), 0)
	return Verdict{describe(slices.Concat(report.Errors, report.Misspellings)), mode == modeStrict, append(warnings, describe(report.Doubts)...)}
}

func readMode(all map[string]string) (mode string, warnings []string) {
	for _, key := range annotations.Ours(all) {
		if key != annotations.Check && len(warnings) < mostShown && suggest.Hint(key[len(annotations.Prefix):], []string{"check"}) != "" {
			warnings = append(warnings, fmt.Sprintf("%q has no effect (did you mean %q?)", key, annotations.Check))
		}
	}
	mode = strings.ToLower(strings.TrimSpace(all[annotations.Check]))
	if mode != "" && mode != modeStrict && mode != modeOff {
		warnings = append(warnings, fmt.Sprintf(`%s: %.40q is neither strict nor "off", so findings are warnings`, annotations.Check, all[annotations.Check]))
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
