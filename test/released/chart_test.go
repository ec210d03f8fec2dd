package released

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/program"
)

// values are a chart's values, which Helm does not type.
type values = map[string]any

func render(t *testing.T, v values) string {
	t.Helper()
	content, err := yaml.Marshal(v)
	expect.NoError(t, err)
	file := t.TempDir() + "/values.yaml"
	expect.WriteFile(t, file, string(content))
	return run(t, strings.TrimSpace(run(t, "../../scripts/tool", "helm")), "template", "../../manifests/chart", "--values="+file)
}

// valuePaths returns the name of each value, such as skippy and webhook.replicas.
func valuePaths(defaults values) (paths []string) {
	for key, value := range defaults {
		section, _ := value.(values)
		if len(section) == 0 {
			paths = append(paths, key)
		}
		for name := range section {
			paths = append(paths, key+"."+name)
		}
	}
	return paths
}

func TestEveryChartValueHasAnEffect(t *testing.T) {
	t.Parallel()
	program.DependOnCheckout(t)
	defaults, changed := readYAML[values](t, "testdata/default-values.yaml"), readYAML[values](t, "testdata/changed-values.yaml")
	// The released defaults are what helm upgrade --reuse-values passes.
	expect.Contains(t, render(t, defaults), "name: slurmgate-webhook")
	all := render(t, changed)
	if render(t, changed) != all {
		t.Fatal("the same values give different manifests, so this test proves nothing")
	}
	for _, path := range valuePaths(defaults) {
		t.Run(path, func(t *testing.T) {
			other, fields := runtime.DeepCopyJSON(changed), strings.Split(path, ".")
			switch path {
			case "source.hook": // It is off in the file, because a hook takes no flags and so ignores other values.
				expect.NoError(t, unstructured.SetNestedField(other, true, fields...))
			case "pools.nodes": // It is required.
				expect.NoError(t, unstructured.SetNestedStringSlice(other, []string{"1:2:other"}, fields...))
			default:
				unstructured.RemoveNestedField(other, fields...)
			}
			expect.Equal(t, "the manifests change", render(t, other) != all, true)
		})
	}
}
