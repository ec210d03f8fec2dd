// Package featurefile keeps a file in NFD's features.d.
package featurefile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// DefaultDir is where every NFD looks.
const DefaultDir = "/etc/kubernetes/node-feature-discovery/features.d"

const (
	name = "slurmgate"
	// scratch takes the file until it is whole. NFD reacts to the first event in
	// features.d and ignores the rest of that second, so a temporary file there
	// would use up the event that the real one needs.
	scratch = ".slurmgate"
	// echoDelay is when a change is written once more, in case it fell into such a second.
	echoDelay = 1500 * time.Millisecond
)

// File is the feature file in Dir.
type File struct {
	Dir string
	// Lifetime is how long NFD believes the file if nobody renews it.
	Lifetime time.Duration

	lines string
	due   time.Time
}

// Update writes lines if they changed, if the file is gone, or if a third of its lifetime is over.
func (f *File) Update(lines string, now time.Time) error {
	path := filepath.Join(f.Dir, name)
	_, missing := os.Lstat(path)
	changed := lines != f.lines || missing != nil
	// Expiry is by the wall clock, which may jump: do not compare by the monotonic one.
	if now = now.Round(0); !changed && now.Before(f.due) {
		return nil
	}
	content := "# +expiry-time=" + now.Add(f.Lifetime).UTC().Format(time.RFC3339) + "\n" + lines
	if err := replace(path, filepath.Join(f.Dir, scratch, name), content); err != nil {
		if errors.Is(err, fs.ErrPermission) {
			err = fmt.Errorf(`%w; run "slurmgate-source prepare" as the folder's owner first`, err)
		}
		return err
	}
	f.lines, f.due = lines, now.Add(f.Lifetime/3)
	if changed {
		f.due = now.Add(echoDelay)
	}
	return nil
}

// replace leaves NFD, which runs as another user, able to read the file.
func replace(path, temporary, content string) error {
	if err := os.Mkdir(filepath.Dir(temporary), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := os.WriteFile(temporary, []byte(content), 0o600); err != nil {
		return err
	}
	if err := os.Chmod(temporary, 0o644); err != nil { //nolint:gosec // See above.
		return err
	}
	return os.Rename(temporary, path)
}

// Prepare lets the caller's group add files to dir, which the caller must own.
// The sticky bit keeps that group from touching the files of other sources.
func Prepare(dir string) error {
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	if err := os.Chown(dir, -1, os.Getegid()); err != nil {
		return err
	}
	return os.Chmod(dir, info.Mode().Perm()|0o070|fs.ModeSticky)
}
