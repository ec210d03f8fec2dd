package process

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/slurmgate/slurmgate/test/expect"
)

// shell is a script's surroundings. The script writes its output to a file, and can block with "read x <&3".
type shell struct {
	t    *testing.T
	dir  string
	pipe *os.File
}

func newShell(t *testing.T) shell {
	t.Helper()
	dir := t.TempDir()
	expect.WriteFile(t, dir+"/log", "")
	expect.NoError(t, unix.Mkfifo(dir+"/pipe", 0o600))
	pipe, err := os.OpenFile(dir+"/pipe", os.O_RDWR, 0)
	expect.NoError(t, err)
	// Every read then ends, so no script outlives its test.
	t.Cleanup(func() { _ = pipe.Close() })
	return shell{t, dir, pipe}
}

func (s shell) command(script string) Command {
	return Command{Args: []string{"sh", "-c", "exec >>log 3<pipe; " + script}, Env: []string{"A=1", "PATH=" + os.Getenv("PATH")}, Dir: s.dir}
}

func (s shell) start(script string) *Child {
	s.t.Helper()
	child, err := Start(s.command(script))
	expect.NoError(s.t, err)
	return child
}

func (s shell) said() string { return expect.ReadFile(s.t, s.dir+"/log") }

// release ends one read.
func (s shell) release() {
	s.t.Helper()
	_, err := s.pipe.WriteString("\n")
	expect.NoError(s.t, err)
}

func exitCodeOf(t *testing.T, err error) int {
	t.Helper()
	if err == nil {
		return 0
	}
	failure, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		t.Fatalf("got %v, want an exit code", err)
	}
	return ExitCode(failure)
}

func TestACommandEndsWithTheCodeThatAShellWouldReport(t *testing.T) {
	for script, want := range map[string]int{"exit 0": 0, "exit 3": 3, "exit $A": 1, "kill -KILL $$": 137, "kill -TERM $$": 143} {
		t.Run(script, func(t *testing.T) {
			expect.Equal(t, "the exit code", exitCodeOf(t, Init(t.Context(), newShell(t).command(script), time.Hour)), want)
		})
	}
}

func TestACommandThatDoesNotExistIsAnError(t *testing.T) {
	_, err := Start(Command{Args: []string{"no-such-command"}})
	expect.Equal(t, "it is not found", errors.Is(err, exec.ErrNotFound), true)
}

func TestACommandWithAPathKeepsItsOwnName(t *testing.T) {
	s := newShell(t)
	c := s.command("echo $0")
	c.Path, c.Args[0] = "/bin/sh", "no-such-command"
	expect.NoError(t, Init(t.Context(), c, time.Hour))
	expect.Equal(t, "its name", s.said(), "no-such-command\n")
}

func TestAChildGetsTheSignalsThatItsParentHasNoUseFor(t *testing.T) {
	for name, signal := range map[string]syscall.Signal{"HUP": syscall.SIGHUP, "QUIT": syscall.SIGQUIT, "USR1": syscall.SIGUSR1, "USR2": syscall.SIGUSR2, "WINCH": syscall.SIGWINCH} {
		t.Run(name, func(t *testing.T) {
			s := newShell(t)
			child := s.start("trap 'exit 7' " + name + "; read x <&3 & echo up; wait")
			expect.Eventually(t, "up", s.said)
			expect.NoError(t, syscall.Kill(os.Getpid(), signal))
			<-child.Ended
			expect.Equal(t, "the exit code", exitCodeOf(t, child.Err), 7)
		})
	}
}

func TestInitAsksACommandToEndAndKillsItAfterTheGracePeriod(t *testing.T) {
	for name, c := range map[string]struct {
		trap  string
		grace time.Duration
		want  int
	}{
		"it handles SIGTERM": {"'exit 3'", time.Hour, 3},
		"it has no handler":  {"-", time.Hour, 143},
		"it ignores SIGTERM": {"''", time.Millisecond, 137},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShell(t)
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			ended := make(chan error, 1)
			go func() { ended <- Init(ctx, s.command("trap "+c.trap+" TERM; read x <&3 & echo up; wait"), c.grace) }()
			expect.Eventually(t, "up", s.said)
			stop()
			expect.Equal(t, "the exit code", exitCodeOf(t, <-ended), c.want)
		})
	}
}

func TestAnOrphanIsCollectedEvenAfterItsCommandHasEnded(t *testing.T) {
	// This process then inherits orphans, as process 1 does.
	expect.NoError(t, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	defer func() { expect.NoError(t, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)) }()
	for name, orphan := range map[string]string{"in the command's group": "read x", "in a session of its own": "setsid sh -c 'read x'"} {
		t.Run(name, func(t *testing.T) {
			s := newShell(t)
			<-s.start(orphan + " <&3 & echo $!").Ended
			pid, err := strconv.Atoi(strings.TrimSpace(s.said()))
			expect.NoError(t, err)
			expect.Equal(t, "the orphan's parent", Local.Parent(pid), os.Getpid())
			s.release()
			expect.EventuallyEqual(t, "the orphan's state", func() string { return Local.status(pid, "State") }, "")
		})
	}
}

// zombie returns a command that has ended, and that nothing has waited for.
func zombie(t *testing.T) *exec.Cmd {
	t.Helper()
	command := exec.CommandContext(t.Context(), "sh", "-c", "exit 5")
	expect.NoError(t, command.Start())
	expect.Eventually(t, "zombie", func() string { return Local.status(command.Process.Pid, "State") })
	return command
}

func TestTheResultOfAnOrdinaryCommandIsLeftToItsCaller(t *testing.T) {
	command := zombie(t)
	children.collect()
	expect.Equal(t, "the exit code", exitCodeOf(t, command.Wait()), 5)
}
