// Package program is for tests of what only a built program shows: its size, its memory and its signals.
package program

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
)

// Build builds one of the programs in cmd as its image does, and returns its path.
func Build(t *testing.T, name string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	build := exec.CommandContext(t.Context(), "go", "build", "-trimpath", "-ldflags=-s -w", "-o", path, "github.com/slurmgate/slurmgate/cmd/"+name)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return path
}

// MemoryKiB returns a field of a process's status, such as VmRSS.
func MemoryKiB(t *testing.T, pid int, field string) int {
	t.Helper()
	status := expect.ReadFile(t, fmt.Sprintf("/proc/%d/status", pid))
	kib, err := strconv.Atoi(regexp.MustCompile(field + `:\s*(\d+) kB`).FindStringSubmatch(status)[1])
	expect.NoError(t, err)
	return kib
}
