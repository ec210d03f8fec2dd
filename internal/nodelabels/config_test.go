package nodelabels_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/internal/nodelabels"
	"github.com/slurmgate/slurmgate/test/expect"
)

var gpu07 = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "gpu07", Labels: map[string]string{"rack": "3", "example.com/new": ""}}}

// of returns what gpu07 gets, without the default prefix and the label that every listed node has.
func of(t *testing.T, text string, prefix nodelabels.Prefix) string {
	t.Helper()
	config, err := nodelabels.ParseConfig([]byte(text), prefix)
	expect.NoError(t, err)
	properties, listed := config.For(gpu07)
	if !listed {
		return "skipped"
	}
	expect.Equal(t, "workload-manager", properties.Labels["slurmgate.io/workload-manager"], "slurm")
	delete(properties.Labels, "slurmgate.io/workload-manager")
	var items []string
	for _, name := range slices.Sorted(maps.Keys(properties.Labels)) {
		items = append(items, name+"="+properties.Labels[name])
	}
	for _, name := range slices.Sorted(maps.Keys(properties.Resources)) {
		items = append(items, fmt.Sprint(name, ":", properties.Resources[name]))
	}
	return strings.ReplaceAll(strings.Join(items, " "), "slurmgate.io/", "")
}

func TestWhatANodeGets(t *testing.T) {
	for text, want := range map[string]string{
		"":                 "skipped",
		"# nothing\n---\n": "skipped",
		"gpu7: {}":         "skipped",
		"gpu07:":           "",
		"gpu07:\n  resources:\n    cpu: 24\n  labels:\n    cuda: 10.0\n    containers: apptainer\n":      "containers=apptainer cuda=10.0 cpu:24",
		"\ufeff---\r\nGPU07:\r\n  Labels: {a: ' b ', c: , d: no, e: 007}\r\n  Locality: EDGE\r\n---\r\n": "a=b c= d=no e=007 locality=edge",
		"gpu07: {resources: {scratch: 1Gi, nvidia.com/gpu: '8', none: 0}}":                               "nvidia.com/gpu:8 none:0 scratch:1073741824",
		"gpu07: {partitions: [a, 'b, Lab/c']}":                                                           "lab.partition.c=true partition.a=true partition.b=true partition.c=true",
		"gpu07: {partitions: , labels: , locality: }":                                                    "",
		"a: &gpu {labels: {a: 1}, locality: edge}\ngpu07: {<<: *gpu, locality: cloud}":                   "a=1 locality=cloud",

		"gpu[01-08]: {labels: {a: 1}}\ngpu[1-8]: {labels: {b: 1}}":            "a=1",
		"login, gpu07: {labels: {a: 1}}":                                      "a=1",
		"gpu*: {labels: {a: 1}}\ngpu?: {labels: {b: 1}}":                      "a=1",
		"gpu[0-1]?: {labels: {a: 1}}":                                         "a=1",
		"rack=3: {labels: {a: 1}}\nrack!=3: {labels: {b: 1}}":                 "a=1",
		"'rack in (2,3), !old': {labels: {a: 1}}\nrack>3: {labels: {b: 1}}":   "a=1",
		"example.com/new: {labels: {a: 1}}":                                   "a=1",
		"gpu07: {labels: {a: name}}\n'*': {labels: {a: all, b: all}}":         "a=name b=all",
		"'*': {labels: {a: first}}\n---\nrack=3: {labels: {a: second}}":       "a=second",
		"gpu07: {labels: {tier: 1}}\nslurmgate.io/tier=1: {labels: {a: yes}}": "tier=1",
	} {
		expect.Equal(t, text, of(t, text, "slurmgate.io/"), want)
	}
}

func TestThePrefixOfWLMOperator(t *testing.T) {
	prefix, err := nodelabels.ParsePrefix(" slurm.sylabs.io ")
	expect.NoError(t, err)
	expect.Equal(t, "labels", of(t, "gpu07: {labels: {a: b}, resources: {cpu: 2}}", prefix), "slurm.sylabs.io/a=b slurm.sylabs.io/workload-manager=slurm slurm.sylabs.io/cpu:2")
	for _, bad := range []string{"", "a b", "a/b", "node.kubernetes.io"} {
		_, err := nodelabels.ParsePrefix(bad)
		expect.ErrorContains(t, err, "cannot be a prefix")
	}
}

func TestAnErrorNamesItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"a:\n  lables: {}":                             `line 2: "lables" is not known (did you mean "labels"?)`,
		"a:\n---\n\nb:\n  labels:\n    x: two words":   `line 6: "two words" cannot be the value of slurmgate.io/x`,
		"a:\n  labels:\n    x y: z":                    `line 3: "slurmgate.io/x y" cannot be a name`,
		"a:\n  labels:\n    x: [1]":                    "line 3: a single value belongs here",
		"a:\n  labels: [x]":                            "line 2: a mapping of names to values belongs here",
		"a:\n  labels: {node.kubernetes.io/x: y}":      "line 2: NFD sets nothing under node.kubernetes.io",
		"a:\n  resources: {x: 1.5}":                    `line 2: "1.5" cannot be the amount`,
		"a:\n  resources: {x: -1}":                     `line 2: "-1" cannot be the amount`,
		"a:\n  resources: {x: 64GB}":                   `line 2: "64GB" cannot be the amount`,
		"a:\n  resources: {x: 9e99}":                   `line 2: "9e99" cannot be the amount`,
		"a:\n  resources: {x: 1e999999999}":            `line 2: "1e999999999" cannot be the amount`,
		"a:\n  locality: moon":                         `line 2: "moon" is not known`,
		"a:\n  partitions:\n  - ok\n  - a/b/c":         `line 4: "a/b/c" is not one partition`,
		"- a":                                          "line 1: a mapping of nodes",
		"a:\nn[3-1]:":                                  "line 2: \"n[3-1]\": the range",
		"a:\nn_1:":                                     `line 2: "n_1" cannot be a node's name`,
		"a:\na=(:":                                     `line 2: "a=(" is not a label selector`,
		"a:\nn[1-1001]*:":                              "line 2: \"n[1-1001]*\" stands for more than 1000 globs",
		"a:\nb:\na:":                                   "line 3",
		"a:\n*: {}":                                    "line 2 has a key that begins with *",
		"a:\n\tlabels: {}":                             "line 2 is indented with a tab",
		"a:\n'!slurmgate.io/x': {labels: {x: 'true'}}": "line 2: the selector tests slurmgate.io/x, which the selector's entry on line 2 sets",
	} {
		_, err := nodelabels.ParseConfig([]byte(text), "slurmgate.io/")
		expect.ErrorContains(t, err, want)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("a: &a {labels: {b: 1.0}, resources: {c: 1Gi}}\n'gpu*': {<<: *a, partitions: [x/y], locality: edge}\nrack=3:\ngpu[01-08]:")
	f.Add("gpu07: &a {<<: *a}")
	f.Fuzz(func(t *testing.T, text string) {
		config, err := nodelabels.ParseConfig([]byte(text), "slurmgate.io/")
		if err != nil {
			return
		}
		properties, _ := config.For(gpu07)
		for key, value := range properties.Labels {
			if problems := append(content.IsLabelKey(key), content.IsLabelValue(value)...); len(problems) > 0 {
				t.Errorf("%s=%s: %v", key, value, problems)
			}
		}
	})
}
