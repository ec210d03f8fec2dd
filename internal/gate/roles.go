package gate

import (
	"context"
	"flag"
	"io"
	"log"
	"os"
	"sync"

	"github.com/slurmgate/slurmgate/internal/agent"
	"github.com/slurmgate/slurmgate/internal/agent/controller"
	"github.com/slurmgate/slurmgate/internal/agent/process"
	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/progress"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
)

// newController returns the agent of a controller's container, and that container's command.
func newController(args []string, help io.Writer, logger *log.Logger) (*controller.Agent, process.Command, error) {
	hostname, _ := os.Hostname() // Without it, this is no backup controller.
	a := &controller.Agent{Log: &progress.Log{Logger: logger}, Slurm: scontrol.Local, Sign: sync.OnceValue(agent.SignForCommands), Hostname: slurm.ShortName(hostname)}
	flags := flag.NewFlagSet(api.ControllerCommand, flag.ContinueOnError)
	flags.BoolVar(&a.Force, "force", false, "start whatever release the state is from")
	err := parseFlags(flags, args, "[flags]", commandOperand, help)
	return a, process.Command{Args: flags.Args(), Env: os.Environ()}, err
}

func (o nodeOptions) login(logger *log.Logger) agent.Login {
	return agent.Login{Options: o.Options, Proc: process.Local, Slurm: scontrol.Local, Log: &progress.Log{Logger: logger}, Root: "/"}
}

func runLogin(ctx context.Context, o nodeOptions, logger *log.Logger) int {
	return exitCode(o.login(logger).Run(ctx, process.Command{Args: o.Command, Env: os.Environ()}), logger)
}

func drainLogin(ctx context.Context, o nodeOptions, logger *log.Logger) int {
	logToContainer(logger)
	o.login(logger).Drain(ctx)
	return o.finishHook(ctx, logger)
}
