package inject

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// checkMemory is for a worker that will tell Slurm of no memory, or of memory that is not its own.
func checkMemory(in *Input, plan *Plan) error {
	if in.Request.Role != slurm.Worker {
		return nil
	}
	pod := cmp.Or(in.Pod.Spec.Resources, &corev1.ResourceRequirements{})
	own := in.Main.Resources
	memory := cmp.Or(own.Limits.Memory().Value(), pod.Limits.Memory().Value(), own.Requests.Memory().Value(), pod.Requests.Memory().Value())
	switch reserve := in.Request.MemoryReserve; {
	case memory > 0 && reserve != nil && *reserve >= memory:
		return fmt.Errorf("%s: %s leaves jobs nothing of the %s that the container %s has", annotations.MemoryReserve,
			resource.NewQuantity(*reserve, resource.BinarySI), resource.NewQuantity(memory, resource.BinarySI), in.Main.Name)
	case memory == 0 && takesFacts(in) && !annotations.IsOn(in.Request.Elastic):
		plan.warn("the container %s has no memory limit or request, so it offers Slurm all of its Node's memory, as may other workers there; give it a limit", in.Main.Name)
	}
	return nil
}
