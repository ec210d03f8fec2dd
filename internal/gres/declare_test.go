package gres_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/test/expect"
)

func TestANodeIsDeclaredWithWhatItIsSureToHave(t *testing.T) {
	anyOf := func(terms ...string) string {
		return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [" + strings.Join(terms, "]}, {matchExpressions: [") + "]}]}}}"
	}
	model := func(values string) string {
		return "{key: slurmgate.io/gpu.model, operator: In, values: [" + values + "]}"
	}
	const gpu, cuda = "nvidia.com/gpu=1", "{key: slurmgate.io/cuda.code, operator: Gt, values: ['12039']}"
	for _, c := range []struct{ spec, limits, want string }{
		{"{}", "", ""},
		{"{}", gpu, "Feature=nvidia Gres=gpu:1"},
		{"nodeSelector: {slurmgate.io/gpu.model: h100, slurmgate.io/storage.nvme: 'true'}", gpu, "Feature=h100,nvidia,nvme Gres=gpu:h100:1"},
		{"nodeSelector: {slurmgate.io/gpu.model: h100}", "", ""},
		{"nodeSelector: {partition.slurmgate.io/gpu: 'true'}", gpu, "Feature=h100,nvidia Gres=gpu:h100:1"},
		{anyOf(model("h100, a100")), gpu, "Feature=nvidia Gres=gpu:1"},
		{anyOf(model("h100"), model("a100")), gpu, "Feature=nvidia Gres=gpu:1"},
		{anyOf(cuda), gpu, "Feature=cuda-12,nvidia Gres=gpu:1"},
		{anyOf(cuda + ", " + model("h100")), gpu, "Feature=cuda-11,cuda-12,h100,nvidia Gres=gpu:h100:1"},
		{anyOf("{key: slurmgate.io/locality, operator: NotIn, values: [edge]}"), "nvidia.com/gpu.shared=4", "Feature=nvidia Gres=gpu:1"},
	} {
		var pod corev1.Pod
		expect.NoError(t, yaml.UnmarshalStrict([]byte(c.spec), &pod.Spec))
		container := corev1.Container{Resources: corev1.ResourceRequirements{Limits: limits("memory=1Gi " + c.limits), Requests: limits("cpu=2")}}
		shape := gres.Declare(&pod, &container, "", map[labels.Key]string{labels.Partition("", "gpu"): "h100"})
		expect.Equal(t, c.spec, strings.Join(shape.Pairs(), " "), strings.TrimSpace("CPUs=2 Sockets=1 CoresPerSocket=2 ThreadsPerCore=1 RealMemory=907 "+c.want))
	}
}
