// Package controller runs in front of slurmctld. It keeps a release from starting on state that it would destroy, and looks after a backup controller.
package controller

import (
	"context"
	"os"

	"github.com/slurmgate/slurmgate/internal/agent/launch"
	"github.com/slurmgate/slurmgate/internal/agent/process"
	"github.com/slurmgate/slurmgate/internal/progress"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
	"github.com/slurmgate/slurmgate/internal/slurm/upgrade"
)

// Agent looks after one slurmctld.
type Agent struct {
	// Force is slurm.upgrade: force.
	Force bool
	Log   *progress.Log
	Slurm scontrol.Cluster
	// Sign lets Slurm's commands work while slurmctld does not run.
	Sign     func() error
	Hostname string

	path    string
	release upgrade.Release
}

// Run returns the result of the container's command, unless it becomes that command. Without a command it only waits until slurmctld may start.
func (a *Agent) Run(ctx context.Context, command process.Command) error {
	args, _ := slurm.Slurmctld.Arguments(command.Args)
	a.path = launch.FindConfig(slurm.Slurmctld.Options(args), os.Getenv("SLURM_CONF"), ".")
	version, _ := a.Slurm(ctx, slurm.Slurmctld.Program, "-V") // The next lines say what follows from that.
	if a.release = upgrade.In(version); a.path == "" || a.release == 0 {
		a.Log.Print("warning: slurm.conf or slurmctld is not there before the container's command runs, so nothing guards an upgrade")
		return process.Become(command)
	}
	a.Slurm = a.Slurm.WithConfig(a.path)
	for {
		config, err := a.awaitTurn(ctx)
		switch {
		case err != nil:
			return err
		case len(config.Hosts) < 2 || len(command.Args) == 0:
			return process.Become(command)
		}
		if again, err := a.supervise(ctx, command, config); !again {
			return err
		}
	}
}

func (a *Agent) readConfig() *conf.Config { return conf.Parse(a.path, conf.OpenFile) }
