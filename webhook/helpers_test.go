package webhook_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	applypatch "github.com/evanphx/json-patch/v5"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/webhook"
)

// plain is the smallest spec.
const plain = "containers: [{name: main, image: slurm}]"

// pod returns a Pod's JSON. annotations are "name=value; ..." without "slurm.", and spec is YAML.
func pod(t testing.TB, annotations, spec string) []byte {
	t.Helper()
	entries := map[string]string{}
	for entry := range strings.SplitSeq(annotations, "; ") {
		key, value, _ := strings.Cut(entry, "=")
		entries["slurm."+key] = value
	}
	encoded, err := json.Marshal(entries)
	expect.NoError(t, err)
	return fmt.Appendf(nil, `{"metadata":{"annotations":%s},"spec":%s}`, encoded, toJSON(t, spec))
}

func toJSON(t testing.TB, text string) []byte {
	t.Helper()
	encoded, err := yaml.YAMLToJSONStrict([]byte(text))
	expect.NoError(t, err)
	return encoded
}

func configOf(t testing.TB, text string) *webhook.Config {
	t.Helper()
	config, err := webhook.ParseConfig([]byte(text))
	expect.NoError(t, err)
	return config
}

// apply patches a Pod with the library that the API server uses.
func apply(original []byte, result webhook.Result) ([]byte, error) {
	encoded, err := json.Marshal(result.Patch)
	if err != nil {
		return nil, err
	}
	patch, err := applypatch.DecodePatch(encoded)
	if err != nil {
		return nil, err
	}
	return patch.Apply(original)
}

// injected is a Pod after injection.
type injected struct {
	corev1.Pod
	raw []byte
	// warnings leaves out the two that most of the tests' workers get: for having no command, and for having no memory limit.
	warnings, entrypointWarning, memoryWarning string
}

// inject injects a Pod that must be allowed, under a configuration in YAML.
func inject(t testing.TB, original []byte, config string) injected {
	t.Helper()
	result, err := webhook.Inject(original, configOf(t, config))
	expect.NoError(t, err)
	var after injected
	for text, own := range map[string]*string{"cannot run in front of the entrypoint": &after.entrypointWarning, "has no memory limit or request": &after.memoryWarning} {
		if i := slices.IndexFunc(result.Warnings, func(warning string) bool { return strings.Contains(warning, text) }); i >= 0 {
			*own = result.Warnings[i]
			result.Warnings = slices.Delete(result.Warnings, i, i+1)
		}
	}
	after.warnings = strings.Join(result.Warnings, "\n")
	after.raw, err = apply(original, result)
	expect.NoError(t, err)
	expect.NoError(t, json.Unmarshal(after.raw, &after.Pod))
	return after
}

// denial returns why a Pod that must be refused is.
func denial(t testing.TB, original []byte, config string) string {
	t.Helper()
	result, err := webhook.Inject(original, configOf(t, config))
	if err == nil || len(result.Patch) > 0 {
		t.Fatalf("got %v and %d operations, want a denial, for %s", err, len(result.Patch), original)
	}
	return err.Error()
}

func (p injected) initNames() string {
	var names []string
	for _, c := range p.Spec.InitContainers {
		names = append(names, c.Name)
	}
	return strings.Join(names, " ")
}

func (p injected) init(name string) corev1.Container {
	for _, c := range p.Spec.InitContainers {
		if c.Name == name {
			return c
		}
	}
	return corev1.Container{}
}

func (p injected) gate() corev1.Container { return p.init("init-slurm") }

func (p injected) gateArgs() string { return strings.Join(p.gate().Args, " ") }

// mounts returns a container's mounts as "volume:path ...".
func mounts(c corev1.Container) string {
	var all []string
	for _, mount := range c.VolumeMounts {
		all = append(all, mount.Name+":"+mount.MountPath)
	}
	return strings.Join(all, " ")
}

// same checks a value against YAML.
func same[T any](t testing.TB, got T, wantYAML string) {
	t.Helper()
	var want T
	expect.NoError(t, yaml.UnmarshalStrict([]byte(wantYAML), &want))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
