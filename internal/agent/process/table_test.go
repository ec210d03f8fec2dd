package process

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/slurmgate/slurmgate/test/expect"
)

func TestTheTableDescribesAProcessUntilItEnds(t *testing.T) {
	s := newShell(t)
	const script = "trap : TERM; ulimit -n 99; echo up; read x <&3"
	child := s.start(script)
	expect.Eventually(t, "up", s.said)

	want := s.command(script)
	var err error
	want.Path, err = filepath.EvalSymlinks("/bin/sh")
	expect.NoError(t, err)
	want.Dir, err = filepath.EvalSymlinks(want.Dir)
	expect.NoError(t, err)
	want.CPUs = new(unix.CPUSet)
	expect.NoError(t, unix.SchedGetaffinity(0, want.CPUs))
	got := Local.Command(child.PID)
	expect.Equal(t, "its limit of open files", got.Limits[unix.RLIMIT_NOFILE], unix.Rlimit{Cur: 99, Max: 99})
	got.Limits = nil
	expect.Equal(t, "the difference of its command", cmp.Diff(want, got), "")
	expect.Equal(t, "it runs", Local.Runs(child.PID), true)
	expect.Equal(t, "its parent", Local.Parent(child.PID), os.Getpid())
	expect.Equal(t, "it catches SIGTERM", Local.Catches(child.PID, syscall.SIGTERM), true)
	expect.Equal(t, "it catches SIGUSR1", Local.Catches(child.PID, syscall.SIGUSR1), false)
	for program, found := range map[string]bool{"sh": true, "": true, "s": false} {
		expect.Equal(t, fmt.Sprintf("it is found as %q", program), slices.Contains(Local.Find(program), child.PID), found)
	}

	s.release()
	<-child.Ended
	expect.Equal(t, "it runs afterwards", Local.Runs(child.PID), false)
	expect.Equal(t, "its arguments afterwards", len(Local.Args(child.PID)), 0)
}

func TestAProgramBehindALinkKeepsItsName(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	expect.NoError(t, err)
	expect.NoError(t, exec.CommandContext(t.Context(), "cp", "/bin/sh", dir+"/tool-wlm").Run())
	expect.NoError(t, os.Symlink("tool-wlm", dir+"/tool"))
	for called, name := range map[string]string{dir + "/tool": "tool", "tool": "tool-wlm"} {
		s := newShell(t)
		command := s.command("echo up; read x <&3")
		command.Path, command.Args[0] = dir+"/tool-wlm", called
		child, err := Start(command)
		expect.NoError(t, err)
		expect.Eventually(t, "up", s.said)
		expect.Equal(t, "the name of "+called, Local.status(child.PID, "Name"), name)
		expect.Equal(t, called+" is found", slices.Contains(Local.Find("tool"), child.PID), true)
	}
}

func TestAZombieNeitherRunsNorIsFound(t *testing.T) {
	command := zombie(t)
	expect.Equal(t, "it runs", Local.Runs(command.Process.Pid), false)
	expect.Equal(t, "it is found", slices.Contains(Local.Find(""), command.Process.Pid), false)
	expect.Equal(t, "the exit code", exitCodeOf(t, command.Wait()), 5)
}

func TestAPortIsListenedOnUntilItsListenerCloses(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	expect.NoError(t, err)
	port := listener.Addr().(*net.TCPAddr).AddrPort().Port()
	listens := func() bool { return Local.ListensOn(port) }
	expect.EventuallyEqual(t, "it is listened on", listens, true)
	expect.NoError(t, listener.Close())
	expect.EventuallyEqual(t, "it is listened on afterwards", listens, false)
}

func tableOf(t *testing.T, files map[string]string) Table {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		expect.WriteFile(t, filepath.Join(dir, name), content)
	}
	return Table(dir)
}

func TestAnotherContainersProcessIsNotFound(t *testing.T) {
	table := tableOf(t, map[string]string{
		"self/mountinfo": "7 1 0:1 / /\n", "10/mountinfo": "7 1 0:1 / /\n8 7 0:2 / /a\n", "9/mountinfo": "7 1 0:1 / /\n", "11/mountinfo": "20 1 0:3 / /\n",
		"9/comm": "slurmd\n", "10/comm": "slurmd\n", "11/comm": "slurmd\n",
	})
	expect.Equal(t, "the processes", fmt.Sprint(table.Find("slurmd")), "[9 10]")
}

func TestAnotherUsersProcessCannotBeStartedAgain(t *testing.T) {
	table := tableOf(t, map[string]string{"self/status": "Uid:\t0\t0\t0\t0\n", "9/status": "Uid:\t7\t7\t7\t7\n", "9/cmdline": "slurmd\x00\x00"})
	expect.NoError(t, os.Symlink("/usr/sbin/slurmd", string(table)+"/9/exe"))
	expect.Equal(t, "the difference of its command", cmp.Diff(Command{Args: []string{"slurmd", ""}}, table.Command(9)), "")
}

func TestTheMachineHasTheKernelsCPUsAndMemory(t *testing.T) {
	cpus, memory := tableOf(t, map[string]string{"cpuinfo": "processor\t: 0\nmodel name\t: a processor\n\nprocessor\t: 1\n", "meminfo": "MemTotal:        2098000 kB\nMemFree: 1 kB\n"}).Machine()
	expect.Equal(t, "the CPUs", cpus, 2)
	expect.Equal(t, "the MiB", memory, 2048)
}
