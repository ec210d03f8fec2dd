package gate

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/slurmgate/slurmgate/internal/agent/clonelib"
	"github.com/slurmgate/slurmgate/internal/api"
)

// Every copy here may run again over its own leftovers: the kubelet repeats
// init containers when a Pod's sandbox is re-created, and keeps the volumes.

// install copies this program into dir, for an image that has no tools of its own.
func install(dir string) error {
	self, err := os.Executable()
	if err == nil {
		err = copyFile(self, filepath.Join(dir, api.Program), 0o755)
	}
	for _, name := range []string{api.RunSlurmd, api.WaitForNodes} {
		if link := filepath.Join(dir, name); err == nil {
			err = errors.Join(os.RemoveAll(link), os.Symlink(api.Program, link))
		}
	}
	// An architecture that has no build of the library goes without it.
	if library, missing := clonelib.Content(); err == nil && missing == nil {
		err = writeFile(filepath.Join(dir, api.CloneLibrary), bytes.NewReader(library), 0o644)
	}
	if err != nil {
		return fmt.Errorf("cannot install the gate: %w", err)
	}
	return nil
}

// copyTree copies the contents of the directory from into the directory to, with
// their permissions. Links stay links.
func copyTree(from, to string) error {
	if info, err := os.Stat(from); err != nil || !info.IsDir() {
		return fmt.Errorf("cannot copy %s: this image has no such directory", from)
	}
	// Walking a DirFS follows from itself if it is a link, and no link below it.
	err := fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		return copyEntry(filepath.Join(from, name), filepath.Join(to, name), info.Mode())
	})
	if err != nil {
		return fmt.Errorf("cannot copy %s: %w", from, err)
	}
	return nil
}

func copyEntry(from, to string, mode fs.FileMode) error {
	switch mode.Type() {
	case fs.ModeDir:
		if err := os.Mkdir(to, 0o700); errors.Is(err, fs.ErrExist) {
			return nil
		} else if err != nil {
			return err
		}
		// The owner must be able to fill the directory, even if the original is read-only.
		return os.Chmod(to, mode.Perm()|0o700)
	case fs.ModeSymlink:
		target, err := os.Readlink(from)
		if err != nil {
			return err
		}
		if err := removeLeftover(to); err != nil {
			return err
		}
		return os.Symlink(target, to)
	case 0:
		return copyFile(from, to, mode.Perm())
	}
	return fmt.Errorf("%s is a device, a pipe or a socket", from)
}

// volumeKeys returns the keys of a ConfigMap's or a Secret's volume.
func volumeKeys(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		// The kubelet keeps its own bookkeeping under names that start with two dots.
		if !entry.IsDir() && !strings.HasPrefix(entry.Name(), "..") {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// copyConfig copies the keys of a ConfigMap volume as plain files.
func copyConfig(from, to string) error {
	names, err := volumeKeys(from)
	for _, name := range names {
		if err == nil {
			err = copyFile(filepath.Join(from, name), filepath.Join(to, name), 0o644)
		}
	}
	if err != nil {
		return fmt.Errorf("cannot copy the configuration: %w", err)
	}
	return nil
}

func copyFile(from, to string, perm fs.FileMode) error {
	source, err := os.Open(from) //nolint:gosec // The caller names the file.
	if err != nil {
		return err
	}
	defer source.Close()
	return writeFile(to, source, perm)
}

func writeFile(to string, source io.Reader, perm fs.FileMode) error {
	if err := removeLeftover(to); err != nil {
		return err
	}
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600) //nolint:gosec // The caller names the file.
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	// Chmod, unlike creation, is not subject to the umask.
	return errors.Join(err, target.Chmod(perm), target.Close())
}

func removeLeftover(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
