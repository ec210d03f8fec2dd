package labels

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"
)

func TestValueKeepsWhatItCan(t *testing.T) {
	for text, want := range map[string]string{
		"NVIDIA TITAN X (Pascal)":       "NVIDIA-TITAN-X-Pascal",
		"Tesla V100-SXM2-16GB":          "Tesla-V100-SXM2-16GB",
		"Dell Inc.":                     "Dell-Inc",
		"550.144.03":                    "550.144.03",
		"?\n":                           "",
		strings.Repeat("a", 62) + " bc": strings.Repeat("a", 62),
	} {
		if got := Value(text); got != want {
			t.Errorf("Value(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestPartitionKeys(t *testing.T) {
	for want, got := range map[Key]Key{
		"partition.slurmgate.io/GPU_a.1":               Partition("", "GPU_a.1"),
		"lab.partition.slurmgate.io/gpu":               Partition("Lab", "gpu"),
		"partition.slurmgate.io/gpu-2db00c05":          Partition("", "gpu+"),
		"my-lab-fc9348bb.partition.slurmgate.io/short": Partition("my_lab", "short"),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAnyTextGivesValidLabels(t *testing.T) {
	text := rapid.OneOf(rapid.StringN(1, 90, -1), rapid.StringMatching(`[a-cX_. ()-]{1,90}`))
	rapid.Check(t, func(t *rapid.T) {
		a, b := text.Draw(t, "a"), text.Draw(t, "b")
		problems := append(validation.IsValidLabelValue(Value(a)), validation.IsQualifiedName(string(Partition(a, b)))...)
		if len(problems) > 0 {
			t.Fatal(problems)
		}
		if a != b && Partition("", a) == Partition("", b) {
			t.Fatal("two partitions share a label")
		}
	})
}
