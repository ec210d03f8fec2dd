package placement_test

import (
	"slices"
	"strings"
	"testing"

	k8slabels "k8s.io/apimachinery/pkg/labels"

	"github.com/slurmgate/slurmgate/internal/hardware"
	"github.com/slurmgate/slurmgate/internal/placement"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/machines"
)

func TestAnAnnotationMatchesOnlyWhatAPodWillGet(t *testing.T) {
	for _, c := range []struct{ machine, rule, fits, tooMuch string }{
		{"a100-mig", "gpu-memory", "0", "10"},
		{"a100-mig", "min-gpus", "2", "3"},
		{"mi300x", "gpu-memory", "24", "25"},
		{"vgpu-a10", "gpu-memory", "4", "5"},
		{"mixed-workstation", "gpu-memory", "12", "13"},
		{"mixed-workstation", "gpu", "nvidia", "rtx-a6000"},
		{"reserved-cards", "min-gpus", "1", "2"},
		{"reserved-cards", "cuda", "12.9", "13"},
		{"vfio-host", "gpu", "false", "true"},
		{"ryzen-desktop", "gpu", "nvidia", "amd"},
		{"hgx-b300", "gpu-memory", "269", "288"},
	} {
		t.Run(c.machine+" "+c.rule, func(t *testing.T) {
			lines, err := machines.Extract(c.machine, t.TempDir())
			expect.NoError(t, err)
			node, err := k8slabels.ConvertSelectorToLabelsMap(strings.Join(strings.Fields(lines), ","))
			expect.NoError(t, err)
			rule := placement.Rules[slices.IndexFunc(placement.Rules, func(r placement.Rule) bool { return r.Name == c.rule })]
			for value, want := range map[string]bool{c.fits: true, c.tooMuch: false} {
				requirements, err := rule.Parse(value, hardware.Builtin())
				expect.NoError(t, err)
				expect.Equal(t, value+" matches", !slices.ContainsFunc(requirements, func(r placement.Requirement) bool { return !r.Matches(node) }), want)
			}
		})
	}
}
