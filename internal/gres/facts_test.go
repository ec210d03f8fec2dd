package gres_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/machines"
)

// node has labels like "gpu.model=h100 locality=edge", 16 CPUs and 64 GiB.
func node(labels string) *corev1.Node {
	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{}}, Status: corev1.NodeStatus{Allocatable: limits("cpu=16 memory=64Gi")}}
	for _, label := range strings.Fields(labels) {
		key, value, _ := strings.Cut(strings.TrimPrefix(label, "slurmgate.io/"), "=")
		n.Labels["slurmgate.io/"+key] = value
	}
	return n
}

func limits(text string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for _, item := range strings.Fields(text) {
		name, amount, _ := strings.Cut(item, "=")
		list[corev1.ResourceName(name)] = resource.MustParse(amount)
	}
	return list
}

func TestTheFeaturesOfTheSourcesLabels(t *testing.T) {
	for machine, want := range map[string]string{
		"dgx-h100":    "nvidia,h100,cuda-12,cuda-11,nvme,ssd,lustre,infiniband,on-prem",
		"jetson-orin": "nvidia,jetson-orin,cuda-11,edge",
		"cpu-server":  "ssd,hdd,nfs,roce,on-prem",
	} {
		labels, err := machines.Extract(machine, t.TempDir())
		expect.NoError(t, err)
		expect.Equal(t, machine, gres.HostOf(node(labels)).Facts(nil).Features, want)
	}
}

func TestACUDAMajorNeedsBothTheDriverAndTheGPU(t *testing.T) {
	for labels, want := range map[string]string{
		"cuda.code=13000 gpu.compute=70":        "cuda-12,cuda-11,cuda-10,cuda-9",
		"cuda.code=13000 gpu.compute=75":        "cuda-13,cuda-12,cuda-11,cuda-10",
		"cuda.code=12080 gpu.compute=100":       "cuda-12",
		"cuda.code=11040 gpu.compute=37":        "cuda-11,cuda-10,cuda-9",
		"cuda.code=10020":                       "cuda-10,cuda-9",
		"cuda.code=14000 gpu.compute=130":       "cuda-14,cuda-13",
		"cuda.code=12060 gpu.model=jetson-orin": "jetson-orin,cuda-12",
		"gpu.compute=90":                        "unlabelled",
		"cuda.code=twelve":                      "unlabelled",
	} {
		expect.Equal(t, labels, gres.HostOf(node(labels)).Facts(nil).Features, want)
	}
}

func TestNodeConf(t *testing.T) {
	const h100 = "gpu.model=h100 gpu.model.h100=8"
	for _, c := range []struct{ labels, limits, gres, conf string }{
		{"", "", "gpu:0", "Feature=unlabelled"},
		{h100, "nvidia.com/gpu=0", "gpu:0", "Feature=h100"},
		{h100, "nvidia.com/gpu=2 cpu=4 memory=8Gi", "gpu:h100:2", "Feature=h100 Gres=gpu:h100:2 CPUs=4 RealMemory=8192"},
		{h100, "cpu=500m memory=1G", "gpu:0", "Feature=h100 CPUs=1 RealMemory=953"},
		{h100, "cpu=2900m memory=1", "gpu:0", "Feature=h100 CPUs=2 RealMemory=1"},
		{h100, "cpu=64 memory=1Ti", "gpu:0", "Feature=h100 CPUs=16 RealMemory=65536"},
		{h100, "nvidia.com/mig-1g.10gb=2 nvidia.com/mig-3g.40gb=1", "gpu:1g.10gb:2,gpu:3g.40gb:1", "Feature=h100 Gres=gpu:1g.10gb:2,gpu:3g.40gb:1"},
		{h100 + " gpu.model.t4=1", "nvidia.com/gpu=1", "gpu:1", "Feature=h100 Gres=gpu:1"},
		{"gpu.vendor=amd", "amd.com/gpu=8", "gpu:8", "Feature=amd Gres=gpu:8"},
		{"gpu.model=rtx-4090", "nvidia.com/gpu=1 nvidia.com/gpumem=8000", "gpu:rtx_4090:1", "Feature=rtx-4090 Gres=gpu:rtx_4090:1"},
		{"locality=edge feature.b=true feature.a=true feature.edge=true feature.c=false", "", "gpu:0", "Feature=edge,a,b"},
	} {
		facts := gres.HostOf(node(c.labels)).Facts(limits(c.limits))
		expect.Equal(t, c.labels+" "+c.limits, facts.Gres+" | "+facts.NodeConf, c.gres+" | "+c.conf)
	}
}

func TestLabelTextAddsNoKeyAndLeavesNothingEmpty(t *testing.T) {
	text := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"", " ", "a State=DRAIN", "a,b", "a\nb", "a:9", `"`, "a&b", "true"}))
	rapid.Check(t, func(r *rapid.T) {
		n := node("")
		for _, key := range []string{"gpu.vendor", "gpu.model", "locality", "cuda.code", "feature." + text.Draw(r, "name")} {
			n.Labels["slurmgate.io/"+key] = text.Draw(r, "value")
		}
		facts := gres.HostOf(n).Facts(limits("nvidia.com/gpu=1"))
		if facts.Features == "" || strings.ContainsAny(facts.Features+facts.Gres, " \t\n=\"&|\\#") || strings.Count(facts.Gres, ":") > 2 ||
			facts.NodeConf != "Feature="+facts.Features+" Gres="+facts.Gres {
			r.Fatalf("%+v", facts)
		}
	})
}
