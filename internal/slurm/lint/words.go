package lint

import (
	"fmt"
	"iter"
	"slices"
	"strings"
)

// items yields the parts of a list. Like Slurm, it skips empty ones.
func items(list string) iter.Seq[string] {
	return strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' })
}

// eachItem adds up the problems of a list's parts, and stops at the first that all judged releases have.
func (v value) eachItem(check func(item string) problem) (sum problem) {
	for item := range items(v.text) {
		switch p := check(item); {
		case p.releases.covers(v.judged):
			return p
		case p.releases&v.judged != 0:
			sum = problem{sum.releases | p.releases, p.severity, p.message}
		}
	}
	return sum
}

// mostListed is how many words an error lists.
const mostListed = 12

func (v value) word(set, text string) problem {
	words := wordSets()[set]
	if known := words.having(text, false); known != 0 {
		return onlyIn(known, text)
	}
	texts := words.texts(v.judged)
	advice := v.hint(text, texts)
	if advice == "" && len(texts) <= mostListed {
		advice = "; it takes " + strings.Join(texts, ", ")
	}
	return refusal("Slurm does not know %.80q%s", text, advice)
}

func (v value) exactly() problem {
	words := wordSets()[v.arguments[0]]
	// Slurm makes a file's name of a plugin, with _ for the slash.
	if known := words.having(strings.Replace(v.text, "_", "/", 1), true); known != 0 {
		return onlyIn(known, v.text)
	}
	return refusal("Slurm does not know %.80q; it takes %s, in this letter case", v.text, strings.Join(words.texts(v.judged), ", "))
}

func onlyIn(known releaseSet, text string) problem {
	if known == everyRelease {
		return problem{}
	}
	return problem{everyRelease &^ known, refused, fmt.Sprintf("%.80q is only in %s", text, known)}
}

func (v value) list() problem {
	return v.eachItem(func(item string) problem { return v.word(v.arguments[0], item) })
}

func (v value) rlimits() problem {
	if v.text == "ALL" || v.text == "NONE" {
		return problem{}
	}
	words := wordSets()["rlimits"]
	for name := range strings.FieldsFuncSeq(v.text, func(r rune) bool { return strings.ContainsRune(", \t", r) }) {
		if words.having(strings.TrimPrefix(name, "RLIMIT_"), true) == 0 {
			return refusal("Slurm does not know %.80q; it takes ALL, NONE or some of %s, in capitals", name, strings.Join(words.texts(v.judged), ", "))
		}
	}
	return problem{}
}

func (v value) options() problem {
	words := wordSets()[v.arguments[0]]
	return v.eachItem(func(item string) problem {
		name, _, _ := strings.Cut(item, "=")
		lower := strings.ToLower(name)
		if slices.ContainsFunc(words, func(w word) bool { return strings.Contains(lower, w.lower) }) {
			return problem{}
		}
		hint := v.hint(name, words.texts(v.judged))
		if hint == "" {
			return problem{everyRelease, doubtful, fmt.Sprintf("%.80q is no option that slurmgate knows, and Slurm ignores unknown ones", name)}
		}
		return problem{everyRelease, misspelt, fmt.Sprintf("Slurm ignores the unknown option %q%s", name, hint)}
	})
}

func (v value) plugins() problem {
	if !slices.Contains(v.arguments, "list") {
		return v.plugin(v.text)
	}
	return v.eachItem(v.plugin)
}

// plugin only doubts a name that is far from all known ones, since a site can build its own.
func (v value) plugin(text string) problem {
	family := v.arguments[0]
	words := wordSets()[family]
	// Slurm makes a file's name of the value, with _ for the slash.
	name, prefixed := strings.CutPrefix(strings.Replace(text, family+"_", family+"/", 1), family+"/")
	if !prefixed && !slices.Contains(v.arguments, "bare") {
		patterns := slices.DeleteFunc(slices.Clone(words), func(w word) bool { return !w.anyBefore })
		if known := patterns.having(text, true); known != 0 {
			return problem{everyRelease &^ known, refused, fmt.Sprintf("%.80q is only in %s; write %s/none", text, known, family)}
		}
	} else if known := words.having(name, true); known != 0 {
		return onlyIn(known, text)
	}
	wrongFamily := strings.Contains(name, "/") || !prefixed && !slices.Contains(v.arguments, "bare")
	hint := v.hint(name[strings.LastIndex(name, "/")+1:], words.texts(everyRelease))
	if prefixed || wrongFamily {
		hint = strings.Replace(hint, `"`, `"`+family+"/", 1)
	}
	switch {
	case hint != "":
		return refusal("Slurm has no plugin %.80q%s", text, hint)
	case wrongFamily || name == "":
		return refusal("Slurm has no plugin %.80q; write %s/ and its name", text, family)
	}
	return problem{everyRelease, doubtful, fmt.Sprintf("%.80q is none of Slurm's own plugins, so the image must have it", text)}
}
