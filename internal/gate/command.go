// Package gate is slurmgate-gate, the init container of every Slurm Pod: it waits and copies,
// and passes the node's commands on to package agent. It links no Kubernetes
// client, to stay small and start fast.
package gate

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/slurmgate/slurmgate/internal/agent"
	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm/sack"
	"github.com/slurmgate/slurmgate/internal/version"
)

// Exit codes.
const (
	exitOpen   = 0
	exitFailed = 1
	exitUsage  = 2
	// exitStopped is what a shell reports for SIGTERM. It must not be zero, or
	// the kubelet would start the next container.
	exitStopped = 143
)

const usage = `Usage:
  slurmgate-gate wait --role ROLE [flags]   wait until Slurm can take this Pod
  slurmgate-gate agent [flags] COMMAND...   run a worker's command, keep slurmd running, and drain on SIGTERM
  slurmgate-gate attach [flags]             start the agent beside an image's entrypoint
  slurmgate-gate check-node [flags]         succeed once slurmd has registered validly
  slurmgate-gate drain-node [flags]         drain the node, and wait for its jobs
  slurmgate-gate isolation [flags]          print what keeps the worker's jobs apart
  slurmgate-gate controller COMMAND...      run slurmctld once its release may start, and look after a backup
  slurmgate-gate login [flags] COMMAND...   run a login container's command
  slurmgate-gate drain-login [flags]        refuse new logins, and wait for srun and salloc
  slurmgate-gate outlive-drain [flags]      wait until the Slurm container has ended
  slurmgate-gate init [flags] COMMAND...    run a command, and kill it if it outlasts SIGTERM
  slurmgate-gate kill-after [flags]         kill the container's processes after a time
  slurmgate-gate run-sackd [OPTION...]      run sackd, and reload it when its keys change
  slurmgate-gate check-sackd                succeed once sackd listens
  slurmgate-gate supervise COMMAND...       run a command, and again whenever it ends
  slurmgate-gate copy FROM TO               copy a directory's contents
  slurmgate-gate copy-program FROM TO       copy one executable file
  slurmgate-gate --version

Run "slurmgate-gate COMMAND --help" for the flags.
`

// Run runs the command line args until it is done or ctx ends, and returns the exit code.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	logger := log.New(stderr, "", log.LstdFlags|log.LUTC|log.Lmicroseconds)
	var command string
	if len(args) > 0 {
		command, args = args[0], args[1:]
	}
	refuse := func(err error) int {
		if errors.Is(err, flag.ErrHelp) {
			return exitOpen
		}
		fmt.Fprintf(stderr, "slurmgate-gate %s: %v\n", command, err)
		return exitUsage
	}
	switch {
	case command == "wait":
		options, err := parseOptions(args, stdout)
		if err != nil {
			return refuse(err)
		}
		return finish(ctx, logger, options.TerminationLog, func() error { return wait(ctx, options, logger) })
	case nodeCommands[command] != nil:
		options, err := parseNodeOptions(command, args, stdout)
		if err != nil {
			return refuse(err)
		}
		return nodeCommands[command](ctx, options, logger)
	case command == api.ControllerCommand:
		controller, own, err := newController(args, stdout, logger)
		if err != nil {
			return refuse(err)
		}
		return exitCode(controller.Run(ctx, own), logger)
	case command == "run-sackd":
		return finish(ctx, logger, defaultTerminationLog, func() error { return agent.RunSackd(ctx, args, logger) })
	case command == "check-sackd":
		return finish(ctx, logger, "", func() error { return agent.WaitForSocket(ctx, sack.Dir+"/"+sack.Socket) })
	case command == "supervise" && len(args) > 0:
		agent.Supervise(ctx, args, logger)
		return exitOpen
	case command == "copy-program" && len(args) == 2:
		return finish(ctx, logger, defaultTerminationLog, func() error { return copyFile(args[0], args[1], 0o755) })
	case command == "copy" && len(args) == 2:
		return finish(ctx, logger, defaultTerminationLog, func() error { return copyTree(args[0], args[1]) })
	case command == "--version":
		fmt.Fprintln(stdout, "slurmgate-gate", version.String())
		return exitOpen
	case command == "--help" || command == "-h" || command == "help":
		fmt.Fprint(stdout, usage)
		return exitOpen
	}
	fmt.Fprint(stderr, usage)
	return exitUsage
}

// finish runs work and turns its end into an exit code. It does not wait for
// work once ctx ends: a read from a dead file server cannot be interrupted.
func finish(ctx context.Context, logger *log.Logger, terminationLog string, work func() error) int {
	done := make(chan error, 1)
	go func() { done <- work() }()
	var err error
	select {
	case <-ctx.Done():
	case err = <-done:
	}
	switch {
	case ctx.Err() != nil:
		logger.Print("stopped")
		return exitStopped
	case err != nil:
		logger.Print(err)
		leaveMessage(terminationLog, err)
		return exitFailed
	}
	return exitOpen
}

// leaveMessage writes the container's termination message. The kubelet makes that file. Outside a Pod there is none, and none is made.
func leaveMessage(path string, err error) {
	if file, openErr := os.OpenFile(path, os.O_WRONLY|os.O_TRUNC, 0); openErr == nil { //nolint:gosec // The caller names the file.
		fmt.Fprint(file, err)
		_ = file.Close() // The log has the same message.
	}
}
