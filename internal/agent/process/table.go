package process

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Table is the path of /proc.
type Table string

// Local is this container's.
const Local Table = "/proc"

// read returns nothing for a process that has ended.
func (t Table) read(name ...string) string {
	content, _ := os.ReadFile(filepath.Join(string(t), filepath.Join(name...)))
	return string(content)
}

// field returns a value from a file like status or meminfo.
func field(text, key string) string {
	_, rest, _ := strings.Cut("\n"+text, "\n"+key+":")
	line, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(line)
}

func (t Table) status(pid int, key string) string {
	return field(t.read(strconv.Itoa(pid), "status"), key)
}

// ListensOn reports whether any of the Pod's containers listens on a TCP port. Dialing would put errors into slurmd's log.
func (t Table) ListensOn(port uint16) bool {
	listening := regexp.MustCompile(fmt.Sprintf(`:%04X 0+:0000 0A `, port))
	return listening.MatchString(t.read("net", "tcp")) || listening.MatchString(t.read("net", "tcp6"))
}

// Find returns the ids of this container's processes of a program, in order. An empty name finds all.
// A Pod's containers can share their process namespace, but never their mounts.
func (t Table) Find(program string) (pids []int) {
	entries, _ := os.ReadDir(string(t))
	own := t.rootMount("self")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err == nil && (program == "" || t.isOf(pid, program)) && t.rootMount(entry.Name()) == own {
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	return pids
}

// isOf also asks for the name that a process was called by. Debian's slurmd is a link to slurmd-wlm, which a reconfigure executes.
func (t Table) isOf(pid int, program string) bool {
	name := strings.TrimSuffix(t.read(strconv.Itoa(pid), "comm"), "\n")
	if name == program || !strings.HasPrefix(name, program) {
		return name == program
	}
	args := t.Args(pid)
	return len(args) > 0 && filepath.Base(args[0]) == program
}

// rootMount returns the first line of a process's mounts, which is empty for a zombie.
func (t Table) rootMount(pid string) string {
	line, _, _ := strings.Cut(t.read(pid, "mountinfo"), "\n")
	return line
}

// Args returns a process's command line. It is empty once the process has ended.
func (t Table) Args(pid int) []string { return splitStrings(t.read(strconv.Itoa(pid), "cmdline")) }

func splitStrings(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(text, "\x00"), "\x00")
}

// Runs reports whether a process exists, and is no zombie. Its command line is empty for a moment while it executes itself again.
func (t Table) Runs(pid int) bool {
	state := t.status(pid, "State")
	return state != "" && !strings.HasPrefix(state, "Z")
}

// Parent returns the id of a process's parent.
func (t Table) Parent(pid int) int {
	parent, _ := strconv.Atoi(t.status(pid, "PPid")) // Zero is none.
	return parent
}

// Command returns how a process was started. Path is empty if another user runs it, since this process could not start it again.
func (t Table) Command(pid int) Command {
	dir := filepath.Join(string(t), strconv.Itoa(pid))
	c := Command{Args: t.Args(pid), Env: splitStrings(t.read(strconv.Itoa(pid), "environ"))}
	if t.status(pid, "Uid") == field(t.read("self", "status"), "Uid") {
		c.Path, _ = os.Readlink(filepath.Join(dir, "exe")) // Without them, it is not started again.
		c.Dir, _ = os.Readlink(filepath.Join(dir, "cwd"))
	}
	if t != Local {
		return c
	}
	// A script may have set them with ulimit or taskset.
	for limit := (unix.Rlimit{}); unix.Prlimit(pid, len(c.Limits), nil, &limit) == nil; {
		c.Limits = append(c.Limits, limit)
	}
	if cpus := new(unix.CPUSet); unix.SchedGetaffinity(pid, cpus) == nil {
		c.CPUs = cpus
	}
	return c
}

// Catches reports whether a process has a handler for a signal. Process 1 gets no other signals.
func (t Table) Catches(pid int, signal syscall.Signal) bool {
	caught, _ := strconv.ParseUint(t.status(pid, "SigCgt"), 16, 64) // Zero is none.
	return caught&(1<<(signal-1)) != 0
}

// Machine returns the CPUs and the memory of the Node.
func (t Table) Machine() (cpus, memoryMiB int) {
	kiB, _ := strconv.Atoi(strings.TrimSuffix(field(t.read("meminfo"), "MemTotal"), " kB")) // Zero is as good as any, for a digest.
	return strings.Count("\n"+t.read("cpuinfo"), "\nprocessor"), kiB >> 10
}
