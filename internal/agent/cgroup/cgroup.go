// Package cgroup reads the container's own cgroup, and prepares it for Slurm's cgroup plugins. It knows only cgroup v2.
package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// MountPoint is where a container has its cgroups.
const MountPoint = "/sys/fs/cgroup"

// ownLeaf takes the container's processes, since a cgroup whose children have limits may have no processes itself.
const ownLeaf = "slurmgate"

// Dir is the container's cgroup, which has the container's limits.
type Dir string

// ErrNotV2 is for a Node that has cgroup v1, or none.
var ErrNotV2 = errors.New("the Node does not have cgroup v2")

// Own returns the cgroup of this container. That is MountPoint itself, unless the container is privileged.
func Own() (Dir, error) {
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return "", err
	}
	path, onlyV2 := strings.CutPrefix(strings.TrimSpace(string(membership)), "0::")
	dir := Dir(filepath.Join(MountPoint, path))
	if !onlyV2 || dir.read("memory.max") == "" {
		return "", ErrNotV2
	}
	return dir, nil
}

func (d Dir) path(name ...string) string { return filepath.Join(string(d), filepath.Join(name...)) }

// read returns nothing for a file that is missing.
func (d Dir) read(name string) string {
	content, _ := os.ReadFile(d.path(name)) //nolint:gosec // It is a file of the cgroup.
	return strings.TrimSpace(string(content))
}

// number is zero for "max".
func number(text string) int64 {
	value, _ := strconv.ParseInt(text, 10, 64)
	return value
}

// Limits are those that the kernel enforces now. Zero is none.
type Limits struct{ MilliCPU, Memory int64 }

// Limits follow a Pod that is resized in place.
func (d Dir) Limits() Limits {
	quota, period, _ := strings.Cut(d.read("cpu.max"), " ")
	return Limits{MilliCPU: 1000 * number(quota) / max(1, number(period)), Memory: d.MemoryLimit()}
}

// MemoryLimit is in bytes, and zero for none.
func (d Dir) MemoryLimit() int64 { return number(d.read("memory.max")) }

// Usage is the container's memory, in bytes.
type Usage struct {
	// Held is what the kernel cannot take back without ending a process. It includes Shared, which is mostly files in /dev/shm.
	Held, Shared int64
}

// Usage leaves out the page cache and the kernel's own caches.
func (d Dir) Usage() (u Usage) {
	u.Held = number(d.read("memory.current"))
	for line := range strings.Lines(d.read("memory.stat")) {
		switch key, value, _ := strings.Cut(strings.TrimSpace(line), " "); key {
		case "active_file", "inactive_file", "slab_reclaimable":
			u.Held -= number(value)
		case "shmem":
			u.Shared = number(value)
		}
	}
	return u
}
