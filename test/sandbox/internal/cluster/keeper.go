package cluster

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// The keeper inherits these, in this order, after the standard three.
const (
	// apiListenerFD listens on the host's loopback. It is the only way into the sandbox.
	apiListenerFD = 3 + iota
	// lockFD holds a lock on the sandbox's directory for as long as the keeper lives.
	lockFD
)

// KeepMessage on the keeper's standard input lets the sandbox outlive its starter.
const KeepMessage = "keep"

// keep runs the sandbox until its starter ends, however that happens, or until
// SIGTERM. Then it removes the processes and the files.
func keep(plan Plan) error {
	syscall.CloseOnExec(lockFD)
	// Pods have no cgroups here, so limits and a watchdog guard the machine. Slurm
	// also closes every possible descriptor when it forks, which a high limit makes slow.
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 8192, Max: 8192}); err != nil {
		return err
	}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, os.Interrupt)

	ids := []syscall.SysProcIDMap{{ContainerID: 0, HostID: FirstID, Size: idCount}}
	child := self("init", string(plan.Dir))
	child.Dir = string(plan.Dir)
	child.Env = []string{
		"PATH=" + strings.Join(append(plan.Path, "/usr/sbin", "/usr/bin", "/sbin", "/bin"), ":"),
		"HOME=" + string(plan.Dir),
		"KUBECONFIG=" + plan.Dir.File(KubeconfigFile),
	}
	listener := os.NewFile(apiListenerFD, "listener")
	child.ExtraFiles = []*os.File{listener}
	child.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET | syscall.CLONE_NEWNS |
			syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
		UidMappings: ids, GidMappings: ids, GidMappingsEnableSetgroups: true,
		Credential: &syscall.Credential{},
	}
	// The child ends when this pipe does, so it cannot outlive a killed keeper.
	stdin, err := child.StdinPipe()
	if err != nil {
		return err
	}
	defer stdin.Close()
	if err := child.Start(); err != nil {
		return fmt.Errorf("cannot make the namespaces; does this machine allow user namespaces? %w", err)
	}
	_ = listener.Close() // The child has its own.
	if err := os.WriteFile(plan.Dir.File(PIDFile), []byte(strconv.Itoa(child.Process.Pid)), 0o600); err != nil {
		return err
	}

	exited := make(chan error, 1)
	go func() { exited <- child.Wait() }()
	released := make(chan struct{})
	go func() {
		if message, _ := io.ReadAll(os.Stdin); string(message) != KeepMessage {
			close(released)
		}
	}()
	select {
	case err := <-exited:
		// The files stay until the starter has read the logs, or the next sandbox removes them.
		return errors.Join(errors.New("the sandbox stopped"), err)
	case <-released:
	case <-stop:
	case <-lowMemory():
		fmt.Fprintln(os.Stderr, "stopping: the machine is almost out of memory")
	}
	// When process 1 of a namespace dies, the kernel ends all the others before Wait returns.
	_ = child.Process.Kill()
	<-exited
	return os.RemoveAll(string(plan.Dir))
}

// self returns a command that runs this program again.
func self(args ...string) *exec.Cmd {
	command := exec.Command("/proc/self/exe", args...)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	return command
}

func lowMemory() <-chan struct{} {
	const minimumKiB = 256 << 10
	available := regexp.MustCompile(`MemAvailable:\s*(\d+)`)
	low := make(chan struct{})
	go func() {
		for range time.Tick(time.Second) {
			info, _ := os.ReadFile("/proc/meminfo")
			if match := available.FindSubmatch(info); match != nil {
				if kib, err := strconv.Atoi(string(match[1])); err == nil && kib < minimumKiB {
					close(low)
					return
				}
			}
		}
	}()
	return low
}
