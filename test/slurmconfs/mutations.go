package slurmconfs

import (
	"embed"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
)

//go:embed good
var good embed.FS

// Good returns files that every release accepts, once Mutation.File has added the lines of one run.
// Their nodes are in the state CLOUD or FUTURE, so that nobody resolves their names.
func Good() (files []Mutation) {
	names, _ := fs.Glob(good, "good/*.conf") // The pattern is valid, and the files are embedded.
	for _, name := range names {
		content, _ := good.ReadFile(name)
		files = append(files, Mutation{Name: name, Text: string(content)})
	}
	return files
}

// Mutation is a good file with one word changed.
type Mutation struct {
	// Name shows the changed line.
	Name, Text string
}

// wordPattern finds keys, and the names and numbers in values.
var wordPattern = regexp.MustCompile(`\w+`)

// strayValues are what people and templates put where Slurm wants something else.
var strayValues = []string{"0", "-1", "08", "1.5", "70000", "5000000000", "1e+06", "4G", "2days", "30s", "yes", "on", "off", "none", "auto", "INFINITE"}

// Mutations returns n different mutations. Every word of the good files is as likely as any other.
func Mutations(seed uint64, n int) (mutations []Mutation) {
	type place struct {
		text       string
		start, end int
	}
	var places []place
	for _, file := range Good() {
		for _, span := range wordPattern.FindAllStringIndex(file.Text, -1) {
			places = append(places, place{file.Text, span[0], span[1]})
		}
	}
	random := rand.New(rand.NewPCG(seed, 0))
	for len(mutations) < n {
		at, other := places[random.IntN(len(places))], places[random.IntN(len(places))]
		word := at.text[at.start:at.end]
		changed := mutate(random, word, other.text[other.start:other.end])
		text := at.text[:at.start] + changed + at.text[at.end:]
		line, _, _ := strings.Cut(text[strings.LastIndex(text[:at.start], "\n")+1:], "\n")
		m := Mutation{fmt.Sprintf("%s (was %s)", line, word), text}
		if changed != word && !slices.Contains(mutations, m) {
			mutations = append(mutations, m)
		}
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

// File returns the text with the port and the paths that let run number i go on beside others.
func (m Mutation) File(i int) string {
	return m.Text + fmt.Sprintf("SlurmctldPort=%d\nStateSaveLocation=/tmp/runs/%d\nSlurmctldPidFile=/tmp/runs/%[2]d/pid\n", 20000+i, i)
}

// verdictsScript starts slurmctld on each file in /tmp/runs. Some settings are refused only after
// it says that it runs, so a file counts as accepted if slurmctld then also ends well on SIGTERM.
const verdictsScript = `
cat >/tmp/runs/judge <<'END'
cd /tmp/runs/$1
: >log
SLURM_CONF=$PWD/slurm.conf timeout --foreground -s KILL 40 slurmctld -D -v >log 2>&1 </dev/null &
until grep -q 'Running as primary controller' log || ! kill -0 $! 2>/dev/null; do sleep 0.1; done
kill $! 2>/dev/null
wait $!
case $? in 0) verdict=accepted;; 137) verdict=hung;; *) verdict=refused;; esac
echo "$1 $verdict $(grep -E 'error:|fatal:' log | tail -n 2 | tr '\n' ' ' | cut -c 1-300)"
END
seq 0 %d | xargs -n 1 -P 12 sh /tmp/runs/judge
`

// VerdictsScript returns a shell script for a host with slurmctld and munged. For each
// mutation it prints a line: its index, accepted, refused or hung, and the last errors.
func VerdictsScript(mutations []Mutation) string {
	var script strings.Builder
	fmt.Fprintf(&script, "mkdir /tmp/runs; cd /tmp/runs; mkdir $(seq 0 %d)\n", len(mutations)-1)
	for i, m := range mutations {
		fmt.Fprintf(&script, "cat >%d/slurm.conf <<'END'\n%sEND\n", i, m.File(i))
	}
	fmt.Fprintf(&script, verdictsScript, len(mutations)-1)
	return script.String()
}
