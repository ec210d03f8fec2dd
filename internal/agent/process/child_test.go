package process

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/slurmgate/slurmgate/test/expect"
)

func TestAChildGetsSignalsAndItsOrphansAreCollected(t *testing.T) {
	// This process then inherits orphans, as process 1 does.
	expect.NoError(t, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	defer func() { expect.NoError(t, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)) }()
	dir := t.TempDir()
	expect.WriteFile(t, dir+"/log", "")
	said := func() string { return expect.ReadFile(t, dir+"/log") }
	const script = `exec >$DIR/log; trap 'echo HUP' HUP; trap 'exit 3' TERM; (setsid sleep 0.1 & echo $! >$DIR/orphan); echo up; while :; do sleep 0.05; done`

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- RunChild(ctx, []string{"sh", "-c", script}, append(os.Environ(), "DIR="+dir)) }()
	expect.Eventually(t, "up", said)
	orphan := strings.TrimSpace(expect.ReadFile(t, dir+"/orphan"))
	expect.EventuallyEqual(t, "the orphan's entry in /proc", func() string { return procFS("/proc").read(orphan, "stat") }, "")
	expect.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGHUP))
	expect.Eventually(t, "HUP", said)
	stop()
	expect.Equal(t, "the exit code", exitCodeOf(t, <-ended), 3)
	expect.Equal(t, "that of a killed child", exitCodeOf(t, RunChild(t.Context(), []string{"sh", "-c", "kill -9 $$"}, nil)), 137)
}

func exitCodeOf(t *testing.T, err error) int {
	t.Helper()
	failure, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		t.Fatalf("got %v, want an exit code", err)
	}
	return ExitCode(failure)
}
