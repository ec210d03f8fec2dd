package lint

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/suggest"
)

// MainFile is the key by which a ConfigMap is known to be Slurm's.
const MainFile = "slurm.conf"

// The values of slurm.check.
const (
	modeStrict = "strict"
	modeOff    = "off"
)

// mostShown keeps a reply within what the API server passes on.
const mostShown = 12

// Files is the content of a ConfigMap's keys.
type Files map[string][]byte

// FilesOf returns nil for a ConfigMap that has no slurm.conf.
func FilesOf(configMap *corev1.ConfigMap) Files {
	files := Files{}
	maps.Copy(files, configMap.BinaryData)
	for key, content := range configMap.Data {
		files[key] = []byte(content)
	}
	if _, ok := files[MainFile]; !ok {
		return nil
	}
	return files
}

// Equal reports whether both have the same keys and content.
func (f Files) Equal(other Files) bool { return maps.EqualFunc(f, other, bytes.Equal) }

// Opener returns the OpenFunc for one reading. Where the ConfigMap is mounted is not known, so a
// path is taken for the key of its base name. Any other file may come from another volume.
func (f Files) Opener() conf.OpenFunc {
	// A key is at one path only: nodes.conf may well include /shared/nodes.conf.
	paths := map[string]string{}
	return func(name string) (io.ReadCloser, error) {
		key := path.Base(name)
		content, ok := f[key]
		if first, opened := paths[key]; !ok || opened && first != name {
			return nil, conf.NotMountedError("is not in this ConfigMap")
		}
		paths[key] = name
		return io.NopCloser(bytes.NewReader(content)), nil
	}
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
	c := newChecker(0)
	config := c.parse(MainFile, files.Opener(), &budget{})
	doubts := slices.DeleteFunc(config.Warnings, func(f conf.Finding) bool { return slices.Contains(c.misspellings, f) })
	return Verdict{describe(slices.Concat(config.Errors, c.misspellings)), mode == modeStrict, append(warnings, describe(doubts)...)}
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
