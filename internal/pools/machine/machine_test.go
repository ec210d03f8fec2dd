package machine_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	k8slabels "k8s.io/apimachinery/pkg/labels"

	"github.com/slurmgate/slurmgate/internal/hardware"
	"github.com/slurmgate/slurmgate/internal/pools/machine"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/machines"
)

func TestTheNodeSourceKeepsWhatTheWordsPromise(t *testing.T) {
	for name, c := range map[string]struct {
		words  machine.Words
		unsaid string
	}{
		"cherry-a100": {
			machine.Words{GPU: " NVIDIA-A100 ", GPUCount: "2", GPUMemory: "80GB", CUDA: "12.4", Storage: []string{"NVMe"}, Locality: "On-Prem"},
			"gpu.driver gpu.product storage.local-gb",
		},
		"reserved-cards": {machine.Words{GPU: "v100", GPUMemory: "32", CUDA: "13.0", Locality: "on-prem"}, "gpu.driver gpu.product"},
		"vgpu-a10":       {machine.Words{GPU: "a10", GPUMemory: "4", CUDA: "12.4", Locality: "on-prem"}, "gpu.driver gpu.product gpu.vgpu"},
		"dgx-h100": {
			machine.Words{GPU: "h100", GPUCount: "8", CUDA: "12.4", Storage: []string{"nvme, lustre"}, Network: []string{"infiniband"}, Locality: "on-prem"},
			"cuda.toolkit gpu.driver gpu.product network.gbps storage.local-gb",
		},
	} {
		m, err := machine.Parse(c.words, hardware.Builtin())
		expect.NoError(t, err)
		lines, err := machines.Extract(name, t.TempDir())
		expect.NoError(t, err)
		actual, err := k8slabels.ConvertSelectorToLabelsMap(strings.Join(strings.Fields(lines), ","))
		expect.NoError(t, err)
		expect.Equal(t, name+": unmet", fmt.Sprint(machine.Unmet(m.Detected, actual)), "[]")
		var unsaid []string
		for _, line := range strings.Fields(lines) {
			if key, _, _ := strings.Cut(line, "="); m.Detected[key] == "" {
				unsaid = append(unsaid, strings.TrimPrefix(key, "slurmgate.io/"))
			}
		}
		expect.Equal(t, name+": not promised", strings.Join(unsaid, " "), c.unsaid)
	}
}

func TestWhatIsLeftOpenIsNotOverPromised(t *testing.T) {
	for gpu, want := range map[string]string{"a100": "40 [nvidia.com/gpu]", "NVIDIA": " [nvidia.com/gpu]", "mi300x": "192 [amd.com/gpu]", "gaudi2": "96 [habana.ai/gaudi]", "B60": "24 [gpu.intel.com/xe]", "false": " []"} {
		m, err := machine.Parse(machine.Words{GPU: gpu}, hardware.Builtin())
		expect.NoError(t, err)
		expect.Equal(t, gpu, fmt.Sprint(m.Detected["slurmgate.io/gpu.memory-gb"], " ", slices.Collect(maps.Keys(m.GPUs))), want)
	}
}

func TestAGuessIsAWarning(t *testing.T) {
	for _, c := range []struct {
		words machine.Words
		want  string
	}{
		{machine.Words{GPU: "h100"}, "comes with 64 or 80 or 94 or 96 GB, and only 64 is promised"},
		{machine.Words{GPU: "b300", GPUMemory: "288"}, "shows 269 GB of the b300, so that is promised"},
		{machine.Words{GPU: "rtx-3060"}, "so none is promised"},
		{machine.Words{GPU: "v100", GPUMemory: "16", CUDA: "13"}, "cuda: 12.9 is promised instead of 13.0"},
		{machine.Words{GPU: "nvidia", CUDA: "19"}, "is promised instead of 19.0"},
		{machine.Words{GPU: "h100", GPUMemory: "80", CUDA: "13"}, ""},
		{machine.Words{GPU: "l4"}, ""},
		{machine.Words{GPU: "nvidia", GPUMemory: "500"}, ""},
		{machine.Words{GPU: "rx-7900", GPUMemory: "24"}, ""},
		{machine.Words{GPU: "rtx-5060-ti", GPUMemory: "16", Labels: []string{"slurmgate.io/gpu.memory-gb=16"}}, ""},
	} {
		m, err := machine.Parse(c.words, hardware.Builtin())
		expect.NoError(t, err)
		expect.Equal(t, fmt.Sprint(c.words, m.Warnings), len(m.Warnings), min(len(c.want), 1))
		expect.Contains(t, fmt.Sprint(m.Warnings), c.want)
	}
}

func TestARowInTheTableLetsASizeBePromised(t *testing.T) {
	catalog, err := hardware.Extended("rtx-5060-ti 16 blackwell 120 10de:2d04")
	expect.NoError(t, err)
	m, err := machine.Parse(machine.Words{GPU: "rtx-5060-ti", GPUMemory: "16"}, catalog)
	expect.NoError(t, err)
	expect.Equal(t, "the promise", m.Detected["slurmgate.io/gpu.memory-gb"], "16")
}

func TestBadWords(t *testing.T) {
	for want, words := range map[string]machine.Words{
		"give its size as gpu-memory":    {GPU: "A100-80GB"},
		"no size for the rtx-5060-ti":    {GPU: "rtx-5060-ti", GPUMemory: "16"},
		"only 269 GB for the b300":       {GPU: "b300", GPUMemory: "300"},
		"name one model":                 {GPU: "a100,h100"},
		"gpu: gpu-count, gpu-memory":     {CUDA: "12"},
		"at least 1":                     {GPU: "a100", GPUCount: "0"},
		"only NVIDIA's":                  {GPU: "mi300x", CUDA: "12"},
		`cuda: "twelve" is not`:          {GPU: "a100", CUDA: "twelve"},
		`a is both "1" and "2"`:          {Labels: []string{"a=1", "a = 2"}},
		`the hardware makes it "a100"`:   {GPU: "a100", Labels: []string{"slurmgate.io/gpu.model=h100"}},
		"is not a taint":                 {Taints: []string{"a=b"}},
		`taints: "Never" is not known`:   {Taints: []string{"a:Never"}},
		"a:NoSchedule is there twice":    {Taints: []string{"a=1:NoSchedule,a=2:NoSchedule"}},
		`taints: "a b=": name part must`: {Taints: []string{"a b:NoSchedule"}},
	} {
		_, err := machine.Parse(words, hardware.Builtin())
		expect.ErrorContains(t, err, want)
	}
}
