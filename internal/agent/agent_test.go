package agent

import (
	"log"
	"os"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
)

// Whoever can open the directory can lock it, and so keep the node from draining.
func TestJobsCannotOpenTheStateDirectory(t *testing.T) {
	dir := t.TempDir()
	expect.NoError(t, os.Chmod(dir, 0o777))
	_, err := New(Options{StateDir: dir}, log.Default())
	expect.NoError(t, err)
	info, err := os.Stat(dir)
	expect.NoError(t, err)
	expect.Equal(t, "the mode", info.Mode().Perm(), 0o700)
}
