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

const nvidiaControl = nvidiaDevice + "ctl"

// IsFromCDI reports whether CDI has given an NVIDIA GPU to a privileged container, which has the files of the other GPUs too.
//
// No variable or file names those GPUs, but the order of the files shows them. The runtime lists the host's devices by name,
// so nvidiactl follows the cards. CDI then moves its devices to the end of that list: first nvidiactl, and then the GPUs.
// The files are made in the order of the list, on a new tmpfs, whose inode numbers rise.
func (r Root) IsFromCDI(gpu GPU) bool {
	control := r.inode(nvidiaControl)
	return gpu.Runtime == CUDA && control > 0 && r.hasOwnDev() && !slices.ContainsFunc(gpu.Files, func(file string) bool { return r.inode(file) < control })
}

// inode returns zero for a file that is missing.
func (r Root) inode(file string) uint64 {
	var status unix.Stat_t
	_ = unix.Stat(filepath.Join(string(r), file), &status)
	return status.Ino
}

// hasOwnDev reports whether /dev is the tmpfs that a runtime makes for each container. The host's /dev is a devtmpfs.
func (r Root) hasOwnDev() (own bool) {
	for line := range strings.Lines(r.read("/proc/self/mounts")) {
		// A later mount covers an earlier one.
		if fields := strings.Fields(line); len(fields) > 2 && fields[1] == "/dev" {
			own = fields[2] == "tmpfs"
		}
	}
	return own
}

// KeepOnly removes the files of all other NVIDIA GPUs from the container's /dev, which then looks as it would without privilege.
func (r Root) KeepOnly(own []GPU) (err error) {
	if !r.hasOwnDev() {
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
