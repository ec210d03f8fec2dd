package agent

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os/exec"
	"syscall"
	"time"

	"github.com/slurmgate/slurmgate/internal/progress"
	"github.com/slurmgate/slurmgate/internal/slurm/sack"
)

// keyInterval is how often the key file is read.
const keyInterval = 500 * time.Millisecond

// RunSackd is the command run-sackd. It adds what sackd lacks in a container: sackd 24.11 ignores SIGTERM as process 1, needs
// its absolute path to reload, and is told of scontrol reconfigure only if it is configless.
func RunSackd(ctx context.Context, args []string, logger *log.Logger) error {
	program, err := exec.LookPath("sackd")
	if err != nil {
		return errors.New("slurm.auth-secret needs sackd on the PATH of this image; install the package sackd (slurm-smd-sackd, slurm-sackd), " +
			"or with Slurm before 23.11, which has no auth/slurm, use slurm.munge-secret")
	}
	loaded, _ := sack.LocalKeys() // sackd says what is wrong with them.
	command := Command(ctx, append([]string{program, "-D"}, args...))
	command.Cancel, command.WaitDelay = func() error { return command.Process.Signal(syscall.SIGINT) }, time.Second
	if err := command.Start(); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- command.Wait() }()
	for {
		select {
		case err := <-ended:
			return fmt.Errorf("sackd has ended (%v); its log says why", err) //nolint:errorlint // It may be nil.
		case <-time.After(keyInterval):
		}
		// sackd would end on a file that is broken or gone.
		if keys, err := sack.LocalKeys(); err == nil && !keys.Equal(loaded) {
			logger.Print("the keys have changed; reloading sackd")
			loaded, _ = keys, command.Process.Signal(syscall.SIGHUP) // If it has ended, the next turn says so.
		}
	}
}

// WaitForSocket is the command check-sackd, the postStart hook of that container.
func WaitForSocket(ctx context.Context, path string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: path})
		if err == nil {
			return conn.Close()
		}
		if progress.Pause(ctx, fastInterval/5); ctx.Err() != nil {
			return fmt.Errorf("sackd does not listen yet: %w", err)
		}
	}
}
