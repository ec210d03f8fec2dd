package released

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/program"
)

// The webhook reads the gpus.txt beside config.yaml, and one of the Pods asks for a model from it.
func TestTheConfigFileGivesTheSamePods(t *testing.T) {
	t.Parallel()
	injected := run(t, program.Build(t, "slurmgate"), "inject", "--config=testdata/config.yaml", "--filename=testdata/pods.yaml")
	expectAsReleased(t, decodePods(t, injected), decodePods(t, expect.ReadFile(t, "testdata/pods-injected.yaml")))
}

func decodePods(t *testing.T, manifest string) (pods []corev1.Pod) {
	t.Helper()
	for document := range strings.SplitSeq(manifest, "\n---\n") {
		var pod corev1.Pod
		expect.NoError(t, yaml.UnmarshalStrict([]byte(document), &pod))
		pods = append(pods, pod)
	}
	return pods
}

func TestTheGPUTableNamesAnUnknownCard(t *testing.T) {
	t.Parallel()
	labels := run(t, program.Build(t, "slurmgate-source"), "--root="+machineRoot(t, "unknown-card"), "--gpu-table=testdata/gpus.txt")
	expect.Equal(t, "the missing labels", missingLines(labels, expect.ReadFile(t, "testdata/unknown-card-labels.txt")), "")
}
