package inject

import (
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
)

// warnOfSlinky warns of two things that go wrong in SchedMD's images, the first of them silently.
func warnOfSlinky(in *Input, plan *Plan) error {
	main := in.Main
	if !strings.Contains(main.Image, "slinkyproject/") {
		return nil
	}
	const facts = "$(" + api.NodeConfVariable + ")"
	if len(main.Command) == 0 && slices.ContainsFunc(main.Args, func(arg string) bool { return strings.Contains(arg, facts) && !strings.Contains(arg, "'") }) {
		plan.warn("the entrypoint of Slinky's image splits %s into words, and slurmd would lose all but the first; put it in single quotes, or use the command %s", facts, api.RunSlurmdPath)
	}
	if in.Request.MungeSecret != "" {
		plan.warn("%s needs munged in the image, and Slinky's of Slurm 26.05 have none; use %s", annotations.MungeSecret, annotations.AuthSecret)
	}
	return nil
}
