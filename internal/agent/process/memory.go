package process

import (
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// Memory is what a process has in RAM, in bytes, apart from the page cache.
type Memory struct {
	// Private is anonymous memory. Shared is mapped from /dev/shm and the like.
	Private, Shared int64
}

// Process is one look at a process.
type Process struct {
	PID, Parent, Group int
	Name               string
	User               User
	// Resident counts a page in full for each process that has it, as a parent and its fork do.
	Resident Memory
}

// bytesIn returns a field like "RssAnon: 12 kB". It is zero if the field is missing.
func bytesIn(text, key string) int64 {
	kiB, _ := strconv.ParseInt(strings.TrimSuffix(field(text, key), " kB"), 10, 64)
	return kiB << 10
}

// firstNumber returns a field's first number, which is the real id for Uid and Gid.
func firstNumber(text, key string) int {
	first, _, _ := strings.Cut(field(text, key), "\t")
	number, _ := strconv.Atoi(first) // Zero is none.
	return number
}

// All returns the living processes that this container can see. It reads one file for each, so it is fast.
func (t Table) All() (all []Process) {
	entries, _ := os.ReadDir(string(t))
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if status := t.read(entry.Name(), "status"); status != "" && !strings.HasPrefix(field(status, "State"), "Z") {
			all = append(all, Process{
				PID: pid, Parent: firstNumber(status, "PPid"), Group: firstNumber(status, "NSpgid"),
				Name: field(status, "Name"), User: User{firstNumber(status, "Uid"), firstNumber(status, "Gid")},
				Resident: Memory{bytesIn(status, "RssAnon"), bytesIn(status, "RssShmem")},
			})
		}
	}
	return all
}

// IsStopped reports whether a signal or a debugger has stopped a process.
func (t Table) IsStopped(pid int) bool {
	return strings.HasPrefix(strings.ToUpper(t.status(pid, "State")), "T")
}

// IsOwn reports whether a process is in this container, and not in another one of the Pod.
func (t Table) IsOwn(pid int) bool { return t.rootMount(strconv.Itoa(pid)) == t.rootMount("self") }

// Available returns the bytes that the whole machine can still give, and all that it has.
func (t Table) Available() (available, total int64) {
	info := t.read("meminfo")
	return bytesIn(info, "MemAvailable"), bytesIn(info, "MemTotal")
}

// The functions below read what only the process's own user may read. Call them in User.Do.

// Proportional returns a process's memory with each page divided among those that have it. The kernel walks all pages for that.
func (t Table) Proportional(p Process) Memory {
	rollup := t.read(strconv.Itoa(p.PID), "smaps_rollup")
	if field(rollup, "Pss_Anon") == "" {
		return p.Resident
	}
	return Memory{bytesIn(rollup, "Pss_Anon"), bytesIn(rollup, "Pss_Shmem")}
}

// Variable returns a value from the environment with which a process was started.
func (t Table) Variable(pid int, name string) string {
	_, rest, _ := strings.Cut("\x00"+t.read(strconv.Itoa(pid), "environ"), "\x00"+name+"=")
	value, _, _ := strings.Cut(rest, "\x00")
	return value
}

// Written returns the bytes that a process and its ended children have written.
func (t Table) Written(pid int) int64 {
	return int64(firstNumber(t.read(strconv.Itoa(pid), "io"), "wchar"))
}

// Files returns the paths that a process has open or mapped.
func (t Table) Files(pid int) (paths []string) {
	dir := filepath.Join(string(t), strconv.Itoa(pid), "fd")
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if path, err := os.Readlink(filepath.Join(dir, entry.Name())); err == nil {
			paths = append(paths, path)
		}
	}
	for line := range strings.Lines(t.read(strconv.Itoa(pid), "maps")) {
		if at := strings.Index(line, " /"); at >= 0 {
			paths = append(paths, strings.TrimSpace(line[at:]))
		}
	}
	return paths
}

// Tell appends a line to a process's standard error.
func (t Table) Tell(pid int, line string) error {
	file, err := os.OpenFile(filepath.Join(string(t), strconv.Itoa(pid), "fd", "2"), os.O_WRONLY|os.O_APPEND|syscall.O_NONBLOCK|syscall.O_NOCTTY, fs.FileMode(0))
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(line + "\n")
	return err
}

// MemoryMounts returns the mount points of the file systems in memory that jobs can write to, such as /dev/shm.
func (t Table) MemoryMounts() (dirs []string) {
	for line := range strings.Lines(t.read("self", "mounts")) {
		f := strings.Fields(line)
		if len(f) > 3 && f[2] == "tmpfs" && strings.HasPrefix(f[3], "rw") && f[1] != "/dev" && !strings.HasPrefix(f[1], "/proc/") {
			dirs = append(dirs, strings.ReplaceAll(f[1], `\040`, " "))
		}
	}
	return dirs
}
