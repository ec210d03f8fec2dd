package workers

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/test/expect"
)

func TestShardsAreDeclaredOnlyOnGPUsThatSlurmTakes(t *testing.T) {
	for name, c := range map[string]struct{ refused, want string }{
		"a line with the type": {"nothing", "Gres=gpu:h100:2,shard:8"},
		"a line without it":    {"h100:2", "Gres=gpu:2,shard:8"},
		"no line":              {"Gres", ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newSleeper(t)
			pod := w.pods["w-0"]
			main := &pod.Spec.Containers[0]
			pod.Annotations[annotations.Shards], pod.Spec.NodeSelector = "4", map[string]string{"slurmgate.io/gpu.model": "h100"}
			main.Env, main.Resources.Limits = append(main.Env, corev1.EnvVar{Name: api.GPUsVariable}), corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("2")}
			w.Before(func(command string) error {
				if !strings.Contains(command, c.refused) {
					return nil
				}
				expect.Equal(t, "whether slurmctld would exit for "+command, strings.Contains(command, "shard:"), false)
				return errors.New("Invalid argument")
			})
			_, err := w.act(now, func() {})
			if c.want == "" {
				expect.ErrorContains(t, err, "Slurm refuses its node")
				return
			}
			expect.NoError(t, err)
			expect.Contains(t, w.Changes(), c.want)
			expect.Equal(t, "the node", w.Describe("w-0"), "IDLE+DYNAMIC_NORM+CLOUD+POWERED_DOWN")
		})
	}
}

func TestAnOldSlurmGetsNoCloudNodeWithShards(t *testing.T) {
	w := newSleeper(t)
	w.Changes()
	w.r.settings.Version = "22.05.8"
	expect.ErrorContains(t, w.r.tryGPUs(t.Context(), "w-0", slurm.Shape{Gres: "gpu:1", Shards: 2}), "needs Slurm 23.11 or later, and this is 22.05.8")
	expect.Equal(t, "the changes", w.Changes(), "")
}
