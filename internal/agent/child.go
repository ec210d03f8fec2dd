package agent

import (
	"context"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"
)

// RunChild runs a daemon as process 1 should: it passes on signals and collects orphans. It sends
// SIGTERM once ctx ends. The result is an *exec.ExitError if the daemon has failed.
func RunChild(ctx context.Context, args, environment []string) error {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGCHLD)
	defer signal.Stop(signals)
	child := Command(context.WithoutCancel(ctx), args)
	child.Env = environment
	if err := child.Start(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = child.Process.Signal(syscall.SIGTERM) })()
	ended := make(chan error, 1)
	go func() { ended <- child.Wait() }()
	for {
		select {
		case err := <-ended:
			return err
		case s := <-signals:
			if s == syscall.SIGCHLD {
				collectOrphans(child.Process.Pid)
			} else {
				_ = child.Process.Signal(s) // If it has ended, the next turn says so.
			}
		}
	}
}

// collectOrphans waits for the ended processes that this one has inherited, such as each slurmstepd.
// It leaves its own process group alone, whose commands package exec waits for.
func collectOrphans(daemon int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())
		if group, err := syscall.Getpgid(pid); err == nil && pid != daemon && group != syscall.Getpgrp() {
			_, _ = syscall.Wait4(pid, nil, syscall.WNOHANG, nil) // Most are not children, or still run.
		}
	}
}

// ExitCode returns what a shell would report for a command that has failed.
func ExitCode(failure *exec.ExitError) int {
	if status, ok := failure.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return failure.ExitCode()
}
