package released

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/program"
)

// The webhook reads the gpus.txt beside config.yaml, and the first Pod asks for a model from that table.
func TestEveryKeyOfTheConfigFileReachesThePods(t *testing.T) {
	t.Parallel()
	injected := run(t, program.Build(t, "slurmgate"), "inject", "--config=testdata/config.yaml", "--filename=testdata/pods.yaml")
	var pods []corev1.PodSpec
	for document := range strings.SplitSeq(injected, "\n---\n") {
		var pod corev1.Pod
		expect.NoError(t, yaml.UnmarshalStrict([]byte(document), &pod))
		pods = append(pods, pod.Spec)
	}
	templated, builtIn, elsewhere := pods[0], pods[1], pods[2]

	expect.Equal(t, "the template's image", initContainer(t, templated, "init-slurm").Image, "registry.example.com/custom:2")
	expect.Contains(t, strings.Join(initContainer(t, templated, "variables").Args, " "),
		"role=worker file=/etc/slurm/slurm.conf dir=/etc/slurm tries=7 master=master.example.com wait --role=worker ")
	expect.Equal(t, "the model from gpus.txt", templated.NodeSelector["slurmgate.io/gpu.model"], "x900")

	gate := initContainer(t, builtIn, "init-slurm")
	expect.Equal(t, "image", gate.Image, "registry.example.com/gate:1")
	expect.Equal(t, "imagePullPolicy", gate.ImagePullPolicy, corev1.PullAlways)
	expect.Equal(t, "imagePullSecrets", builtIn.ImagePullSecrets[0].Name, "registry")
	expect.Equal(t, "resources", gate.Resources.Requests.Cpu().MilliValue(), 11)
	expect.Equal(t, "sidecarResources", initContainer(t, builtIn, "munged").Resources.Requests.Cpu().MilliValue(), 22)
	expect.Contains(t, strings.Join(gate.Args, " "), "--timeout=17m0s")
	expect.Equal(t, "nodeSelector", builtIn.NodeSelector["pool"], "compute")
	expect.Equal(t, "tolerations", templated.Tolerations[0].Key, "nvidia.com/gpu")
	expect.Equal(t, "the tolerations outside tolerationNamespaces", len(builtIn.Tolerations), 0)
	expect.Equal(t, "the init containers outside namespaces", len(elsewhere.InitContainers), 0)
}

func initContainer(t *testing.T, pod corev1.PodSpec, name string) *corev1.Container {
	t.Helper()
	for _, container := range pod.InitContainers {
		if container.Name == name {
			return &container
		}
	}
	t.Fatalf("the Pod has no init container %s", name)
	return nil
}

func TestTheGPUTableNamesAnUnknownCard(t *testing.T) {
	t.Parallel()
	labels := run(t, program.Build(t, "slurmgate-source"), "--root="+machineRoot(t, "unknown-card"), "--gpu-table=testdata/gpus.txt")
	expect.Equal(t, "the missing labels", missingLines(labels, expect.ReadFile(t, "testdata/unknown-card-labels.txt")), "")
}
