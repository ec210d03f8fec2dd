package gate

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"time"

	"github.com/slurmgate/slurmgate/internal/agent"
	"github.com/slurmgate/slurmgate/internal/agent/clonelib"
	"github.com/slurmgate/slurmgate/internal/agent/launch"
	"github.com/slurmgate/slurmgate/internal/agent/process"
	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// killCommand is how a preStop hook leaves a timer behind.
const killCommand = "kill-after"

// nodeCommands are the commands in the containers of a worker or a login Pod. Each returns its exit code.
var nodeCommands = map[string]func(context.Context, nodeOptions, *log.Logger) int{
	api.AgentCommand:      runAgent,
	api.AttachCommand:     attach,
	api.CheckCommand:      check,
	api.DrainCommand:      drain,
	api.InitCommand:       runInit,
	api.IsolationCommand:  isolation,
	api.LoginCommand:      runLogin,
	api.DrainLoginCommand: drainLogin,
	api.OutliveCommand:    outlive,
	killCommand: func(_ context.Context, o nodeOptions, logger *log.Logger) int {
		return exitCode(agent.KillAfter(process.Local, o.Grace), logger)
	},
}

// nodeOptions are their flags.
type nodeOptions struct {
	agent.Options
	// Attached is set in a container whose process 1 is not slurmgate's.
	Attached bool
	// Command follows the flags. It is the container's command, or that of its own hook.
	Command []string
	Hook    ownHook
	// Flags are all that comes before Command.
	Flags []string
}

func parseNodeOptions(command string, args []string, help io.Writer) (nodeOptions, error) {
	var o nodeOptions
	flags := flag.NewFlagSet(command, flag.ContinueOnError)
	flags.StringVar(&o.StateDir, "state-dir", "", "a `directory` that the Pod's agent, hooks and probe share")
	flags.Func("drain-timeout", "wait at most this `duration` for the jobs (default: do not drain)", into(&o.DrainTimeout, slurm.ParseTimeout))
	flags.BoolVar(&o.Managed, "manage-node", false, "keep the node's record true")
	flags.Func("timeout", "give up if slurmd cannot start within this `duration` (default: never)", into(&o.Timeout, slurm.ParseTimeout))
	flags.DurationVar(&o.Grace, "grace", 30*time.Second, "kill what has not ended this `duration` after SIGTERM")
	flags.Func("memory-reserve", "keep this many `bytes` of the limit from jobs (default: 96 MiB and 2%)", into(&o.MemoryReserve, func(text string) (*int64, error) {
		bytes, err := strconv.ParseInt(text, 10, 64)
		return &bytes, err
	}))
	flags.BoolVar(&o.ChecksDevices, "check-devices", true, "drain when a GPU or an RDMA port is lost")
	flags.DurationVar(&o.RecoveryTime, "recovery-time", api.RecoveryTime, "resume once a lost device has been back for this `duration`")
	flags.BoolVar(&o.Attached, "attached", false, "the container's process 1 is not slurmgate's")
	o.Hook.addFlags(flags)
	err := parseFlags(flags, args, "[flags]", commandOperand, help)
	o.Command, o.Flags = flags.Args(), args[:len(args)-flags.NArg()]
	switch {
	case err != nil:
		return o, err
	case o.StateDir == "" && command != api.InitCommand && command != killCommand:
		return o, errors.New("--state-dir is required")
	case len(o.Command) == 0 && (command == api.InitCommand || command == api.LoginCommand || command == api.AgentCommand && !o.Attached):
		return o, errors.New("a command is required")
	}
	return o, nil
}

// exitCode passes on the code of a command that has failed.
func exitCode(err error, logger *log.Logger) int {
	const notFound = 127
	failure, ran := err.(*exec.ExitError) //nolint:errorlint // Only the command's own error is not wrapped.
	switch {
	case err == nil:
		return exitOpen
	case ran:
		return process.ExitCode(failure)
	case errors.Is(err, context.Canceled):
		return exitStopped
	}
	if logger.Print(err); errors.Is(err, exec.ErrNotFound) {
		return notFound
	}
	return exitFailed
}

// newAgent returns an agent whose commands work as slurmd's would.
func newAgent(o nodeOptions, slurmd process.Command, logger *log.Logger) (*agent.Agent, error) {
	a, err := agent.New(o.Options, logger)
	if err == nil {
		err = a.Follow(slurmd)
	}
	if err := agent.SignForCommands(); err != nil {
		logger.Print("warning: under auth/slurm, scontrol will work only while slurmd or sackd runs: ", err)
	}
	return a, err
}

func runAgent(ctx context.Context, o nodeOptions, logger *log.Logger) int {
	if o.Attached {
		a, err := newAgent(o, process.Local.Command(1), logger)
		if err == nil {
			err = a.Attach(ctx)
		}
		return exitCode(err, logger)
	}
	if err := agent.StateDir(o.StateDir).Reset(); err != nil {
		return exitCode(err, logger)
	}
	// The command gets none of the variables that the agent sets for scontrol.
	command := process.Command{Args: o.Command, Env: clonelib.Preload(os.Environ())}
	launcher := launch.Local()
	launcher.Log = logger
	launcher.FitTopology(command.Args, command.Env)
	a, err := newAgent(o, command, logger)
	if err == nil {
		err = a.Run(ctx, command)
	}
	if _, ran := err.(*exec.ExitError); err != nil && !ran && ctx.Err() == nil { //nolint:errorlint // As in exitCode.
		leaveMessage(defaultTerminationLog, err)
	}
	return exitCode(err, logger)
}

// attach is a postStart hook. The kubelet kills a container whose hook fails, so only the container's own hook may do that.
func attach(ctx context.Context, o nodeOptions, logger *log.Logger) int {
	err := errors.Join(agent.StateDir(o.StateDir).Reset(), process.Detach(slices.Concat([]string{api.AgentCommand}, o.Flags)...))
	if err != nil {
		logger.Print(err)
	}
	return exitCode(o.Hook.run(ctx, o.Command), logger)
}

func check(ctx context.Context, o nodeOptions, logger *log.Logger) int {
	// The kubelet puts all the output of a probe into an Event, and counts equal ones as one.
	logger.SetFlags(0)
	return exitCode(agent.StateDir(o.StateDir).Check(ctx), logger)
}

func isolation(_ context.Context, o nodeOptions, logger *log.Logger) int {
	report, err := agent.StateDir(o.StateDir).Isolation()
	fmt.Println(report) //nolint:forbidigo // It is the command's result.
	return exitCode(err, logger)
}

func drain(ctx context.Context, o nodeOptions, logger *log.Logger) int {
	logToContainer(logger)
	a, err := newAgent(o, process.Local.Command(1), logger)
	if err == nil {
		err = a.Drain(ctx)
	}
	// Each step is taken whatever became of the one before.
	hookErr := o.runOwnHook(ctx)
	if o.Attached {
		// No agent outlives slurmd in this container, so Slurm is told before slurmd stops.
		if err == nil {
			a.MarkStopped(ctx)
		}
		hookErr = errors.Join(hookErr, o.killLater(), agent.StopSlurmd(process.Local))
	}
	return exitCode(errors.Join(err, hookErr), logger)
}

// logToContainer is for a hook, whose own output the kubelet does not keep.
func logToContainer(logger *log.Logger) {
	if output, err := process.ContainerLog(); err == nil {
		logger.SetOutput(io.MultiWriter(logger.Writer(), output))
	}
}

func outlive(ctx context.Context, o nodeOptions, logger *log.Logger) int {
	agent.StateDir(o.StateDir).Outlive(ctx)
	return o.finishHook(ctx, logger)
}

// finishHook is the end of a preStop hook that has waited.
func (o nodeOptions) finishHook(ctx context.Context, logger *log.Logger) int {
	err := o.runOwnHook(ctx)
	if o.Attached {
		err = errors.Join(err, o.killLater())
	}
	return exitCode(err, logger)
}

// runOwnHook runs the container's own preStop hook. The Pod's own grace period limits that, as it would without slurmgate.
func (o nodeOptions) runOwnHook(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, o.Grace)
	defer cancel()
	return o.Hook.run(ctx, o.Command)
}

// killLater does what the kubelet would do at the end of the Pod's own grace period.
func (o nodeOptions) killLater() error {
	return process.Detach(killCommand, "--grace="+o.Grace.String())
}

func runInit(ctx context.Context, o nodeOptions, logger *log.Logger) int {
	return exitCode(process.Init(ctx, process.Command{Args: o.Command, Env: os.Environ()}, o.Grace), logger)
}
