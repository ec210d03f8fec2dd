package agent

import (
	"io/fs"
	"os"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
)

// A job that could make a file there could stop the worker, and one that could take the lock could keep it from draining.
func TestJobsCanNeitherWriteTheStateNorLockIt(t *testing.T) {
	dir := StateDir(t.TempDir())
	expect.NoError(t, os.Chmod(string(dir), 0o777))
	expect.NoError(t, dir.Reset())
	expect.NoError(t, dir.locked(func() error { return nil }))
	for path, want := range map[string]fs.FileMode{string(dir): 0o755, dir.path(stepFile): 0o600} {
		info, err := os.Stat(path)
		expect.NoError(t, err)
		expect.Equal(t, "the mode of "+path, info.Mode().Perm(), want)
	}
}
