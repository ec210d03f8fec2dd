// Package host reads a machine's files from wherever they are mounted.
package host

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"
)

// maxSize bounds a file. The largest that a detector reads is a mount table.
const maxSize = 4 << 20

// Files reads below a root. Links, absolute ones too, resolve inside that root.
//
// A file that is absent is no fault. One that is there and cannot be read also
// reads as absent, and is remembered for Err, so a detector can read on without
// a check at every line. Files is for one goroutine.
type Files struct {
	root string
	errs []error
}

// New returns the files below root.
func New(root string) *Files { return &Files{root: root} }

// Err returns the faults so far.
func (f *Files) Err() error { return errors.Join(f.errs...) }

// Malformed records that a file does not hold what it should.
func (f *Files) Malformed(name, want string) {
	f.fault(name, fmt.Errorf("it does not hold %s", want))
}

// fault records err unless it only means that there is no such file.
func (f *Files) fault(name string, err error) {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.ENOTDIR) {
		f.errs = append(f.errs, fmt.Errorf("%s: %w", name, err))
	}
}

// Read returns a file's content without the white space around it.
func (f *Files) Read(name string) (string, bool) {
	content, err := f.read(name)
	if err != nil {
		f.fault(name, err)
	}
	return strings.TrimSpace(content), err == nil
}

// Text is Read for a file whose absence means the same as no content.
func (f *Files) Text(name string) string {
	text, _ := f.Read(name)
	return text
}

func (f *Files) read(name string) (string, error) {
	file, err := f.open(name, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return "", errors.New("it is not a regular file")
	}
	content, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	switch {
	case err != nil:
		return "", err
	case len(content) > maxSize:
		return "", errors.New("it is over 4 MiB")
	}
	return string(content), nil
}

// List returns the names in a folder, sorted.
func (f *Files) List(name string) []string {
	dir, err := f.open(name, unix.O_DIRECTORY)
	if err != nil {
		f.fault(name, err)
		return nil
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	if err != nil {
		f.fault(name, err)
	}
	slices.Sort(names)
	return names
}

// Link returns a link's target as written, or nothing if name is not a link.
func (f *Files) Link(name string) string {
	dir, err := securejoin.SecureJoin(f.root, path.Dir(name))
	var target string
	if err == nil {
		target, err = os.Readlink(path.Join(dir, path.Base(name)))
	}
	if err != nil && !errors.Is(err, unix.EINVAL) {
		f.fault(name, err)
	}
	return target
}

// Resolve returns the path that name leads to, as the host would write it.
func (f *Files) Resolve(name string) (string, bool) {
	resolved, err := securejoin.SecureJoin(f.root, name)
	if err == nil {
		_, err = os.Lstat(resolved)
	}
	if err != nil {
		f.fault(name, err)
		return "", false
	}
	return path.Join("/", strings.TrimPrefix(resolved, path.Clean(f.root))), true
}

// open never waits for the other end of a pipe.
func (f *Files) open(name string, flags int) (*os.File, error) {
	resolved, err := securejoin.SecureJoin(f.root, name)
	if err != nil {
		return nil, err
	}
	return os.OpenFile(resolved, flags|os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW|unix.O_NOCTTY, 0) //nolint:gosec // SecureJoin keeps it inside the root.
}
