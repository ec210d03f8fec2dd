package main

import (
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/program"
	"github.com/slurmgate/slurmgate/test/slurmconfs"
)

func TestTheGateIsSmallAndStopsOnSIGTERM(t *testing.T) {
	path, config := program.Build(t, "slurmgate-gate"), t.TempDir()+"/slurm.conf"
	info, err := os.Stat(path)
	expect.NoError(t, err)
	if info.Size() > 8<<20 {
		t.Errorf("the program has %d bytes, want at most 8 MiB", info.Size())
	}

	// The gate reads the whole file, then waits for an accounting that it does not name.
	expect.WriteFile(t, config, slurmconfs.Large(50_000))
	var log expect.Buffer
	gate := exec.CommandContext(t.Context(), path, "wait", "--role=controller", "--config="+config, "--wait-for=accounting")
	gate.Stderr = &log
	expect.NoError(t, gate.Start())
	expect.Eventually(t, "no accounting to wait for", log.String)

	peak := program.MemoryKiB(t, gate.Process.Pid, "VmHWM")
	t.Logf("%d bytes on disk, %d KiB resident at most", info.Size(), peak)
	if peak >= 20<<10 {
		t.Errorf("50,000 nodes took %d KiB, want under 20 MiB", peak)
	}

	expect.NoError(t, gate.Process.Signal(syscall.SIGTERM))
	expect.ErrorContains(t, gate.Wait(), "exit status 143")
}
