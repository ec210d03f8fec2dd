// Package host reads a machine's files from wherever they are mounted.
package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// maxSize bounds a file. The largest that a detector reads is a mount table.
const maxSize = 4 << 20

// Files reads a host's files. Links, absolute ones too, resolve inside its root.
//
// A file that is absent is no error. One that is there and cannot be read also
// reads as absent, and is added to Errors, so a detector can read on without a
// check at every line. Files is for one goroutine.
type Files struct {
	Root Root
	// Avoid has directories of the host that are never touched, and count as absent.
	Avoid []string
	// Errors name a file and what is wrong with it.
	Errors []string
}

// Malformed records that a file does not hold what it should.
func (f *Files) Malformed(name, want string) {
	f.Errors = append(f.Errors, fmt.Sprintf("%s: it does not hold %s", name, want))
}

// check reports whether err is nil, and records it unless it only means that there is no such file.
func (f *Files) check(name string, err error) bool {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.ENOTDIR) {
		f.Errors = append(f.Errors, fmt.Sprintf("%s: %v", name, err))
	}
	return err == nil
}

// Read returns a file's content without the white space around it.
func (f *Files) Read(name string) (string, bool) {
	content, err := f.read(name)
	return strings.TrimSpace(content), f.check(name, err)
}

// Text is Read for a file whose absence means the same as no content.
func (f *Files) Text(name string) string {
	text, _ := f.Read(name)
	return text
}

// read uses a bare descriptor: an os.File would wait for a file that says "try again".
func (f *Files) read(name string) (string, error) {
	fd, err := f.open(name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY)
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	var info unix.Stat_t
	switch err := unix.Fstat(fd, &info); {
	case err != nil:
		return "", err
	case info.Mode&unix.S_IFMT != unix.S_IFREG:
		return "", errors.New("it is not a regular file")
	}
	// The kernel's files report a wrong size, so both it and what comes are checked.
	var content strings.Builder
	for buffer := make([]byte, 4096); info.Size <= maxSize && content.Len() <= maxSize; {
		switch n, err := unix.Read(fd, buffer); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return "", err
		case n == 0:
			return content.String(), nil
		default:
			content.Grow(n) // This doubles, where Write alone would copy a mount table many times.
			content.Write(buffer[:n])
		}
	}
	return "", errors.New("it is over 4 MiB")
}

// List returns the names in a directory, sorted.
func (f *Files) List(name string) []string {
	fd, err := f.open(name, unix.O_RDONLY|unix.O_DIRECTORY)
	if !f.check(name, err) {
		return nil
	}
	dir := os.NewFile(uintptr(fd), name)
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	f.check(name, err)
	slices.Sort(names)
	return names
}

// Link returns a link's target as written, or nothing if name is not a link.
func (f *Files) Link(name string) string {
	dir, err := f.open(path.Dir(name), unix.O_PATH|unix.O_DIRECTORY)
	if !f.check(name, err) {
		return ""
	}
	defer unix.Close(dir)
	target := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(dir, path.Base(name), target)
	if errors.Is(err, unix.EINVAL) || !f.check(name, err) {
		return ""
	}
	return string(target[:n])
}

// Resolve returns the path that name leads to, as the host would write it.
func (f *Files) Resolve(name string) string {
	resolved, err := f.resolve(name)
	if !f.check(name, err) {
		return ""
	}
	return f.Root.hostPath(resolved)
}
