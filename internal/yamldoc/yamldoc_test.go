package yamldoc_test

import (
	"fmt"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/yamldoc"
	"github.com/slurmgate/slurmgate/test/expect"
)

// lastValue returns the last value of the mapping in a stream's last document.
func lastValue(t *testing.T, stream string, rule yamldoc.MergeRule) *yaml.Node {
	t.Helper()
	documents, err := yamldoc.Split([]byte(stream))
	expect.NoError(t, err)
	root, err := documents[len(documents)-1].Tree(rule)
	expect.NoError(t, err)
	entries := root.Content[0].Content
	return entries[len(entries)-1]
}

func TestMergesAreWrittenOutByEitherRule(t *testing.T) {
	const anchors = "a: &a {k: a, x: a}\nb: &b {k: b, z: b}\nc: &c {<<: *a}\nresult: "
	for _, c := range []struct{ mapping, own, last string }{
		{"*a", "{k: a, x: a}", "{k: a, x: a}"},
		{"{k: own, <<: *a}", "{k: own, x: a}", "{k: a, x: a}"},
		{"{<<: *a, k: own}", "{k: own, x: a}", "{k: own, x: a}"},
		{"{<<: [*a, *b]}", "{k: a, x: a, z: b}", "{k: a, z: b, x: a}"},
		{"{<<: [*c, *b]}", "{k: a, x: a, z: b}", "{k: a, z: b, x: a}"},
		{`{"<<": *a}`, `{"<<": {k: a, x: a}}`, `{"<<": {k: a, x: a}}`},
	} {
		t.Run(c.mapping, func(t *testing.T) {
			for rule, want := range map[yamldoc.MergeRule]string{yamldoc.OwnKeyWins: c.own, yamldoc.LastKeyWins: c.last} {
				got, err := yaml.Marshal(lastValue(t, anchors+c.mapping, rule))
				expect.NoError(t, err)
				expect.Equal(t, fmt.Sprint("rule ", rule), strings.TrimSpace(string(got)), want)
			}
		})
	}
}

func TestATreeHasTheLinesOfTheStream(t *testing.T) {
	alias := lastValue(t, "first: 1\n---\na: &a\n  k: v\nb: *a\n", yamldoc.OwnKeyWins)
	expect.Equal(t, "the alias", alias.Line, 5)
	expect.Equal(t, "its key", alias.Content[0].Line, 4)
}

func TestCostlyAliasesAreRefused(t *testing.T) {
	repeated := func(n int) string {
		return "a: &a " + strings.Repeat("z", 100_000) + "\nb: [" + strings.Repeat("*a,", n) + "]\n"
	}
	doubling, keys := "a0: &a0 []\n", ""
	for i := range 80 {
		doubling += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for i := range 3000 {
		keys += fmt.Sprintf("k%d: 1,", i)
	}
	for name, c := range map[string]struct{ stream, want string }{
		"a long value":   {repeated(1000), "line 2: aliases and merges expand to more than the limit of 16 MiB"},
		"many documents": {strings.Repeat(repeated(100)+"---\n", 2), "line 5: aliases"},
		"doubling":       {doubling, "limit of 16 MiB"},
		"nested merges":  {"a: " + strings.Repeat("{<<: ", 3000) + "{" + keys + strings.Repeat("}", 3001), "limit of 16 MiB"},
		"a cycle":        {"a: &a [*a]", `line 1: the anchor "a" contains itself`},
		"a merged word":  {"a: {<<: b}", "line 1: << needs a mapping"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := yamldoc.Split([]byte(c.stream))
			expect.ErrorContains(t, err, c.want)
		})
	}
}

func TestAnInvalidValueIsNamedWithItsField(t *testing.T) {
	for pod, want := range map[string]string{
		`{"x":[{}],"spec":{"containers":[{},{"resources":{"limits":{"cpu":1,"memory":"1GB"}}}]}}`: `spec.containers[1].resources.limits.memory: invalid value "1GB": quantities must`,
		`{"spec":{"volumes":[{"emptyDir":{"sizeLimit":null}},{"emptyDir":{"sizeLimit":"big"}}]}}`: `spec.volumes[1].emptyDir.sizeLimit: invalid value "big"`,
		`{"spec":{"containers":[{"livenessProbe":{"tcpSocket":{"port":true}}}]}}`:                 `tcpSocket.port: invalid value true: it has a boolean where it needs a number`,
		`{"metadata":{"name":{"a":[1]},"creationTimestamp":"today"}}`:                             `metadata.creationTimestamp: invalid value "today"`,
		`{"spec":{"containers":{"name":"a"}}}`:                                                    "spec.containers has a mapping where it needs a list",
		`{"spec":`:                                                                                "unexpected end",
	} {
		t.Run(want, func(t *testing.T) {
			_, err := yamldoc.Decode[corev1.Pod]([]byte(pod))
			expect.ErrorContains(t, err, want)
			_, err = yamldoc.DecodeStrict[corev1.Pod]([]byte(pod))
			expect.ErrorContains(t, err, want)
		})
	}
}

func TestANoBreakSpaceThatLeavesValidYAMLIsNamedWithItsLine(t *testing.T) {
	_, err := yamldoc.DecodeSingle[[]struct{ Name string }]([]byte("# clusters\r\n- Name:\u00a0lab\r\n"))
	expect.ErrorContains(t, err, "line 2 has a no-break space")
}
