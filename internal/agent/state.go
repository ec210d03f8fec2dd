package agent

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
)

// stateDir is the directory that the agent's commands share. It lives as long as the Pod.
type stateDir string

// stateFile names a file in it.
type stateFile string

const (
	// holdFile has a hold that the next record is to get.
	holdFile stateFile = "hold"
	// previousFile has the Comment of the record that this Pod found, and so the previous owner.
	previousFile stateFile = "previous"
	// claimFile has the address of the record, once that is this Pod's.
	claimFile stateFile = "claim"
	// clearedFile names the start of the Pod for which Manage has deleted the old record.
	clearedFile stateFile = "cleared"
	// drainFile has the start time of the slurmd that is being drained. The preStop hook pins it while it runs.
	drainFile stateFile = "drain"
)

func (d stateDir) path(file stateFile) string { return filepath.Join(string(d), string(file)) }

func (d stateDir) read(file stateFile) (content string, found bool) {
	data, err := os.ReadFile(d.path(file))
	return string(data), err == nil
}

func (d stateDir) write(file stateFile, content string) error {
	return os.WriteFile(d.path(file), []byte(content), 0o644) //nolint:gosec // Another container reads it, and it holds no secret.
}

func (d stateDir) remove(file stateFile) error { return os.RemoveAll(d.path(file)) }

// locked keeps one command from acting on what it read before another command changed it.
func (d stateDir) locked(work func() error) error {
	dir, err := os.Open(string(d))
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := flock(dir, syscall.LOCK_EX); err != nil {
		return err
	}
	return work()
}

// pin marks a file as in use, until the result is closed or the process ends.
func (d stateDir) pin(file stateFile) (io.Closer, error) {
	f, err := os.OpenFile(d.path(file), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := flock(f, syscall.LOCK_SH); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func (d stateDir) isPinned(file stateFile) bool {
	f, err := os.Open(d.path(file))
	if err != nil {
		return false
	}
	defer f.Close()
	return errors.Is(flock(f, syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}

func flock(f *os.File, how int) (err error) {
	for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
		err = syscall.Flock(int(f.Fd()), how)
	}
	return err
}
