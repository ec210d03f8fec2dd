package cli

import (
	"cmp"
	"context"
	"log"
	"os"
	"path/filepath"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"

	"github.com/slurmgate/slurmgate/internal/agent/launch"
	"github.com/slurmgate/slurmgate/internal/agent/process"
	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/database"
	"github.com/slurmgate/slurmgate/internal/progress"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
	"github.com/slurmgate/slurmgate/internal/slurm/upgrade"
)

func guardDatabaseCommand() *cobra.Command {
	const slurmdbd = "slurmdbd"
	command := &cobra.Command{
		Use: api.GuardDatabaseCommand + " [-- COMMAND...]", Hidden: true,
		Short: "Wait until this release of slurmdbd may have its database, and then become the command",
	}
	force := command.Flags().Bool("force", false, "start whatever release the database is from")
	command.RunE = server(func(ctx context.Context, _ logr.Logger) error {
		args := command.Flags().Args()
		version, _ := scontrol.Local(ctx, slurmdbd, "-V") // Without it, the release is not known.
		guard := database.Guard{
			// slurmdbd looks beside where slurm.conf would be.
			Config:  filepath.Join(filepath.Dir(cmp.Or(os.Getenv("SLURM_CONF"), launch.FindConfig(nil, "", "."), "/etc/slurm/slurm.conf")), "slurmdbd.conf"),
			Release: upgrade.In(version), Force: *force, Patient: len(args) > 0 && filepath.Base(args[0]) == slurmdbd,
			Log: &progress.Log{Logger: log.New(command.ErrOrStderr(), "", log.LstdFlags|log.LUTC)},
		}
		if guard.Release == 0 {
			guard.Log.Print("warning: slurmdbd is not on the PATH, so nothing guards an upgrade")
		} else if err := guard.Wait(ctx); err != nil {
			return err
		}
		return process.Become(process.Command{Args: args, Env: os.Environ()})
	})
	return command
}
