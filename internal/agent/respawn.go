package agent

import (
	"context"
	"log"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/slurmgate/slurmgate/internal/progress"
)

const (
	restartPause = 2 * time.Second
	stopTimeout  = 10 * time.Second
)

// Supervise runs a command, and again whenever it ends, until ctx ends. A sidecar that
// the kubelet had to restart would make its Pod unready, and so take slurmctld out of its Service.
func Supervise(ctx context.Context, args []string, logger *log.Logger) {
	for ctx.Err() == nil {
		command := Command(ctx, args)
		command.Cancel, command.WaitDelay = func() error { return command.Process.Signal(syscall.SIGTERM) }, stopTimeout
		if err := command.Run(); ctx.Err() == nil {
			logger.Printf("%s has ended (%v); starting it again", args[0], err)
		}
		progress.Pause(ctx, restartPause)
	}
}

// Command returns a command that shares this program's output.
func Command(ctx context.Context, args []string) *exec.Cmd {
	command := exec.CommandContext(ctx, args[0], args[1:]...) //nolint:gosec // The Pod names the command.
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	return command
}
