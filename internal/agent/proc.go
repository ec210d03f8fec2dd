package agent

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"github.com/slurmgate/slurmgate/internal/slurm"
)

// stepDaemon runs each step of a job.
const stepDaemon = "slurmstepd"

// procFS is where /proc is.
type procFS string

// read returns nothing for a process that has ended.
func (p procFS) read(name ...string) string {
	content, _ := os.ReadFile(filepath.Join(string(p), filepath.Join(name...)))
	return string(content)
}

// listensOn reports whether any of the Pod's containers listens on a TCP port. Dialing would put errors into slurmd's log.
func (p procFS) listensOn(port uint16) bool {
	listening := regexp.MustCompile(fmt.Sprintf(`:%04X 0+:0000 0A `, port))
	return listening.MatchString(p.read("net", "tcp")) || listening.MatchString(p.read("net", "tcp6"))
}

// find returns the ids of this container's processes of a name. A Pod can share its process namespace, but never its cgroup or its mounts.
func (p procFS) find(program string) (pids []string) {
	entries, _ := os.ReadDir(string(p))
	own := p.rootMount("self")
	for _, entry := range entries {
		if pid := entry.Name(); p.read(pid, "comm") == program+"\n" && p.rootMount(pid) == own {
			pids = append(pids, pid)
		}
	}
	return pids
}

// rootMount returns the first line of a process's mounts, which is empty for a zombie.
func (p procFS) rootMount(pid string) string {
	line, _, _ := strings.Cut(p.read(pid, "mountinfo"), "\n")
	return line
}

// StopSlurmd sends slurmd the SIGTERM that process 1 will not pass on, if that is a shell
// without a trap. The Pod would otherwise stay for the rest of its long grace period.
func (a *Agent) StopSlurmd() (err error) {
	_, rest, _ := strings.Cut(a.proc.read("1", "status"), "\nSigCgt:")
	mask, _, _ := strings.Cut(rest, "\n")
	if caught, _ := strconv.ParseUint(strings.TrimSpace(mask), 16, 64); caught&(1<<(syscall.SIGTERM-1)) != 0 {
		return nil
	}
	for _, text := range a.proc.find(slurm.Slurmd.Program) {
		if pid, _ := strconv.Atoi(text); pid > 1 {
			err = errors.Join(err, syscall.Kill(pid, syscall.SIGTERM))
		}
	}
	return err
}
