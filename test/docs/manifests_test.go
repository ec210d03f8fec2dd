package main

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/slurmgate/slurmgate/internal/configcheck"
	"github.com/slurmgate/slurmgate/internal/slurm/lint"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/webhook"
)

var yamlBlock = regexp.MustCompile("(?s)```yaml\n(.*?)```")

// objectsIn decodes all of a page's YAML, and refuses fields that Kubernetes does not know.
func objectsIn(t *testing.T, page string) (objects []runtime.Object) {
	decoder := serializer.NewCodecFactory(scheme.Scheme, serializer.EnableStrict).UniversalDeserializer()
	for _, block := range yamlBlock.FindAllStringSubmatch(expect.ReadFile(t, page), -1) {
		// The tests of the chart install this one.
		if strings.HasPrefix(block[1], "# values.yaml") {
			continue
		}
		for document := range strings.SplitSeq(block[1], "\n---\n") {
			object, _, err := decoder.Decode([]byte(document), nil, nil)
			expect.NoError(t, err)
			objects = append(objects, object)
		}
	}
	return objects
}

func TestThePagesWithWholeManifestsAreAdmittedWithoutAWarning(t *testing.T) {
	inRoot(t)
	for page, want := range map[string]struct{ statefulSets, slurmConfs int }{
		"README.md":             {1, 0},
		"docs/first-cluster.md": {3, 1},
	} {
		t.Run(page, func(t *testing.T) {
			var statefulSets, slurmConfs int
			for _, object := range objectsIn(t, page) {
				switch o := object.(type) {
				case *appsv1.StatefulSet:
					statefulSets++
					checkInjection(t, o)
				case *corev1.ConfigMap:
					slurmConfs++
					checkSlurmConf(t, o)
				}
			}
			expect.Equal(t, "StatefulSets", statefulSets, want.statefulSets)
			expect.Equal(t, "ConfigMaps", slurmConfs, want.slurmConfs)
		})
	}
}

func checkInjection(t *testing.T, set *appsv1.StatefulSet) {
	config, err := webhook.ParseConfig(nil)
	expect.NoError(t, err)
	template, err := json.Marshal(set.Spec.Template)
	expect.NoError(t, err)
	result, err := webhook.Inject(template, config)
	if err != nil || len(result.Patch) == 0 || len(result.Warnings) > 0 {
		t.Errorf("%s: %d changes, the warnings %q and the error %v", set.Name, len(result.Patch), result.Warnings, err)
	}
}

func checkSlurmConf(t *testing.T, configMap *corev1.ConfigMap) {
	// The page's image has Debian 13's Slurm.
	release, err := lint.ParseRelease("24.11")
	expect.NoError(t, err)
	if errs, warnings := lint.Check(lint.MainFile, configcheck.FilesOf(configMap).Opener(), release); len(errs)+len(warnings) > 0 {
		t.Errorf("%s: the errors %v and the warnings %v", configMap.Name, errs, warnings)
	}
}
