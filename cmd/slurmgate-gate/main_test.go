package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/slurmconfs"
)

const mebibyte = 1 << 20

// TestTheRealProgram checks what only the built program shows: its size, its
// memory and its signals.
func TestTheRealProgram(t *testing.T) {
	dir := t.TempDir()
	program, config := filepath.Join(dir, "gate"), filepath.Join(dir, "slurm.conf")
	build := exec.CommandContext(t.Context(), "go", "build", "-trimpath", "-ldflags=-s -w", "-o", program, ".")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	info, err := os.Stat(program)
	expect.NoError(t, err)
	if info.Size() > 4*mebibyte {
		t.Errorf("the program has %d bytes, want at most 4 MiB", info.Size())
	}

	// The gate reads the whole file, then waits for an accounting that it does not name.
	expect.WriteFile(t, config, slurmconfs.Large(50_000))
	var log expect.Buffer
	gate := exec.CommandContext(t.Context(), program, "wait", "--role=controller", "--config="+config, "--wait-for=accounting")
	gate.Stderr = &log
	expect.NoError(t, gate.Start())
	expect.Eventually(t, "no accounting to wait for", log.String)

	status := expect.ReadFile(t, "/proc/"+strconv.Itoa(gate.Process.Pid)+"/status")
	peak, err := strconv.Atoi(regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindStringSubmatch(status)[1])
	expect.NoError(t, err)
	t.Logf("%d bytes on disk, %d KiB resident at most", info.Size(), peak)
	if peak*1024 >= 20*mebibyte {
		t.Errorf("50,000 nodes took %d KiB, want under 20 MiB", peak)
	}

	expect.NoError(t, gate.Process.Signal(syscall.SIGTERM))
	expect.ErrorContains(t, gate.Wait(), "exit status 143")
}
