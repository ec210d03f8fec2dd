package agent

import (
	"cmp"
	"context"
	"os"
	"regexp"

	"github.com/slurmgate/slurmgate/internal/agent/launch"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/probe"
	"github.com/slurmgate/slurmgate/internal/slurm/upgrade"
)

// refusal is what scontrol may say if slurmctld does not speak its release. It says the same of a wrong key.
var refusal = regexp.MustCompile(`authentication error|Incompatible versions|Protocol version has changed|configuration source`)

// checkRelease returns an error if scontrol has failed because slurmctld does not speak this image's release.
func (a *Agent) checkRelease(ctx context.Context, failure error) error {
	if failure == nil || !refusal.MatchString(failure.Error()) {
		return nil
	}
	controllers, _ := slurm.ParseEndpoints(os.Getenv(serverVariable)) // slurmd names a bad one.
	if path := launch.FindConfig(nil, os.Getenv(confVariable), "."); len(controllers) == 0 && path != "" {
		controllers = conf.Parse(path, conf.OpenFile).Controllers
	}
	for _, controller := range controllers {
		controller.Port = cmp.Or(controller.Port, slurm.ControllerPort)
		if release := probe.Release(ctx, controller); release != 0 {
			version, _ := a.slurm(ctx, slurm.Slurmd.Program, "-V") // Without it, nothing is known.
			return upgrade.CheckWorker(upgrade.In(version), release)
		}
	}
	return nil
}
