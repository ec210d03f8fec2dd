package devices

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	nvidiaControl = nvidiaDevice + "ctl"
	// ownDev is the file system that a runtime makes for each container's /dev. The host's is a devtmpfs.
	ownDev = "tmpfs"
)

// IsFromCDI reports whether CDI has given an NVIDIA GPU to a privileged container, which has the files of the other GPUs too.
//
// No variable or file names those GPUs, but the order of the files shows them. The runtime lists the host's devices by name,
// so nvidiactl follows the cards. CDI then moves its devices to the end of that list: first nvidiactl, and then the GPUs.
// The files are made in the order of the list, on a new tmpfs, whose inode numbers rise.
func (r Root) IsFromCDI(gpu GPU) bool {
	mounts, control := r.mounts(), r.inode(nvidiaControl)
	// A file that is mounted from the host has the host's number.
	isOlder := func(file string) bool { return mounts[file] != "" || r.inode(file) < control }
	return gpu.Runtime == CUDA && control > 0 && mounts["/dev"] == ownDev && !isOlder(nvidiaControl) && !slices.ContainsFunc(gpu.Files, isOlder)
}

// inode returns zero for a file that is missing.
func (r Root) inode(file string) uint64 {
	var status unix.Stat_t
	_ = unix.Lstat(filepath.Join(string(r), file), &status)
	return status.Ino
}

// mounts returns the kind of file system at each mount point. A later mount covers an earlier one.
func (r Root) mounts() map[string]string {
	kinds := map[string]string{}
	for line := range strings.Lines(r.read("/proc/self/mounts")) {
		if fields := strings.Fields(line); len(fields) > 2 {
			kinds[fields[1]] = fields[2]
		}
	}
	return kinds
}

// KeepOnly removes the files of all other NVIDIA GPUs from the container's /dev, which then looks as it would without privilege.
func (r Root) KeepOnly(own []GPU) (err error) {
	if r.mounts()["/dev"] != ownDev {
		return errors.New("/dev is not the container's own")
	}
	for _, gpu := range r.nvidia() {
		for _, file := range gpu.Files {
			if slices.ContainsFunc(own, func(kept GPU) bool { return slices.Contains(kept.Files, file) }) {
				continue
			}
			// The instances of a card have its file in common.
			if failure := os.Remove(filepath.Join(string(r), file)); err == nil && !errors.Is(failure, fs.ErrNotExist) {
				err = failure
			}
		}
	}
	return err
}
