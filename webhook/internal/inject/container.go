package inject

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/webhook/internal/podspec"
)

// warnOfGuessedContainer warns if only its position makes a container the Slurm container, and another may be the right one.
func warnOfGuessedContainer(in *Input, plan *Plan) error {
	main := in.Main
	hasRival := slices.ContainsFunc(in.Pod.Spec.Containers, func(c corev1.Container) bool { return c.Image != main.Image && !podspec.IsHelper(&c) })
	if in.Request.Container != "" || !hasRival || strings.Contains(main.Image, "slurm") {
		return nil
	}
	if _, recognized := in.Pod.GuessSlurmContainer(in.Request.Role); !recognized {
		plan.warn("%s is taken for the container that runs Slurm only because it comes first; name the right one in %s", main.Name, annotations.Container)
	}
	return nil
}
