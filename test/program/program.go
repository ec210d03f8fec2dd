// Package program is for tests of what only a built program shows: its size, its memory and its signals.
package program

import (
	"fmt"
	"io/fs"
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
	DependOnCheckout(t)
	path := filepath.Join(t.TempDir(), name)
	build := exec.CommandContext(t.Context(), "go", "build", "-trimpath", "-ldflags=-s -w", "-o", path, "github.com/slurmgate/slurmgate/cmd/"+name)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return path
}

// DependOnCheckout makes go test discard its cached result when any file of the repository changes.
// Go tracks the files and directories that a test opens, but not those that its child processes open.
func DependOnCheckout(t *testing.T) {
	t.Helper()
	goMod, err := exec.CommandContext(t.Context(), "go", "env", "GOMOD").Output()
	expect.NoError(t, err)
	expect.NoError(t, filepath.WalkDir(filepath.Dir(string(goMod)), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && entry.Name() == ".git" {
			return fs.SkipDir
		}
		return err
	}))
}

// MemoryKiB returns a field of a process's status, such as VmRSS.
func MemoryKiB(t *testing.T, pid int, field string) int {
	t.Helper()
	status := expect.ReadFile(t, fmt.Sprintf("/proc/%d/status", pid))
	kib, err := strconv.Atoi(regexp.MustCompile(field + `:\s*(\d+) kB`).FindStringSubmatch(status)[1])
	expect.NoError(t, err)
	return kib
}
