package lint

import (
	_ "embed"
	"fmt"
	"iter"
	"strings"
	"sync"
)

// The files describe their own formats.
var (
	//go:embed keys.txt
	keysText string
	//go:embed sidekeys.txt
	sideKeysText string
	//go:embed words.txt
	wordsText string
)

// settings is the kind of every line that is not a record such as NodeName.
const settings = "settings"

// lineKind is the keys that one kind of line takes.
type lineKind struct {
	name string
	// keys has the rows of each key, by its name in lower case.
	keys  map[string][]row
	names []string
}

// row is what some releases take as the value of a key.
type row struct {
	key       string
	releases  releaseSet
	valueType string
	arguments []string
}

// grammar has a file's kinds of line, by name in lower case.
type grammar map[string]*lineKind

// grammars are by the file's name, or for topology.conf by its plugin.
var grammars = sync.OnceValue(func() map[string]grammar {
	all := map[string]grammar{}
	for section, fields := range tableLines(keysText + sideKeysText) {
		file, kinds, isSide := strings.Cut(section, ":")
		if !isSide {
			file, kinds = MainFile, section
		}
		if all[file] == nil {
			all[file] = grammar{}
		}
		r, rest := row{key: fields[0], releases: everyRelease}, fields[1:]
		if strings.Contains(rest[0], "..") {
			r.releases, rest = mustParseReleases(rest[0]), rest[1:]
		}
		r.valueType, r.arguments = rest[0], rest[1:]
		for name := range items(kinds) {
			all[file].add(name, r)
		}
	}
	return all
})

func (g grammar) add(kindName string, r row) {
	kind := g[strings.ToLower(kindName)]
	if kind == nil {
		kind = &lineKind{name: kindName, keys: map[string][]row{}}
		g[strings.ToLower(kindName)] = kind
	}
	kind.keys[strings.ToLower(r.key)] = append(kind.keys[strings.ToLower(r.key)], r)
	kind.names = append(kind.names, r.key)
}

type word struct {
	text, lower string
	// anyBefore and anyAfter stand for a * at each end.
	anyBefore, anyAfter bool
	releases            releaseSet
}

type wordSet []word

var wordSets = sync.OnceValue(func() map[string]wordSet {
	sets := map[string]wordSet{}
	for section, fields := range tableLines(wordsText) {
		for _, field := range fields {
			w := word{releases: everyRelease}
			text, span, limited := strings.Cut(field, "@")
			if limited {
				w.releases = mustParseReleases(span)
			}
			text, w.anyBefore = strings.CutPrefix(text, "*")
			w.text, w.anyAfter = strings.CutSuffix(text, "*")
			w.lower = strings.ToLower(w.text)
			sets[section] = append(sets[section], w)
		}
	}
	return sets
})

// having returns the releases that know text. With exact, letter case matters for whole words.
func (s wordSet) having(text string, exact bool) (set releaseSet) {
	lower := strings.ToLower(text)
	for _, w := range s {
		if w.text == text || !exact && w.lower == lower ||
			w.anyAfter && strings.HasPrefix(lower, w.lower) || w.anyBefore && strings.Contains(lower, w.lower) {
			set |= w.releases
		}
	}
	return set
}

// texts returns the words of some releases, to suggest or to list.
func (s wordSet) texts(of releaseSet) (texts []string) {
	for _, w := range s {
		if isDigit := w.text[0] >= '0' && w.text[0] <= '9' && len(w.text) == 1; w.releases&of != 0 && !w.anyBefore && !isDigit {
			texts = append(texts, w.text)
		}
	}
	return texts
}

// tableLines yields the fields of each line, with the [section] that it is in.
func tableLines(table string) iter.Seq2[string, []string] {
	return func(yield func(string, []string) bool) {
		section := ""
		for line := range strings.Lines(table) {
			switch fields := strings.Fields(line); {
			case len(fields) == 0 || line[0] == '#':
			case line[0] == '[':
				section = strings.Trim(fields[0], "[]")
			case !yield(section, fields):
				return
			}
		}
	}
}

func mustParseReleases(span string) releaseSet {
	ends := [2]Release{releases[0], releases[len(releases)-1]}
	for i, text := range strings.SplitN(span, "..", 2) {
		if text == "" {
			continue
		}
		var err error
		if ends[i], err = ParseRelease(text); err != nil {
			panic(fmt.Sprintf("the tables of slurm.conf: %v", err))
		}
	}
	return between(ends[0], ends[1])
}
