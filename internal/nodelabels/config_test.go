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
	"pgregory.net/rapid"

	"github.com/slurmgate/slurmgate/internal/nodelabels"
	"github.com/slurmgate/slurmgate/test/expect"
)

var gpu07 = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "gpu07", Labels: map[string]string{"rack": "3", "example.com/new": ""}}}

// of returns what gpu07 gets, without the default prefix and the label that every listed node has.
func of(t *testing.T, text string, prefix nodelabels.Prefix) string {
	t.Helper()
	config, err := nodelabels.ParseConfig([]byte(text), prefix)
	expect.NoError(t, err)
	properties := config.For(gpu07)
	if len(properties.Labels) == 0 {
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

		"gpu07: {labels: {feature.a: True, feature.b: TRUE, feature.c: yes, feature.d: 'On', feature.e: no}}": "feature.a=true feature.b=true feature.c=true feature.d=true feature.e=no",
		"gpu07: {labels: {storage.nvme: yes, network.efa: True, other: yes}}":                                 "network.efa=true other=yes storage.nvme=true",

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
		t.Run(text, func(t *testing.T) { expect.Equal(t, "properties", of(t, text, "slurmgate.io/"), want) })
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
		"m[1-5000]*:\nn[1-5001]*:":                     "line 2: the keys have more than 10,000 globs and selectors",
		"a:\nn[1-1000]x[1-1000]:":                      "line 2: the keys name more than 250,000 nodes",
		"m[1-50000]x[1-5]:\nn:":                        "line 2: the keys name more than 250,000 nodes",
		"a:\nb:\na:":                                   "line 3",
		"a:\n*: {}":                                    "line 2 has a key that begins with *",
		"a:\n\tlabels: {}":                             "line 2 is indented with a tab",
		"a:\n'!slurmgate.io/x': {labels: {x: 'true'}}": "line 2: the selector tests slurmgate.io/x, which the selector's entry on line 2 sets",
	} {
		t.Run(text, func(t *testing.T) {
			_, err := nodelabels.ParseConfig([]byte(text), "slurmgate.io/")
			expect.ErrorContains(t, err, want)
		})
	}
}

func TestASelectorReadsPackedLabelsAsPlainOnes(t *testing.T) {
	keys := rapid.SampledFrom([]string{"rack", "partition.slurmgate.io/a", "partition.slurmgate.io/b", "lab.partition.slurmgate.io/a"})
	rapid.Check(t, func(t *rapid.T) {
		plain := rapid.MapOf(keys, rapid.SampledFrom([]string{"true", "false"})).Draw(t, "labels")
		selector := fmt.Sprintf(rapid.SampledFrom([]string{"%s=true", "%s!=true", "!%s", "%s in (false)"}).Draw(t, "test"), keys.Draw(t, "key"))
		config, err := nodelabels.ParseConfig(fmt.Appendf(nil, "%q:", selector), "slurmgate.io/")
		if err != nil {
			t.Fatal(err)
		}
		selected := func(all map[string]string) bool {
			return len(config.For(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: all}}).Labels) > 0
		}
		// A cache may pack an object twice.
		if got, want := selected(nodelabels.Pack(nodelabels.Pack(plain))), selected(plain); got != want {
			t.Fatalf("selected is %v when packed, and %v when plain", got, want)
		}
	})
}

func TestAllQuotasTogetherFitNFDsPatchAndAnnotation(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		clusters := rapid.IntRange(1, 5000).Draw(t, "clusters")
		each, config := nodelabels.ClusterQuota(clusters), nodelabels.ConfigQuota()
		// The rest is left for the labels of the node source and of NFD itself.
		if operations, bytes := 2*(clusters*each.Names+config.Names), clusters*each.Bytes+config.Bytes; operations > 9000 || bytes > 208<<10 {
			t.Fatalf("%d operations and %d bytes", operations, bytes)
		}
	})
}

func TestAQuotaCountsNamesAndTheirBytes(t *testing.T) {
	properties := nodelabels.Properties{Labels: map[string]string{"abc": "x"}, Resources: map[string]int64{"de": 1}}
	expect.NoError(t, nodelabels.Quota{Names: 2, Bytes: 7}.Check(properties))
	expect.ErrorContains(t, nodelabels.Quota{Names: 1, Bytes: 7}.Check(properties), "2 labels and resources, and the limit is 1")
	expect.ErrorContains(t, nodelabels.Quota{Names: 2, Bytes: 6}.Check(properties), "7 bytes, and the limit is 6")
}

func FuzzParse(f *testing.F) {
	f.Add("a: &a {labels: {b: 1.0}, resources: {c: 1Gi}}\n'gpu*': {<<: *a, partitions: [x/y], locality: edge}\nrack=3:\ngpu[01-08]:")
	f.Add("gpu07: &a {<<: *a}")
	f.Fuzz(func(t *testing.T, text string) {
		config, err := nodelabels.ParseConfig([]byte(text), "slurmgate.io/")
		if err != nil {
			return
		}
		properties := config.For(gpu07)
		for key, value := range properties.Labels {
			if problems := append(content.IsLabelKey(key), content.IsLabelValue(value)...); len(problems) > 0 {
				t.Errorf("%s=%s: %v", key, value, problems)
			}
		}
	})
}
