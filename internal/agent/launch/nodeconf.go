package launch

import (
	"regexp"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

// nodeConf is the value of slurmd's --conf, as words like Key=value.
type nodeConf []string

var nodeConfWord = regexp.MustCompile(`(?:[^\s"]|"[^"]*"?)+`)

func parseNodeConf(text string) nodeConf { return nodeConfWord.FindAllString(text, -1) }

func (c nodeConf) String() string { return strings.Join(c, " ") }

// keyOf returns a word's key in lower case. Slurm takes Features for Feature.
func keyOf(word string) string {
	key, _, _ := strings.Cut(strings.ToLower(word), "=")
	return strings.Replace(key, "features", "feature", 1)
}

func hasKey(keys ...string) func(string) bool {
	return func(word string) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return keyOf(key) == keyOf(word) })
	}
}

func (c nodeConf) has(keys ...string) bool { return slices.ContainsFunc(c, hasKey(keys...)) }

func (c nodeConf) get(key string) string {
	i := slices.IndexFunc(c, hasKey(key))
	if i < 0 {
		return ""
	}
	_, value, _ := strings.Cut(c[i], "=")
	return strings.Trim(value, `"`)
}

func (c nodeConf) without(keys ...string) nodeConf {
	return slices.DeleteFunc(slices.Clone(c), hasKey(keys...))
}

// with replaces the words that others has too, and joins the features of both.
func (c nodeConf) with(others nodeConf) nodeConf {
	for _, word := range others {
		if keyOf(word) == "feature" {
			features := slurm.SplitList(c.get("Feature"))
			added := slices.DeleteFunc(slurm.SplitList(nodeConf{word}.get("Feature")), func(f string) bool { return slices.Contains(features, f) })
			word = "Feature=" + strings.Join(append(features, added...), ",")
		}
		c = append(c.without(word), word)
	}
	return c
}
