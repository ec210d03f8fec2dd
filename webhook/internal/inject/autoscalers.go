package inject

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/placement"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// localVolumesAnnotation lists, with commas and no spaces, the volumes that Cluster Autoscaler may discard.
const localVolumesAnnotation = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"

// releaseScratch keeps the injected volumes from holding a Node. Cluster Autoscaler takes any emptyDir on disk for somebody's data.
func releaseScratch(in *Input, plan *Plan) error {
	var names []string
	for _, volume := range plan.Volumes {
		if volume.EmptyDir != nil && volume.EmptyDir.Medium != corev1.StorageMediumMemory {
			names = append(names, volume.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	if own := in.Pod.Annotations[localVolumesAnnotation]; own != "" {
		names = slices.Insert(names, 0, own)
	}
	plan.setAnnotation(in, localVolumesAnnotation, strings.Join(names, ","))
	return nil
}

// holdLoginNode keeps Cluster Autoscaler from a login Pod that drains, because it would end each srun after 10 minutes.
// Karpenter waits for the drain.
func holdLoginNode(in *Input, plan *Plan) error {
	if _, own := in.Pod.Annotations[api.SafeToEvict]; in.Request.Role == slurm.Login && plan.GracePeriod != nil && !own {
		plan.setAnnotation(in, api.SafeToEvict, api.EvictionMarks[api.SafeToEvict])
	}
	return nil
}

// checkPlacementAtGate has the relay compare the Node with the requirements, once NFD has labelled it.
// An elastic worker can then go to a Node that has no labels yet, so an autoscaler grows a node group that promises none.
// Other Pods cannot: without a wake-up, nothing would keep them off a Node that never gets labels.
func checkPlacementAtGate(in *Input, plan *Plan) error {
	selector := placement.Selector(plan.Required)
	waits := slices.ContainsFunc(plan.GateTasks, func(task gateTask) bool { return task.flag == factsFlag })
	if selector == "" || len(selector) > api.MaxPlacement || !waits || !plan.setAnnotation(in, api.PlacementAnnotation, selector) {
		return nil
	}
	if annotations.IsOn(in.Request.Elastic) && in.Config.DefaultWorkerSelector {
		plan.Otherwise = placement.Undetected(plan.Required)
	}
	return nil
}

// setAnnotation replaces the Pod's own value. It reports whether the Pod's annotations have room.
func (plan *Plan) setAnnotation(in *Input, key, value string) bool {
	if sizeOf(in.Pod.Annotations)+sizeOf(plan.Annotations)+sizeOf(plan.SetAnnotations)+len(key)+len(value) > validation.TotalAnnotationSizeLimitB {
		return false
	}
	plan.SetAnnotations[key] = value
	return true
}
