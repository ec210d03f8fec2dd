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
	"strings"
	"time"

	"github.com/slurmgate/slurmgate/internal/agent"
	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/progress"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// nodeOptions are the flags of the agent's commands.
type nodeOptions struct {
	agent.Options
	// ThenSleep and Then are the Pod's own preStop hook.
	ThenSleep time.Duration
	Then      []string
	// Slurmd is the command that manage-node runs.
	Slurmd []string
}

func parseNodeOptions(command string, args []string, help io.Writer) (nodeOptions, error) {
	var o nodeOptions
	hostname, _ := os.Hostname() // Without one, --name is needed.
	// slurmd leaves out the domain, which a Pod on the host's network may have.
	hostname, _, _ = strings.Cut(hostname, ".")
	flags := flag.NewFlagSet(command, flag.ContinueOnError)
	flags.StringVar(&o.Name, "name", hostname, "the node's `name` in Slurm")
	flags.StringVar(&o.StateDir, "state-dir", "", "a `directory` that the node's commands share")
	if command == "clear-node" || command == api.ManageNode || command == "drain-node" {
		flags.Func("timeout", "give up after this `duration`", into(&o.Timeout, slurm.ParseTimeout))
	}
	if command == "drain-node" {
		flags.Func("then-sleep", "sleep for this `duration` afterwards; a command after -- is run afterwards", into(&o.ThenSleep, slurm.ParseTimeout))
		if i := slices.Index(args, "--"); i >= 0 {
			args, o.Then = args[:i], args[i+1:]
		}
	}
	rest := noOperand
	if command == api.ManageNode {
		rest = commandOperand
	}
	err := parseFlags(flags, args, "--state-dir DIRECTORY [flags]", rest, help)
	switch o.Slurmd = flags.Args(); {
	case err != nil:
		return o, err
	case o.StateDir == "":
		return o, errors.New("--state-dir is required")
	case command == "drain-node" && o.Timeout == 0:
		return o, errors.New("--timeout is required")
	case !slurm.IsNodeName(o.Name):
		return o, fmt.Errorf("%.80q is not the name of one node", o.Name)
	}
	return o, nil
}

// runNodeCommand returns the exit code of one of the agent's commands.
func runNodeCommand(ctx context.Context, command string, o nodeOptions, logger *log.Logger) int {
	// The termination message of the Slurm container is slurmd's.
	terminationLog, agentLog := defaultTerminationLog, logger
	switch command {
	case "check-node":
		// The kubelet puts all the output of a probe into an Event, and counts equal ones as one.
		logger.SetFlags(0)
		terminationLog, agentLog = "", log.New(io.Discard, "", 0)
	case "drain-node":
		terminationLog = ""
		// The kubelet keeps no output of a hook, so write to the container's log.
		if output, err := os.OpenFile("/proc/1/fd/2", os.O_WRONLY, 0); err == nil {
			defer output.Close()
			logger.SetOutput(io.MultiWriter(logger.Writer(), output))
		}
	}
	a, err := agent.New(o.Options, agentLog)
	if err != nil {
		logger.Print(err)
		return exitFailed
	}
	// slurmd gets none of the variables that are set for scontrol.
	environment := os.Environ()
	// The probe waits for slurmd anyway, which signs for commands itself.
	if command != "check-node" {
		if err := agent.SignForCommands(); err != nil {
			logger.Print("warning: under auth/slurm, scontrol will work only while slurmd or sackd runs: ", err)
		}
	}
	// The work of these two goes on when they are told to stop.
	switch command {
	case "keep-node":
		return finish(context.WithoutCancel(ctx), logger, terminationLog, func() error { return a.Keep(ctx) })
	case api.ManageNode:
		return manage(ctx, a, o.Slurmd, environment, logger)
	}
	return finish(ctx, logger, terminationLog, func() error {
		switch command {
		case "clear-node":
			return a.Clear(ctx)
		case "check-node":
			return a.Check(ctx)
		}
		return o.preStop(ctx, a.Drain, a.StopSlurmd)
	})
}

// manage returns the exit code of slurmd, if that has run.
func manage(ctx context.Context, a *agent.Agent, slurmd, environment []string, logger *log.Logger) int {
	err := a.Follow(slurmd)
	if err == nil {
		err = a.Manage(ctx, func(ctx context.Context) error { return agent.RunChild(ctx, slurmd, environment) })
	}
	if failure, ok := err.(*exec.ExitError); ok { //nolint:errorlint // Only slurmd's own is not wrapped.
		return agent.ExitCode(failure)
	}
	if !errors.Is(err, context.Canceled) {
		ctx = context.WithoutCancel(ctx)
	}
	return finish(ctx, logger, defaultTerminationLog, func() error { return err })
}

// preStop takes each step whatever became of the one before.
func (o nodeOptions) preStop(ctx context.Context, drain func(context.Context) error, stopSlurmd func() error) error {
	return errors.Join(drain(ctx), o.runOwnHook(ctx), stopSlurmd())
}

func (o nodeOptions) runOwnHook(ctx context.Context) error {
	progress.Pause(ctx, o.ThenSleep)
	if len(o.Then) == 0 {
		return nil
	}
	return agent.Command(ctx, o.Then).Run()
}
