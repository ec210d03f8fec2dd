package agent

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/slurmgate/slurmgate/internal/lifecycle"
)

// StateDir is the directory that the agent shares with the Pod's hooks and its probe. It lives as long as the Pod.
type StateDir string

// stateFile names a file in it.
type stateFile string

const (
	// memoryFile has a lifecycle.Memory, as JSON.
	memoryFile stateFile = "memory"
	// statusFile has what the agent waits for. It is empty once the worker is ready.
	statusFile stateFile = "status"
	// stoppingFile exists from the start of the drain. It has gaveUp if the drain has ended without Slurm's word.
	stoppingFile stateFile = "stopping"
	// allocatedFile exists if, at the agent's last look, a job held the node and had no process in the container.
	allocatedFile stateFile = "allocated"
	// isolationFile has an api.Isolation, as JSON.
	isolationFile stateFile = "isolation"
	// jobsFile has the ids of the container's jobs. The container's next run finds there which jobs it has lost.
	jobsFile stateFile = "jobs"
	// limitsFile has the cgroup.Limits of the container's first run, as JSON.
	limitsFile stateFile = "limits"
	// vitalsFile has the vitals, as JSON.
	vitalsFile stateFile = "vitals"
	// runningFile is locked while the Slurm container needs the Pod's other containers.
	runningFile stateFile = "running"
	// stepFile is locked from a look at Slurm until the action that follows from it.
	stepFile stateFile = "step"

	gaveUp = "gave up"
)

func (d StateDir) path(file stateFile) string { return filepath.Join(string(d), string(file)) }

// Reset forgets the Slurm container's last run.
func (d StateDir) Reset() error {
	// Anybody may write to an emptyDir, and jobs can reach this one. Only root has jobs of other users, and may change the mode.
	_ = os.Chmod(string(d), 0o755) //nolint:gosec // It is a directory, and the Pod's other containers read it.
	return errors.Join(os.RemoveAll(d.path(statusFile)), os.RemoveAll(d.path(stoppingFile)), os.RemoveAll(d.path(allocatedFile)), os.RemoveAll(d.path(isolationFile)))
}

func (d StateDir) read(file stateFile) (content string, found bool) {
	data, err := os.ReadFile(d.path(file))
	return string(data), err == nil
}

// write replaces a file in one step, so that neither a reader nor a crash finds half of it.
func (d StateDir) write(file stateFile, content string) error {
	temporary, err := os.CreateTemp(string(d), "")
	if err != nil {
		return err
	}
	_, err = temporary.WriteString(content)
	if err := errors.Join(err, temporary.Close()); err != nil {
		return err
	}
	return os.Rename(temporary.Name(), d.path(file))
}

func (d StateDir) memory() (m lifecycle.Memory) {
	content, _ := d.read(memoryFile)
	_ = json.Unmarshal([]byte(content), &m) // A new Pod has none.
	return m
}

func (d StateDir) remember(m lifecycle.Memory) error {
	content, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return d.write(memoryFile, string(content))
}

func (d StateDir) has(file stateFile) bool {
	_, err := os.Stat(d.path(file))
	return err == nil
}

// mark makes or removes an empty file. If that fails, the next call tries again.
func (d StateDir) mark(file stateFile, on bool) {
	if !on {
		_ = os.Remove(d.path(file))
	} else if !d.has(file) {
		_ = d.write(file, "")
	}
}

func (d StateDir) isStopping() bool { return d.has(stoppingFile) }

// beginStop returns when the drain began, which is now unless another process has begun it.
func (d StateDir) beginStop() (time.Time, error) {
	info, err := os.Stat(d.path(stoppingFile))
	if errors.Is(err, fs.ErrNotExist) {
		return time.Now(), d.write(stoppingFile, "")
	} else if err != nil {
		return time.Now(), err
	}
	return info.ModTime(), nil
}

// locked keeps one process from acting on what it read before another process changed it.
func (d StateDir) locked(work func() error) error {
	lock, err := d.lock(stepFile, os.O_CREATE, 0o600, syscall.LOCK_EX)
	if err != nil {
		return err
	}
	defer lock.Close()
	return work()
}

// pin keeps the Pod's other containers running, until the result is closed or this process ends.
func (d StateDir) pin() (io.Closer, error) {
	return d.lock(runningFile, os.O_CREATE, 0o644, syscall.LOCK_SH)
}

func (d StateDir) isPinned() bool {
	lock, err := d.lock(runningFile, 0, 0, syscall.LOCK_EX|syscall.LOCK_NB)
	if err == nil {
		_ = lock.Close() // It was only a test.
	}
	return errors.Is(err, syscall.EWOULDBLOCK)
}

func (d StateDir) lock(file stateFile, flags int, mode fs.FileMode, how int) (io.Closer, error) {
	f, err := os.OpenFile(d.path(file), os.O_RDONLY|flags, mode)
	if err != nil {
		return nil, err
	}
	for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
		err = syscall.Flock(int(f.Fd()), how)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}
