package cluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// script is a series of steps, which after the first failure do nothing.
type script struct {
	dir Dir
	// logPrefix tells one node's logs from another's.
	logPrefix string
	err       error
}

// do runs a step, unless an earlier one failed.
func (s *script) do(step func() error) {
	if s.err == nil {
		s.err = step()
	}
}

func output(args ...string) error {
	if text, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", strings.Join(args, " "), err, text)
	}
	return nil
}

func (s *script) run(args ...string) { s.do(func() error { return output(args...) }) }

// ip runs one ip command for each line.
func (s *script) ip(lines ...string) {
	for _, line := range lines {
		s.run(append([]string{"ip"}, strings.Fields(line)...)...)
	}
}

// until repeats a command until it succeeds.
func (s *script) until(args ...string) {
	s.do(func() error {
		for deadline := time.Now().Add(3 * time.Minute); ; time.Sleep(200 * time.Millisecond) {
			if err := output(args...); err == nil || time.Now().After(deadline) {
				return err
			}
		}
	})
}

func (s *script) write(path, content string) {
	s.do(func() error {
		return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644))
	})
}

func (s *script) mount(source, target, kind string, flags uintptr) {
	s.do(func() error {
		return os.NewSyscallError("mount "+target, syscall.Mount(source, target, kind, flags, ""))
	})
}

// forward turns on routing. The setting belongs to the caller's own network namespace.
func (s *script) forward() { s.write("/proc/sys/net/ipv4/ip_forward", "1") }

// daemon starts a program, with its output in the log directory.
func (s *script) daemon(args ...string) { s.daemonWith(func() []string { return nil }, args...) }

// daemonWith asks for more arguments each time that the daemon starts.
func (s *script) daemonWith(more func() []string, args ...string) {
	s.do(func() error {
		name := s.logPrefix + args[0]
		log, err := os.Create(s.dir.File(LogDir, name))
		if err != nil {
			return err
		}
		return supervise(s.dir, name, func() *exec.Cmd {
			command := exec.Command(args[0], args[1:]...)
			command.Args = append(command.Args, more()...)
			command.Stdout, command.Stderr = log, log
			return command
		})
	})
}

// supervise starts a command without which the sandbox is of no use, and ends
// this process when it ends, unless a test asked to kill it.
func supervise(dir Dir, name string, newCommand func() *exec.Cmd) error {
	command := newCommand()
	if err := command.Start(); err != nil {
		return err
	}
	request, done := dir.KillFiles(name)
	killRequested := func() bool {
		_, err := os.Stat(request)
		return err == nil
	}
	await := func(want bool) {
		for killRequested() != want {
			time.Sleep(200 * time.Millisecond)
		}
	}
	go func() {
		await(true)
		_ = command.Process.Kill() // If it has ended by itself, so does this process.
	}()
	go func() {
		err := command.Wait()
		if killRequested() {
			err = os.WriteFile(done, nil, 0o644)
			await(false)
			if err = errors.Join(err, supervise(dir, name, newCommand)); err == nil {
				return
			}
		}
		fmt.Fprintf(os.Stderr, "%s exited: %v\n", name, err)
		os.Exit(1)
	}()
	return nil
}
