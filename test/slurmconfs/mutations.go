package slurmconfs

import (
	"embed"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path"
	"regexp"
	"slices"
	"strings"
)

// good has a directory for each configuration. One that older releases refuse ends in @ and its first release.
//
//go:embed good
var good embed.FS

// Good returns the configurations that a release such as 24.11 accepts, once Mutation.ForRun has added the lines of one run.
// Their nodes are in the state CLOUD or FUTURE, so that nobody resolves their names, and slurmctld reads gres.conf for them.
func Good(release string) (all []Mutation) {
	dirs, _ := fs.Glob(good, "good/*") // The patterns are valid, and the files are embedded.
	for _, dir := range dirs {
		if _, first, _ := strings.Cut(dir, "@"); release < first {
			continue
		}
		m := Mutation{Name: dir, Files: map[string]string{}, ForSlurmd: true}
		names, _ := fs.Glob(good, dir+"/*")
		for _, name := range names {
			content, _ := good.ReadFile(name)
			m.Files[path.Base(name)] = string(content)
		}
		all = append(all, m)
	}
	return all
}

// Mutation is a good configuration with one word changed.
type Mutation struct {
	// Name shows the changed line, and Changed is its file.
	Name, Changed string
	Files         map[string]string
	// ForSlurmd is set if slurmd reads more of the line than slurmctld does.
	ForSlurmd bool
}

// wordPattern finds keys, and the names and numbers in values.
var wordPattern = regexp.MustCompile(`\w+`)

// strayValues are what people and templates put where Slurm wants something else.
var strayValues = []string{"0", "-1", "08", "1.5", "70000", "5000000000", "1e+06", "4G", "2days", "30s", "yes", "on", "off", "none", "auto", "INFINITE"}

// slurmdSettings name the plugins that only slurmd loads.
var slurmdSettings = regexp.MustCompile(`^(?:TaskPlugin|ProctrackType)=`)

// place is a word of a good file.
type place struct {
	of         Mutation
	file       string
	start, end int
}

func (p place) word() string { return p.of.Files[p.file][p.start:p.end] }

// Mutations returns n different mutations of the configurations that a release accepts. The kinds of file take
// turns, and slurm.conf has two turns. Within a kind, every word is as likely as any other.
func Mutations(release string, seed uint64, n int) (mutations []Mutation) {
	places := map[string][]place{}
	for _, m := range Good(release) {
		for file, text := range m.Files {
			for _, span := range wordPattern.FindAllStringIndex(text, -1) {
				places[file] = append(places[file], place{m, file, span[0], span[1]})
			}
		}
	}
	turns := append(slices.Sorted(maps.Keys(places)), "slurm.conf")
	random, seen := rand.New(rand.NewPCG(seed, 0)), map[string]bool{}
	for len(mutations) < n {
		among := places[turns[len(mutations)%len(turns)]]
		at, other := among[random.IntN(len(among))], among[random.IntN(len(among))]
		changed, old := mutate(random, at.word(), other.word()), at.of.Files[at.file]
		text, lineStart := old[:at.start]+changed+old[at.end:], strings.LastIndex(old[:at.start], "\n")+1
		if changed == at.word() || seen[text] {
			continue
		}
		seen[text] = true
		line, _, _ := strings.Cut(text[lineStart:], "\n")
		m := Mutation{
			Name: fmt.Sprintf("%s/%s: %s (was %s)", at.of.Name, at.file, line, at.word()), Changed: at.file,
			Files: maps.Clone(at.of.Files), ForSlurmd: at.file == "gres.conf" || slurmdSettings.MatchString(old[lineStart:]),
		}
		m.Files[at.file] = text
		mutations = append(mutations, m)
	}
	return mutations
}

func mutate(random *rand.Rand, word, other string) string {
	i := random.IntN(len(word))
	next := min(i+1, len(word)-1)
	swapped := []byte(word)
	swapped[i], swapped[next] = swapped[next], swapped[i]
	choices := []string{
		word[:i] + word[i+1:],
		word[:i+1] + word[i:],
		word[:i] + string(rune('a'+random.IntN(26))) + word[i+1:],
		string(swapped),
		[]string{strings.ToUpper(word), strings.ToLower(word)}[random.IntN(2)],
		"",
		other,
		strayValues[random.IntN(len(strayValues))],
	}
	return choices[random.IntN(len(choices))]
}
