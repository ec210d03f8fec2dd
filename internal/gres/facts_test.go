package gres_test

import (
	"maps"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/machines"
)

// node has 16 CPUs, and does not say how much memory. Its words are labels like gpu.model=h100 or nvidia.com/gpu.replicas=4, and resources like +nvidia.com/gpu=8.
func node(words string) *corev1.Node {
	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{}}, Status: corev1.NodeStatus{Allocatable: limits("cpu=16"), Capacity: limits("")}}
	for _, word := range strings.Fields(words) {
		switch key, value, _ := strings.Cut(word, "="); {
		case key[0] == '+':
			maps.Copy(n.Status.Capacity, limits(word[1:]))
		case strings.Contains(key, "/"):
			n.Labels[key] = value
		default:
			n.Labels["slurmgate.io/"+key] = value
		}
	}
	return n
}

// pod has one container. Its words are limits, annotations like slurm.gpu=h100, and "privileged".
func pod(words string) *corev1.Pod {
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{}}}
	main := corev1.Container{Name: "main", Resources: corev1.ResourceRequirements{Limits: limits("")}}
	for _, word := range strings.Fields(words) {
		switch key, value, _ := strings.Cut(word, "="); {
		case word == "privileged":
			main.SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
		case strings.HasPrefix(key, "slurm."):
			p.Annotations[key] = value
		default:
			maps.Copy(main.Resources.Limits, limits(word))
		}
	}
	p.Spec.Containers = []corev1.Container{main}
	return p
}

func container(p *corev1.Pod) *gres.Container { return gres.ContainerOf(p, &p.Spec.Containers[0]) }

func factsOn(n *corev1.Node, podWords string) gres.Facts {
	return gres.HostOf(n, nil).Facts(container(pod(podWords)), gres.Claimed{})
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
		expect.Equal(t, machine, factsOn(node(labels), "slurm.gpu=true").Features, want)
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
		expect.Equal(t, labels, factsOn(node(labels), "slurm.gpu=true").Features, want)
	}
}

const (
	h100   = "gpu.present=true gpu.vendor=nvidia gpu.model=h100 gpu.model.h100=8 gpu.count=8 "
	mi300x = "gpu.present=true gpu.vendor=amd gpu.model=mi300x gpu.count=8 "
)

func TestNodeConf(t *testing.T) {
	for _, c := range []struct{ node, pod, conf string }{
		{"", "", "Feature=unlabelled"},
		{"", "privileged", "Feature=unlabelled"},
		{h100, "nvidia.com/gpu=0", "Feature=unlabelled Gres=gpu:0"},
		{"+nvidia.com/gpu=8", "", "Feature=unlabelled Gres=gpu:0"},
		{h100, "nvidia.com/gpu=2 cpu=4 memory=8Gi", "Feature=nvidia,h100 Gres=gpu:h100:2 CPUs=4 RealMemory=7932 Sockets=1 CoresPerSocket=4 ThreadsPerCore=1024"},
		{"", "cpu=500m memory=1G", "Feature=unlabelled CPUs=1 RealMemory=838"},
		{"", "cpu=2900m memory=1", "Feature=unlabelled CPUs=2 RealMemory=1"},
		{h100, "privileged", "Feature=nvidia,h100"},
		{h100, "privileged slurm.gpu=h100", "Feature=nvidia,h100 Gres=gpu:h100:8"},
		{h100 + "gpu.mig=true", "privileged slurm.gpu=h100", "Feature=nvidia,h100"},
		{h100, "aliyun.com/gpu-mem=4", "Feature=nvidia,h100"},
		{h100, "nvidia.com/hostdev=1", "Feature=unlabelled Gres=gpu:0"},
		{"locality=edge feature.b=true feature.a=true feature.edge=true feature.c=false", "", "Feature=edge,a,b"},
	} {
		t.Run(c.node+"/"+c.pod, func(t *testing.T) { expect.Equal(t, "--conf", factsOn(node(c.node), c.pod).NodeConf, c.conf) })
	}
}

func TestTheSizeIsTheLimitLessAReserveOrElseTheRequestOrElseTheNodes(t *testing.T) {
	for _, c := range []struct{ allocatable, limits, requests, want string }{
		{"cpu=16 memory=64Gi", "cpu=2 memory=600Mi", "cpu=1 memory=1Mi", "CPUs=2 RealMemory=492"},
		{"cpu=16 memory=64Gi", "memory=100Mi", "", "RealMemory=50"},
		{"cpu=16 memory=64Gi", "memory=2Gi slurm.memory-reserve=512Mi", "", "RealMemory=1536"},
		{"cpu=16 memory=64Gi", "memory=2Gi slurm.memory-reserve=0", "", "RealMemory=2048"},
		{"cpu=16 memory=64Gi", "cpu=64 memory=1Ti", "", "CPUs=16 RealMemory=64129"},
		{"cpu=16 memory=64Gi", "", "cpu=4 memory=8Gi", "CPUs=4 RealMemory=8192"},
		{"cpu=15900m memory=64Gi", "", "", "RealMemory=64129"},
		{"cpu=14 memory=64Gi", "", "", "CPUs=14 RealMemory=64129"},
	} {
		t.Run(c.allocatable+"/"+c.limits+"/"+c.requests, func(t *testing.T) {
			n, p := node("+cpu=16"), pod(c.limits)
			n.Status.Allocatable, p.Spec.Containers[0].Resources.Requests = limits(c.allocatable), limits(c.requests)
			expect.Equal(t, "--conf", gres.HostOf(n, nil).Facts(container(p), gres.Claimed{}).NodeConf, "Feature=unlabelled "+c.want)
		})
	}
}

func TestGPUFeaturesNeedAGPUOrAskingForOne(t *testing.T) {
	const with, without = "nvidia,h100,cuda-12,cuda-11,nvme", "nvme"
	n := node(h100 + "cuda.code=12040 gpu.compute=90 storage.nvme=true")
	for words, want := range map[string]string{
		"": without, "slurm.gpu=False": without, "slurm.min-gpus=0": without, "slurm.storage=nvme": without, "slurm.partition=gpu": without, "amd.com/gpu=1": without,
		"nvidia.com/gpu=1": with, "nvidia.com/mig-1g.10gb=1": with, "privileged": with, "slurm.gpu=TRUE": with, "slurm.gpu=a-model-of-the-admin": with,
		"slurm.min-gpus=2": with, "slurm.gpu-memory=80": with, "slurm.cuda=12": with, "slurm.gpu=h100 slurm.prefer=gpu": with,
	} {
		t.Run(words, func(t *testing.T) { expect.Equal(t, "features", factsOn(n, words).Features, want) })
	}
	expect.Equal(t, "the Node's own", strings.Join(gres.Features(n.Labels), ","), with)
}

func TestGPUsOfLimits(t *testing.T) {
	const (
		sliced = h100 + "nvidia.com/gpu.replicas=4 nvidia.com/gpu.sharing-strategy=time-slicing "
		single = h100 + "gpu.mig=true nvidia.com/mig.strategy=single nvidia.com/gpu.product=NVIDIA-H100-80GB-HBM3-MIG-"
		mixed  = h100 + "gpu.mig=true +nvidia.com/mig-1g.10gb=7 "
	)
	for name, c := range map[string]struct{ node, pod, gres, gpus string }{
		"none":                       {h100, "", "gpu:0", "none"},
		"cards":                      {h100, "nvidia.com/gpu=2", "gpu:h100:2", "nvidia:h100:2"},
		"a share of memory too":      {"gpu.model=rtx-4090", "nvidia.com/gpu=1 nvidia.com/gpumem=8000", "gpu:rtx_4090:1", "nvidia:rtx_4090:1"},
		"several models":             {h100 + "gpu.model.t4=1", "nvidia.com/gpu=1", "gpu:1", "nvidia::1"},
		"an unknown model":           {"gpu.vendor=amd", "amd.com/gpu=8", "gpu:8", "amd::8"},
		"another vendor's":           {h100, "gpu.intel.com/i915=1", "gpu:1", "intel::1"},
		"Gaudi":                      {"gpu.vendor=intel gpu.model=gaudi2", "habana.ai/gaudi=8", "gpu:gaudi2:8", "intel:gaudi2:8"},
		"an absurd limit":            {h100, "nvidia.com/gpu=9e30", "gpu:h100:1048576", "nvidia:h100:1048576"},
		"privileged":                 {h100, "privileged", "gpu:0", "nvidia:h100:all"},
		"privileged with a limit":    {h100, "privileged nvidia.com/gpu=1", "gpu:h100:1", "nvidia:h100:1"},
		"privileged without GPUs":    {"locality=edge", "privileged", "gpu:0", "none"},
		"privileged, single":         {single + "1g.10gb", "privileged", "gpu:0", "nvidia:1g.10gb:all"},
		"privileged, mixed":          {mixed, "privileged", "gpu:0", "nvidia::all"},
		"time-sliced":                {sliced, "nvidia.com/gpu=4", "gpu:h100:1", "nvidia:h100_shared:4"},
		"more than a card's units":   {sliced, "nvidia.com/gpu=5", "gpu:h100:2", "nvidia:h100_shared:5"},
		"renamed":                    {sliced + "+nvidia.com/gpu.shared=16", "nvidia.com/gpu.shared=8", "gpu:h100:2", "nvidia:h100_shared:8"},
		"beside renamed ones":        {sliced + "+nvidia.com/gpu.shared=16", "nvidia.com/gpu=2", "gpu:h100:2", "nvidia:h100:2"},
		"renamed, no labels":         {h100, "nvidia.com/gpu.shared=9", "gpu:h100:1", "nvidia:h100_shared:9"},
		"MPS, no replicas":           {h100 + "nvidia.com/gpu.sharing-strategy=mps", "nvidia.com/gpu=9", "gpu:h100:1", "nvidia:h100_shared:9"},
		"not shared":                 {h100 + "nvidia.com/gpu.replicas=1 nvidia.com/gpu.sharing-strategy=none", "nvidia.com/gpu=2", "gpu:h100:2", "nvidia:h100:2"},
		"more units than cards":      {h100 + "+nvidia.com/gpu=16", "nvidia.com/gpu=2", "gpu:h100:1", "nvidia:h100_shared:2"},
		"as many units as cards":     {h100 + "+nvidia.com/gpu=8", "nvidia.com/gpu=2", "gpu:h100:2", "nvidia:h100:2"},
		"single":                     {single + "1g.10gb +nvidia.com/gpu=56", "nvidia.com/gpu=2", "gpu:1g.10gb:2", "nvidia:1g.10gb:2"},
		"single, shared":             {single + "3g.40gb-SHARED nvidia.com/gpu.replicas=2", "nvidia.com/gpu=2", "gpu:3g.40gb:1", "nvidia:3g.40gb_shared:2"},
		"single, no NVIDIA labels":   {h100 + "gpu.mig=true +nvidia.com/gpu=56", "nvidia.com/gpu=2", "gpu:2", "nvidia::2"},
		"single, invalid":            {single + "INVALID", "nvidia.com/gpu=1", "gpu:1", "nvidia::1"},
		"mixed":                      {mixed, "nvidia.com/mig-1g.10gb=2 nvidia.com/mig-3g.40gb=1", "gpu:1g.10gb:2,gpu:3g.40gb:1", "nvidia:1g.10gb:2,nvidia:3g.40gb:1"},
		"mixed, a whole card":        {mixed, "nvidia.com/gpu=1 nvidia.com/mig-1g.10gb=1", "gpu:1g.10gb:1,gpu:h100:1", "nvidia:1g.10gb:1,nvidia:h100:1"},
		"mixed, typed and untyped":   {mixed + "gpu.model.t4=1", "nvidia.com/gpu=1 nvidia.com/mig-1g.10gb=1", "gpu:2", "nvidia:1g.10gb:1,nvidia::1"},
		"mixed, a plus":              {mixed, "nvidia.com/mig-1g.10gb.me=1 nvidia.com/mig-1g.10gb=1", "gpu:1g.10gb:2", "nvidia:1g.10gb.me:1,nvidia:1g.10gb:1"},
		"mixed, shared":              {mixed + "nvidia.com/mig-1g.10gb.replicas=2", "nvidia.com/mig-1g.10gb.shared=3", "gpu:1g.10gb:2", "nvidia:1g.10gb_shared:3"},
		"AMD partitions, single":     {mi300x + "gpu.partition=cpx +amd.com/gpu=64", "amd.com/gpu=3", "gpu:3", "amd:mi300x_cpx:3"},
		"AMD partitions, mixed":      {mi300x + "gpu.partition=cpx", "amd.com/cpx_nps4=2", "gpu:2", "amd:mi300x_cpx:2"},
		"a whole AMD card, mixed":    {mi300x + "gpu.partition=cpx", "amd.com/spx_nps1=2", "gpu:mi300x:2", "amd:mi300x:2"},
		"AMD partitions, unlabelled": {"", "amd.com/dpx_nps2=1", "gpu:1", "amd::1"},
	} {
		t.Run(name, func(t *testing.T) {
			facts := factsOn(node(c.node), c.pod)
			expect.Equal(t, "Gres", facts.Gres, c.gres)
			expect.Equal(t, "GPUs", facts.GPUs, c.gpus)
		})
	}
}

// The names are those of NVIDIA's product list, and of AMD's product_name.
func TestTheTypeIsAPartOfTheDriversName(t *testing.T) {
	for _, c := range []struct{ labels, product, want string }{
		{"gpu.model=h100", "NVIDIA H100 80GB HBM3", "h100"},
		{"gpu.model=v100", "Tesla V100-SXM2-16GB", "v100"},
		{"gpu.model=a100", "NVIDIA PG509-210", ""},
		{"gpu.model=b200", "NVIDIA Graphics Device", ""},
		{"gpu.model=rtx-4000-ada", "NVIDIA RTX 4000 Ada Generation", "rtx_4000_ada"},
		{"gpu.model=rtx-4000-ada", "NVIDIA RTX 4000 SFF Ada Generation", "rtx_4000"},
		{"gpu.model=rtx-2000-ada", "NVIDIA RTX 2000E Ada Generation", "rtx_2000"},
		{"gpu.model=rtx-a6000", "NVIDIA RTX A6000", "rtx_a6000"},
		{"gpu.model=rtx-a6000 gpu.vgpu=true", "NVIDIA RTXA6000-12Q", "a6000"},
		{"gpu.model=rtx-6000-ada gpu.vgpu=true", "NVIDIA RTX6000-Ada-24Q", ""},
		{"gpu.model=a10 gpu.vgpu=true", "NVIDIA A10-4Q", "a10"},
		{"gpu.model=l40 gpu.vgpu=true", "NVIDIA GeForce RTX 3050", ""},
		{"gpu.model=mi300x", "AMD Instinct MI300X OAM", "mi300x"},
		{"gpu.model=mi355x", "AMD Instinct MI355 OAM", "mi355"},
		{"gpu.model=mi350x", "", "mi350"},
		{"gpu.model=arc-pro-b60", "", "b60"},
		{"gpu.model=rtx-4000-ada", "", "rtx_4000"},
		{"gpu.model=rtx-a6000 gpu.vgpu=true", "", ""},
	} {
		t.Run(c.labels+" "+c.product, func(t *testing.T) {
			n := node(c.labels + " gpu.product=" + strings.ReplaceAll(c.product, " ", "-"))
			expect.Equal(t, "Gres", factsOn(n, "nvidia.com/gpu=1").Gres, strings.ReplaceAll("gpu:"+c.want+":1", "::", ":"))
			if c.product != "" {
				expect.Contains(t, strings.ReplaceAll(strings.ToLower(c.product), " ", "_"), c.want)
			}
		})
	}
}

func TestLabelTextAddsNoKeyAndLeavesNothingEmpty(t *testing.T) {
	text := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"", " ", "a State=DRAIN", "a,b", "a\nb", "a:9", `"`, "a&b", "true", "nvidia", "X-MIG-1 b", "H100"}))
	rapid.Check(t, func(r *rapid.T) {
		n := node("")
		for _, key := range []string{"gpu.vendor", "gpu.model", "gpu.product", "gpu.partition", "locality", "cuda.code", "feature." + text.Draw(r, "name")} {
			n.Labels["slurmgate.io/"+key] = text.Draw(r, "value")
		}
		n.Labels["nvidia.com/gpu.product"] = text.Draw(r, "product")
		facts := factsOn(n, "nvidia.com/gpu=1")
		if _, err := api.ParseGPUs(facts.GPUs); err != nil || facts.Features == "" || strings.ContainsAny(facts.Features+facts.Gres, " \t\n=\"&|\\#") ||
			strings.Count(facts.Gres, ":") > 2 || facts.NodeConf != "Feature="+facts.Features+" Gres="+facts.Gres {
			r.Fatalf("%+v", facts)
		}
	})
}

func TestAPodThatCountsItsCPUsGetsNoLayout(t *testing.T) {
	container := corev1.Container{
		Args:      []string{"--conf", "$(SLURMGATE_NODE_CONF) cpus=2"},
		Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{"cpu": resource.MustParse("4"), "nvidia.com/gpu": resource.MustParse("1")}},
	}
	expect.Equal(t, "--conf", gres.HostOf(node(""), nil).Facts(gres.ContainerOf(&corev1.Pod{}, &container), gres.Claimed{}).NodeConf, "Feature=unlabelled Gres=gpu:1 CPUs=4")
}
