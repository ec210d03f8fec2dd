package cli_test

import (
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/yaml"

	"github.com/slurmgate/slurmgate/test/expect"
)

func TestInjectReadsATypedListAsKubectlDoes(t *testing.T) {
	for _, format := range []string{"yaml", "json"} {
		t.Run(format, func(t *testing.T) {
			out, _ := run(t, 0, "inject -f testdata/typed-list.json -o "+format, "")
			var list appsv1.DeploymentList
			expect.NoError(t, yaml.UnmarshalStrict([]byte(out), &list))
			expect.Equal(t, "the gate", list.Items[0].Spec.Template.Spec.InitContainers[0].Name, "init-slurm")
		})
	}
	t.Run("inside another List, its items name their kind", func(t *testing.T) {
		out, _ := run(t, 0, "inject -f testdata/typed-list.json -f testdata/typed-list.json -o json", "")
		var outer struct{ Items []appsv1.DeploymentList }
		expect.NoError(t, json.Unmarshal([]byte(out), &outer))
		expect.Equal(t, "the type", outer.Items[1].Items[0].GroupVersionKind(), appsv1.SchemeGroupVersion.WithKind("Deployment"))
	})
}

func TestInjectNamesWhatIsWrongWithAManifest(t *testing.T) {
	for name, c := range map[string]struct {
		code              int
		file, stdin, want string
	}{
		"a role on a Job template": {0, "testdata/role-on-job-template.yaml", "", "warning: cronjob/cronjob: slurm.role is on the Job template, where it has no effect"},
		"a bad quantity":           {1, "testdata/bad-quantity.yaml", "", `spec.containers[0].resources.limits.memory: invalid value "1GB"`},
		"an item with no kind":     {1, "-", "{apiVersion: v1, kind: List, items: [{}]}", "item 1: this is not a Kubernetes object: it has no kind"},
		"a null in a typed list":   {1, "-", "{apiVersion: v1, kind: PodList, items: [null]}", "item 1: this is not a Kubernetes object"},
		"a long kind":              {1, "-", "kind: " + strings.Repeat("A", 1000) + "List", "more than 380 characters"},
		"large aliases":            {1, "-", podText + "a: &a " + strings.Repeat("z", 100_000) + "\nb: [" + strings.Repeat("*a,", 1000) + "]", "the limit of 16 MiB"},
		"deep Lists":               {1, "-", strings.Repeat(`{"kind":"List","items":[`, 101) + strings.Repeat("]}", 101), "nested more than 200 deep"},
	} {
		t.Run(name, func(t *testing.T) {
			_, errs := run(t, c.code, "inject -f "+c.file, c.stdin)
			expect.Contains(t, errs, c.want)
		})
	}
}

func TestInjectWarnsOfABudgetThatRollsNothing(t *testing.T) {
	const pod = "metadata: {name: w, annotations: {slurm.role: worker, slurm.config: c, slurm.max-unavailable: 25%}}, spec: {containers: [{name: main}]}"
	workload := func(kind, strategy string) string {
		return fmt.Sprintf("{apiVersion: apps/v1, kind: %s, metadata: {name: w}, spec: {updateStrategy: {%s}, template: {%s}}}", kind, strategy, pod)
	}
	for name, c := range map[string]struct{ manifest, want string }{
		"an OnDelete StatefulSet": {workload("StatefulSet", "type: OnDelete"), ""},
		"one of its Pods":         {"{apiVersion: v1, kind: Pod, " + strings.Replace(pod, "name: w", "name: w, ownerReferences: [{kind: StatefulSet}]", 1) + "}", ""},
		"an empty value":          {strings.Replace(workload("Deployment", ""), "25%", "''", 1), ""},
		"the default strategy":    {workload("StatefulSet", ""), "statefulset/w: slurm.max-unavailable has no effect: Kubernetes rolls this StatefulSet by itself"},
		"an OnDelete DaemonSet":   {workload("DaemonSet", "type: OnDelete"), "daemonset/w: slurm.max-unavailable has no effect: it is only for a StatefulSet"},
		"a bare Pod":              {"{apiVersion: v1, kind: Pod, " + pod + "}", "pod/w: slurm.max-unavailable has no effect"},
	} {
		t.Run(name, func(t *testing.T) {
			_, errs := run(t, 0, "inject -f -", c.manifest)
			expect.Contains(t, errs, c.want)
			expect.Equal(t, "it warns", strings.Contains(errs, "slurm.max-unavailable"), c.want != "")
		})
	}
}

func TestInjectAllocatesInProportionToItsInput(t *testing.T) {
	const pod = `{"apiVersion":"v1","kind":"Pod","metadata":{"annotations":{"slurm.role":"worker","slurm.config":"c"}},"spec":{"containers":[{"name":"main"}]}}`
	pods := func(n int) string { return strings.Repeat(pod+",", n-1) + pod }
	shapes := map[string]func(n int) string{
		"items": func(n int) string { return `{"kind":"List","items":[` + pods(n) + "]}" },
		"items in nested Lists": func(n int) string {
			return strings.Repeat(`{"kind":"List","items":[`, 5) + pods(n) + strings.Repeat("]}", 5)
		},
		"items in a wide mapping": func(n int) string {
			var keys strings.Builder
			for i := range 20 * n {
				fmt.Fprintf(&keys, `"k%d":1,`, i)
			}
			return "{" + keys.String() + `"kind":"List","items":[` + pods(n) + "]}"
		},
		"documents": func(n int) string { return strings.Repeat(pod+"\n---\n", n) },
		"merges": func(n int) string {
			return "kind: List\nitems:\n- &a " + pod + "\n" + strings.Repeat("- <<: *a\n", n)
		},
	}
	for name, shape := range shapes {
		t.Run(name, func(t *testing.T) {
			for _, comment := range []string{"", "# This makes it YAML.\n"} {
				for _, format := range []string{"json", "yaml"} {
					const n, growth = 5, 8
					args := "inject -f - -o " + format
					if small, large := allocated(t, args, comment+shape(n)), allocated(t, args, comment+shape(growth*n)); large > 2*growth*small {
						t.Errorf("%s%s: %d times the input took %d bytes, against %d", comment, args, growth, large, small)
					}
				}
			}
		})
	}
}

// allocated returns the bytes that a command allocates.
func allocated(t *testing.T, args, stdin string) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run(t, 0, args, stdin)
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}
