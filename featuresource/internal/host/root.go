package host

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"
)

// Root says where the host's files are.
type Root struct {
	// dir is an absolute path, and top the host's directory that it shows.
	dir, top string
}

// RootAt returns the root for an absolute path. Inside NFD's worker, where the
// host's /sys is /host-sys, only that and /proc/driver are the host's: the rest is the container.
func RootAt(dir string) Root {
	sys := path.Join(dir, "host-sys")
	if info, err := os.Lstat(sys); err == nil && info.IsDir() {
		return Root{sys, "/sys"}
	}
	return Root{path.Clean(dir), "/"}
}

// hostPath returns the host's name for a path below dir.
func (r Root) hostPath(local string) string {
	return path.Join(r.top, strings.TrimPrefix(local, r.dir))
}

// Within reports whether a clean path is dir or lies below it.
func Within(name, dir string) bool {
	rest, ok := strings.CutPrefix(name, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

// open has the kernel resolve the path where it can, which is one call in place of one for each directory.
func (f *Files) open(name string, flags int) (int, error) {
	if f.Root.top != "/" && Within(name, "/proc/driver") {
		// The kernel shows the same /proc/driver to every container.
		return (&Files{Root: Root{path.Dir(f.Root.dir), "/"}}).open(name, flags)
	}
	if !Within(name, f.Root.top) {
		return -1, fs.ErrNotExist
	}
	flags |= unix.O_CLOEXEC
	if len(f.Avoid) == 0 {
		// Kernels before 5.6 and old seccomp profiles refuse the call, and a rename elsewhere can upset it.
		fd, err := openInRoot(f.Root.dir, "."+strings.TrimPrefix(name, strings.TrimSuffix(f.Root.top, "/")), flags)
		if !errors.Is(err, unix.ENOSYS) && !errors.Is(err, unix.EPERM) && !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
	resolved, err := f.resolve(name)
	if err != nil {
		return -1, err
	}
	return unix.Open(resolved, flags|unix.O_NOFOLLOW, 0)
}

func openInRoot(root, name string, flags int) (int, error) {
	dir, err := unix.Open(root, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(dir)
	return unix.Openat2(dir, name, &unix.OpenHow{Flags: uint64(flags), Resolve: unix.RESOLVE_IN_ROOT}) //nolint:gosec // Flags are positive.
}

// resolve follows a path one step at a time, and stops before a directory that is to be avoided.
func (f *Files) resolve(name string) (string, error) {
	if !Within(name, f.Root.top) {
		return "", fs.ErrNotExist
	}
	resolved, err := securejoin.SecureJoinVFS(f.Root.dir, strings.TrimPrefix(name, f.Root.top), guard{f})
	if errors.Is(err, errAvoided) {
		return "", fs.ErrNotExist
	}
	return resolved, err
}

// errAvoided is not fs.ErrNotExist, past which SecureJoin would go on.
var errAvoided = errors.New("avoided")

// guard is the file system as securejoin walks it.
type guard struct{ *Files }

func (g guard) Lstat(name string) (fs.FileInfo, error) {
	if onHost := g.Root.hostPath(name); slices.ContainsFunc(g.Avoid, func(dir string) bool { return Within(onHost, dir) }) {
		return nil, errAvoided
	}
	return os.Lstat(name)
}

func (guard) Readlink(name string) (string, error) { return os.Readlink(name) }
