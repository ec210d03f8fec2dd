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
			"gpu.driver storage.local-gb",
		},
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
	for gpu, want := range map[string]string{"a100": "40 [nvidia.com/gpu]", "NVIDIA": " [nvidia.com/gpu]", "mi300x": "192 [amd.com/gpu]", "gaudi2": "96 [habana.ai/gaudi]", "false": " []"} {
		m, err := machine.Parse(machine.Words{GPU: gpu}, hardware.Builtin())
		expect.NoError(t, err)
		expect.Equal(t, gpu, fmt.Sprint(m.Detected["slurmgate.io/gpu.memory-gb"], " ", slices.Collect(maps.Keys(m.GPUs))), want)
	}
}

func TestBadWords(t *testing.T) {
	for want, words := range map[string]machine.Words{
		"give its size as gpu-memory":    {GPU: "A100-80GB"},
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
