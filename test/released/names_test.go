package released

import (
	"regexp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/slurmgate/slurmgate/featuresource"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/machines"
	"github.com/slurmgate/slurmgate/test/program"
)

func TestEveryAnnotationIsKnown(t *testing.T) {
	known := strings.Join(annotations.Keys(), "\n") + "\n"
	expect.Equal(t, "the missing annotations", missingLines(known, expect.ReadFile(t, "testdata/annotations.txt")), "")
}

func TestEveryLabelIsGivenToSomeMachine(t *testing.T) {
	t.Parallel()
	var given strings.Builder
	for _, name := range machines.Names() {
		features, _ := featuresource.Detect(machineRoot(t, name)) // Some machines have a file that cannot be read.
		for _, feature := range features {
			given.WriteString(feature.Name + "\n")
		}
	}
	expect.Equal(t, "the missing labels", missingLines(given.String(), expect.ReadFile(t, "testdata/labels.txt")), "")
}

// Each line of flags.txt has a command, a colon, and the command's flags with their defaults.
func TestEveryCommandHasItsFlagsAndDefaults(t *testing.T) {
	t.Parallel()
	programs := map[string]string{}
	for _, name := range []string{"slurmgate", "slurmgate-gate", "slurmgate-source"} {
		programs[name] = program.Build(t, name)
	}
	for line := range strings.Lines(expect.ReadFile(t, "testdata/flags.txt")) {
		command, flags, _ := strings.Cut(line, ":")
		t.Run(command, func(t *testing.T) {
			words := strings.Fields(command)
			help := run(t, programs[words[0]], append(words[1:], "--help")...)
			expect.Contains(t, help, command+" ")
			for flag := range strings.FieldsSeq(flags) {
				name, value, hasDefault := strings.Cut(flag, "=")
				// This matches the help of cobra, and that of package flag, which puts the description on a second line.
				pattern := `(?m)^ +(-\w, )?--?` + name + `[\s,]`
				if hasDefault {
					pattern += `.*(\n +\t.*)?\(default "?` + regexp.QuoteMeta(value) + `"?\)$`
				}
				expect.Equal(t, "the help has "+flag, regexp.MustCompile(pattern).MatchString(help), true)
			}
		})
	}
}

// values are a chart's values, which Helm does not type.
type values = map[string]any

func TestEveryChartValueHasAnEffect(t *testing.T) {
	t.Parallel()
	program.DependOnCheckout(t)
	var changed values
	expect.NoError(t, yaml.UnmarshalStrict([]byte(expect.ReadFile(t, "testdata/changed-values.yaml")), &changed))
	all := render(t, changed)
	if render(t, changed) != all {
		t.Fatal("the same values give different manifests, so this test proves nothing")
	}
	for _, path := range valuePaths(changed) {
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

func render(t *testing.T, v values) string {
	t.Helper()
	content, err := yaml.Marshal(v)
	expect.NoError(t, err)
	file := t.TempDir() + "/values.yaml"
	expect.WriteFile(t, file, string(content))
	return run(t, strings.TrimSpace(run(t, "../../scripts/tool", "helm")), "template", "../../manifests/chart", "--values="+file)
}

// valuePaths returns the name of each value, such as skippy and webhook.replicas.
func valuePaths(all values) (paths []string) {
	for key, value := range all {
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
