package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// isolation asks one running worker of each pool what its jobs get.
func (s slurmExamination) isolation(ctx context.Context) (Result, error) {
	var lines []string
	result := Result{Status: OK}
	for _, n := range s.namespaces {
		pools := runningByPool(n.withRole(slurm.Worker))
		for _, pool := range slices.Sorted(maps.Keys(pools)) {
			i, err := n.explainer.Isolation(ctx, pools[pool])
			line := i.String()
			switch {
			case err != nil:
				line = "not known, since " + err.Error()
			case i.Problem != "":
				line, _, _ = strings.Cut(i.Problem, "; ")
				result = failed("", strings.TrimPrefix(i.Problem, line+"; "))
			case !i.Guard && !i.Memory:
				line += ", since its Node lacks cgroup v2"
			}
			lines = append(lines, fmt.Sprintf("%s/%s: %s", n.name, pool, line))
		}
	}
	result.Message = cmp.Or(strings.Join(lines, "; "), "no worker runs "+s.where)
	return result, nil
}

// runningByPool returns one Pod of each workload whose Slurm container runs. A Pod that is not ready tells more.
func runningByPool(pods []*corev1.Pod) map[string]*corev1.Pod {
	pools := map[string]*corev1.Pod{}
	for _, pod := range pods {
		pool := pod.Name
		if owner := metav1.GetControllerOf(pod); owner != nil {
			pool = owner.Name
		}
		if kube.SlurmStatus(pod).State.Running != nil && (pools[pool] == nil || !kube.IsReady(pod)) {
			pools[pool] = pod
		}
	}
	return pools
}
