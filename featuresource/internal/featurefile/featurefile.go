// Package featurefile keeps slurmgate's files in NFD's directories.
package featurefile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// Where NFD looks.
const (
	DefaultDir      = "/etc/kubernetes/node-feature-discovery/features.d"
	DefaultHooksDir = "/etc/kubernetes/node-feature-discovery/source.d"
)

const (
	name = "slurmgate"
	// scratch takes a file until it is complete. NFD reacts to the first event in
	// features.d and ignores the rest of that second, so a temporary file there
	// would use up the event that the real one needs.
	scratch = ".slurmgate"
	// retouchDelay is when a change gets a second event, in case it fell into such a second.
	retouchDelay = 1500 * time.Millisecond
	// readable lets NFD, which runs as another user, read the file.
	readable = 0o644
)

// File is the feature file in Dir.
type File struct {
	Dir string
	// Lifetime is how long NFD uses the file if nobody renews it.
	Lifetime time.Duration

	lines              string
	renewAt, retouchAt time.Time
}

// Update writes lines if they changed, if the file is gone, or if a third of its lifetime is over.
func (f *File) Update(lines string, now time.Time) error {
	path := filepath.Join(f.Dir, name)
	_, missing := os.Lstat(path)
	// Expiry is by the wall clock, which may jump: do not compare by the monotonic one.
	now = now.Round(0)
	if lines == f.lines && missing == nil && now.Before(f.renewAt) {
		if f.retouchAt.IsZero() || now.Before(f.retouchAt) {
			return nil
		}
		f.retouchAt = time.Time{}
		return os.Chmod(path, readable)
	}
	content := "# +expiry-time=" + now.Add(f.Lifetime).UTC().Format(time.RFC3339) + "\n" + lines
	if err := replace(f.Dir, []byte(content), readable); errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf(`%w; run "slurmgate-source prepare" as the directory's owner first`, err)
	} else if err != nil {
		return err
	}
	f.lines, f.renewAt, f.retouchAt = lines, now.Add(f.Lifetime/3), now.Add(retouchDelay)
	return nil
}

// replace puts slurmgate's file into dir in one step.
func replace(dir string, content []byte, mode fs.FileMode) error {
	scratchDir := filepath.Join(dir, scratch)
	if err := os.Mkdir(scratchDir, 0o700); err == nil {
		// Uninstall runs as another user of this group.
		if err := os.Chmod(scratchDir, 0o770); err != nil { //nolint:gosec // See above.
			return err
		}
	} else if !errors.Is(err, fs.ErrExist) {
		return err
	}
	temporary := filepath.Join(scratchDir, name)
	if err := os.WriteFile(temporary, content, 0o600); err != nil { //nolint:gosec // The caller names the directory.
		return err
	}
	if err := os.Chmod(temporary, mode); err != nil {
		return err
	}
	return os.Rename(temporary, filepath.Join(dir, name))
}
