// Package process is what the agent needs of Linux: it starts commands as process 1 should, and reads the container's processes from /proc.
package process

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Command is how a process is started.
type Command struct {
	// Path is looked up from Args if it is empty.
	Path      string
	Args, Env []string
	Dir       string
	// Limits are by resource, and CPUs is the affinity. Without them the process has this program's.
	Limits []unix.Rlimit
	CPUs   *unix.CPUSet
}

// Child is a process that this one has started.
type Child struct {
	PID int
	// Ended is closed once the process has ended. Err is then set, to an *exec.ExitError if the process has failed.
	Ended chan struct{}
	Err   error
}

// Start runs a command with this program's input and output. Until the command ends, it gets the
// signals that this program has no use for, and the processes that it leaves behind are collected.
func Start(c Command) (*Child, error) {
	command := exec.Command(c.Args[0], c.Args[1:]...) //nolint:noctx,gosec // The Pod names the command, and the caller stops it.
	// A link to the same file is kept, since it gives the process the name that a probe may look for.
	if target, _ := filepath.EvalSymlinks(command.Path); c.Path != "" && target != c.Path {
		command.Path, command.Err = c.Path, nil
	} else if errors.Is(command.Err, exec.ErrDot) {
		command.Err = nil // A container runtime takes a relative PATH too.
	}
	command.Env, command.Dir, command.Stdin, command.Stdout, command.Stderr = c.Env, c.Dir, os.Stdin, os.Stdout, os.Stderr
	// A group of its own tells the command's orphans from this program's other children.
	foreground, err := unix.IoctlGetInt(0, unix.TIOCGPGRP)
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Foreground: err == nil && foreground == syscall.Getpgrp()}

	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH)
	child := &Child{Ended: make(chan struct{})}
	if err := children.start(command); err != nil {
		return nil, err
	}
	child.PID = command.Process.Pid
	// Another process of this container has had them, so they are allowed. They fail only for a process that has ended.
	for resource := range c.Limits {
		_ = unix.Prlimit(child.PID, resource, &c.Limits[resource], nil)
	}
	if c.CPUs != nil {
		_ = unix.SchedSetaffinity(child.PID, c.CPUs)
	}
	go func() {
		child.Err = command.Wait()
		children.forget(child.PID)
		close(child.Ended)
	}()
	go func() {
		// The signals stay caught afterwards, or one that comes between two commands would end this program.
		for {
			select {
			case s := <-signals:
				_ = command.Process.Signal(s) // If it has ended, Ended says so.
			case <-child.Ended:
				return
			}
		}
	}()
	return child, nil
}

// Become replaces this program with a command. It returns only if that fails, or if there is no command.
func Become(c Command) error {
	if len(c.Args) == 0 {
		return nil
	}
	program, err := exec.LookPath(c.Args[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return err
	}
	return syscall.Exec(program, c.Args, c.Env) //nolint:gosec // The Pod names the command.
}

// Init runs a command, and sends it SIGTERM once ctx ends. It returns when the command has ended, or a grace period later.
// Process 1 ends its container by returning.
func Init(ctx context.Context, c Command, grace time.Duration) error {
	child, err := Start(c)
	if err != nil {
		return err
	}
	// Some images have SIGQUIT as their STOPSIGNAL. Start passes that on.
	quit, stop := signal.NotifyContext(context.WithoutCancel(ctx), syscall.SIGQUIT)
	defer stop()
	select {
	case <-child.Ended:
		return child.Err
	case <-quit.Done():
	case <-ctx.Done():
		_ = syscall.Kill(child.PID, syscall.SIGTERM) // If it has ended, Ended says so.
	}
	select {
	case <-child.Ended:
	case <-time.After(grace):
		_ = syscall.Kill(child.PID, syscall.SIGKILL)
		<-child.Ended
	}
	return child.Err
}

// Detach starts this program again with other arguments, and does not wait for it. It logs to the container's log.
// A hook uses it, because the kubelet waits for as long as any process has the hook's output open.
func Detach(args ...string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	command := exec.Command(self, args...) //nolint:noctx,gosec // It is this program, and it outlives the caller.
	if log, err := ContainerLog(); err == nil {
		defer log.Close()
		command.Stdout, command.Stderr = log, log
	}
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return command.Start()
}

// ContainerLog opens the container's log for a hook, whose own output the kubelet does not keep.
func ContainerLog() (*os.File, error) { return os.OpenFile("/proc/1/fd/2", os.O_WRONLY, 0) }

// ExitCode returns what a shell would report for a command that has failed.
func ExitCode(failure *exec.ExitError) int {
	if status, ok := failure.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return failure.ExitCode()
}
