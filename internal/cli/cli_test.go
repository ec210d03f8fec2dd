package cli_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/slurmgate/slurmgate/internal/cli"
	"github.com/slurmgate/slurmgate/test/expect"
)

// run runs a command that must end with the given exit code.
func run(t *testing.T, code int, args, stdin string) (stdout, stderr string) {
	t.Helper()
	var out, errs strings.Builder
	if got := cli.Run(t.Context(), strings.Fields("slurmgate "+args), strings.NewReader(stdin), &out, &errs); got != code {
		t.Fatalf("%s: exit code %d, want %d\n%s", args, got, code, &errs)
	}
	return out.String(), errs.String()
}

func sameData(t *testing.T, got, want string) {
	t.Helper()
	var a, b any
	expect.NoError(t, yaml.UnmarshalStrict([]byte(got), &a))
	expect.NoError(t, yaml.UnmarshalStrict([]byte(want), &b))
	if diff := cmp.Diff(b, a); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

const (
	template = "{metadata: {annotations: {slurm.role: accounting}}, spec: {containers: [{name: main}]}}"
	podText  = "apiVersion: v1\nkind: Pod\nmetadata: {name: p, annotations: {slurm.role: accounting}}\nspec: {containers: [{name: main}]}\n"
)

func TestInjectFindsEveryKindOfPod(t *testing.T) {
	podJSON, err := yaml.YAMLToJSON([]byte(podText))
	expect.NoError(t, err)
	for input, want := range map[string]int{
		podText: 1,
		"{apiVersion: apps/v1, kind: StatefulSet, spec: {template: " + template + "}}":                      1,
		"{apiVersion: batch/v1, kind: CronJob, spec: {jobTemplate: {spec: {template: " + template + "}}}}":  1,
		"{apiVersion: example.com/v1, kind: Job, spec: {template: " + template + "}}":                       0,
		"{apiVersion: apps/v1, kind: Deployment, spec: {replicas: 2}}":                                      0,
		"{kind: List, items: [{kind: Service}, " + string(podJSON) + "]}":                                   1,
		string(podJSON) + "\n" + string(podJSON):                                                            2,
		"\ufeff---\r\n# none\r\n---\r\n" + strings.ReplaceAll(podText+"--- # next\n"+podText, "\n", "\r\n"): 2,
		strings.ReplaceAll(podText+"---\n"+podText, "\n", "\r"):                                             2,
		"": 0,
	} {
		for _, format := range []string{"yaml", "JSON"} {
			once, _ := run(t, 0, "inject -f - -o "+format, input)
			if got := strings.Count(once, "init-slurm"); got != want || format == "JSON" && !json.Valid([]byte(once)) {
				t.Errorf("%q gave %d gates, want %d:\n%s", input, got, want, once)
			}
			if twice, _ := run(t, 0, "inject -f - -o "+format, once); twice != once {
				t.Errorf("a second run changed\n%s\nto\n%s", once, twice)
			}
		}
	}
}

func TestInjectKeepsCommentsAndOtherDocuments(t *testing.T) {
	const other = "# Licence.\n---\nkind:    ConfigMap # as it is\ndata:\n    a: |\n        --- text\n"
	out, _ := run(t, 0, "inject -f -", other+"---\n# About the Pod.\n"+podText)
	expect.Contains(t, out, other+"---\n# About the Pod.\napiVersion: v1\nkind: Pod\n")
}

func TestBothOutputsSayTheSameDespiteAnchors(t *testing.T) {
	const input = `apiVersion: apps/v1
kind: Deployment
spec:
  selector: {matchLabels: &labels {app: a}}
  template:
    metadata:
      labels: *labels
      annotations: {slurm.role: worker, slurm.controller: "no", slurm.config: "010", slurm.min-gpus: "2"}
    spec:
      hostPID: yes
      volumes: [{name: v, secret: {defaultMode: 0400}}]
      containers:
      - &base {name: a, volumeMounts: []}
      - {<<: *base, name: b}
`
	asYAML, _ := run(t, 0, "inject -f -", input)
	asJSON, _ := run(t, 0, "inject -f - -o json", input)
	sameData(t, asYAML, asJSON)
	expect.Contains(t, asYAML, "selector: {matchLabels: {app: a}}")
}

func TestInjectPrintsNothingIfAnyPodIsDenied(t *testing.T) {
	out, errs := run(t, 1, "inject -f -", podText+"---\n"+strings.Replace(podText, "accounting", "chef", 1))
	expect.Contains(t, errs, `error: pod/p: slurm.role: "chef"`)
	if out != "" {
		t.Errorf("printed %q", out)
	}
}

func TestInjectWarnsOfARoleThatItDoesNotActOn(t *testing.T) {
	_, errs := run(t, 0, "inject -f -", "{apiVersion: batch/v1, kind: Job, metadata: {name: j, annotations: {slurm.role: login}}, spec: {template: {}}}")
	expect.Contains(t, errs, "warning: job/j: slurm.role is on the workload")
	_, errs = run(t, 0, "inject -f -", strings.Replace(podText, "Pod", "POD", 1))
	expect.Contains(t, errs, "warning: pod/p: it mentions slurm.role but passes through, because POD of v1")
}

func TestInjectReadsTheWebhooksConfig(t *testing.T) {
	path := t.TempDir() + "/config.yaml"
	expect.WriteFile(t, path, "image: example.com/gate:7")
	out, _ := run(t, 0, "inject -f - --config "+path, podText)
	expect.Contains(t, out, "example.com/gate:7")
}

func TestInjectKnowsAWorkloadsNamespaceAndKind(t *testing.T) {
	config := t.TempDir() + "/config.yaml"
	expect.WriteFile(t, config, "namespaces: [lab]")
	for _, c := range []struct {
		metadata, flag string
		injected       bool
	}{{"", "", false}, {"", " -n lab", true}, {"namespace: lab", "", true}, {"namespace: shop", " -n lab", false}} {
		out, errs := run(t, 0, "inject -f - --config "+config+c.flag, "{apiVersion: apps/v1, kind: StatefulSet, metadata: {"+c.metadata+"}, spec: {template: "+
			"{metadata: {annotations: {slurm.role: worker, slurm.config: c, slurm.node-facts: 'true'}}, spec: {containers: [{name: main}]}}}}")
		expect.Equal(t, c.metadata+c.flag, strings.Contains(out, "init-slurm") && strings.Contains(errs, "give it a command"), c.injected)
		expect.Equal(t, "what was only assumed is printed", strings.Contains(out, "ownerReferences"), false)
	}
}

func TestCheckInJSON(t *testing.T) {
	out, _ := run(t, 0, "check - -o json",
		"ClusterName=Lab\r\nSlurmctldHost=a(b)\r\nSlurmctldHost=c\r\nNodeName=n[9-10]\r\nPartitionName=p Nodes=ALL\r\nPartitionName=q\r\n")
	sameData(t, out, `{cluster: lab, controllers: ["b:6817", "c:6817"], partitions: {p: [n10, n9], q: []}, errors: [], warnings: []}`)

	out, _ = run(t, 1, "check /no/such.conf -o json", "")
	sameData(t, out, `{cluster: "", controllers: [], partitions: {}, warnings: [], errors: [{file: /no/such.conf, line: 0, message: the file does not exist}]}`)
}

func TestCheckForPeople(t *testing.T) {
	const valid = "ClusterName=lab\nSlurmctldHost=a\nNodeName=n[1-4]\nPartitionName=batch Nodes=ALL\n"
	out, _ := run(t, 0, "check -", valid)
	expect.Contains(t, out, "a:6817", "batch       4")
	_, errs := run(t, 1, "check -", valid+"Epilog=\n")
	expect.Contains(t, errs, "error: -:5: Epilog= has no value")
}

func TestExitCodesTellUsageFromFindings(t *testing.T) {
	for _, c := range []struct {
		code              int
		args, stdin, want string
	}{
		{2, "inject", "", `"filename" not set`},
		{2, "inject -f - -o xml", "", "use yaml, json"},
		{2, "check", "", "accepts 1 arg"},
		{2, "chekc", "", "Did you mean"},
		{2, "serve", "", "name a server"},
		{1, "inject -f /no/such.yaml", "", "no such file"},
		{1, "inject -f -", podText + "---\na: [\n", "line 6"},
		{1, "inject -f -", "---\na:\n\tb: c\n", "line 3 is indented with a tab"},
		{1, "inject -f -", "a: b\nc:\u00a0d\n", "line 2 has a no-break space"},
		{1, "inject -f -", "ClusterName=lab", "not a Kubernetes object"},
		{1, "inject -f -", strings.Replace(podText, "}}", ", slurm.cuda: 12.4}}", 1), "put the value in quotes"},
		{1, "serve webhook --kubeconfig /no/such", "", "no such file"},
		{2, "serve webhook --relay-namespaces a,B", "", `"B" cannot be a namespace's name`},
		{2, "serve webhook --topology-labels row,rack=1", "", `--topology-labels: "rack=1" is not a label's key`},
		{2, "serve cluster-source --prefix kubernetes.io", "", "--prefix"},
		{2, "serve cluster-source --storage-selector =", "", "--storage-selector"},
		{2, "serve cluster-source --update-interval 0s", "", "less than 1s"},
		{2, "serve cluster-source --token-file t", "", "an endpoint or a socket"},
		{2, "serve cluster-source --slurm-conf a/b/c", "", "is not a ConfigMap"},
		{1, "serve cluster-source --clusters /no/such", "", "no such file"},
		{2, "nodes --cuda twelve", "", `"twelve" is not a version`},
		{2, "explain service/a", "", "is not a Pod or a workload"},
	} {
		t.Run(c.args+": "+c.want, func(t *testing.T) {
			_, errs := run(t, c.code, c.args, c.stdin)
			expect.Contains(t, errs, c.want)
		})
	}
}

func FuzzInjectManifest(f *testing.F) {
	f.Add(podText)
	f.Add("kind: List\nitems:\n- &a {kind: Pod, metadata: {annotations: {slurm.role: login}}, spec: {containers: [{}]}}\n- <<: *a\n")
	f.Fuzz(func(t *testing.T, input string) {
		var out, errs strings.Builder
		code := cli.Run(t.Context(), []string{"slurmgate", "inject", "-f", "-"}, strings.NewReader(input), &out, &errs)
		if code != 0 && (code != 1 || out.Len() > 0 || errs.Len() == 0) {
			t.Fatalf("exit code %d with output %q and message %q", code, &out, &errs)
		}
	})
}
