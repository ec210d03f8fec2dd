package sandbox

import (
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/slurmgate/slurmgate/test/sandbox/internal/cluster"
)

const (
	// stateParent is on a disk, unlike /tmp on many machines, and outside what each node replaces.
	stateParent = "/var/tmp"
	statePrefix = "slurmgate-sandbox-"
	// keptFile has the process id of a keeper that has outlived its starter.
	keptFile = "kept"
)

// keeper is the process that ends the sandbox when its standard input closes,
// which the kernel does even if this process is killed.
type keeper struct {
	pid    int
	stdin  io.WriteCloser
	exited chan struct{}
}

func startKeeper(program string, dir cluster.Dir, listener *net.TCPListener, lock *os.File) (*keeper, error) {
	socket, err := listener.File()
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	log, err := os.Create(dir.File(cluster.LogDir, "keeper"))
	if err != nil {
		return nil, err
	}
	defer log.Close()

	command := exec.Command(program, "keeper", string(dir))
	command.Stdout, command.Stderr, command.ExtraFiles = log, log, []*os.File{socket, lock}
	// In a session of its own it gets no Ctrl-C, and so lives to clean up.
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	k := &keeper{exited: make(chan struct{})}
	if k.stdin, err = command.StdinPipe(); err != nil {
		return nil, err
	}
	if err := command.Start(); err != nil {
		return nil, err
	}
	k.pid = command.Process.Pid
	go func() {
		_ = command.Wait() // Its log has the reason.
		close(k.exited)
	}()
	return k, nil
}

// Stop ends the sandbox and removes its files.
func (s *Sandbox) Stop() error {
	if s.keeper != nil {
		_ = s.keeper.stdin.Close() // It is closed already if the keeper has exited.
		<-s.keeper.exited
	}
	return os.RemoveAll(string(s.dir))
}

// Keep lets the sandbox outlive this process, until StopKept.
func (s *Sandbox) Keep() error {
	if err := os.WriteFile(s.dir.File(keptFile), []byte(strconv.Itoa(s.keeper.pid)), 0o600); err != nil {
		return err
	}
	_, err := io.WriteString(s.keeper.stdin, cluster.KeepMessage)
	return errors.Join(err, s.keeper.stdin.Close())
}

// StopKept ends every sandbox that was kept, and returns their number.
func StopKept() (stopped int, err error) {
	if os.Geteuid() != 0 {
		return 0, ErrNeedsRoot
	}
	for _, dir := range removeStale() {
		// The keeper's lock is held, so the id is still its own.
		text, _ := os.ReadFile(cluster.Dir(dir).File(keptFile))
		pid, notKept := strconv.Atoi(string(text))
		if notKept != nil {
			continue
		}
		if err := syscall.Kill(pid, syscall.SIGTERM); err != nil {
			return stopped, err
		}
		// The lock comes free when the keeper has finished, unless the directory has gone before.
		if lock, err := lockDir(dir, syscall.LOCK_EX); err == nil {
			_ = lock.Close() // It was only read.
		}
		stopped++
	}
	return stopped, nil
}

// newStateDir makes a locked directory for a sandbox.
func newStateDir() (cluster.Dir, *os.File, error) {
	removeStale()
	dir, err := os.MkdirTemp(stateParent, statePrefix)
	if err != nil {
		return "", nil, err
	}
	lock, err := lockDir(dir, syscall.LOCK_EX)
	return cluster.Dir(dir), lock, errors.Join(err, os.Chmod(dir, 0o711))
}

// removeStale removes the directories whose keeper was killed, and returns those of running sandboxes.
func removeStale() (running []string) {
	dirs, _ := filepath.Glob(filepath.Join(stateParent, statePrefix+"*")) // The pattern is valid.
	for _, dir := range dirs {
		// Anybody can make such a name, but not give it to the sandbox's user.
		var info syscall.Stat_t
		if syscall.Lstat(dir, &info) != nil || info.Uid != cluster.FirstID {
			continue
		}
		if lock, err := lockDir(dir, syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
			_ = errors.Join(os.RemoveAll(dir), lock.Close()) // The next sweep tries again.
		} else if errors.Is(err, syscall.EWOULDBLOCK) {
			running = append(running, dir)
		}
	}
	return running
}
