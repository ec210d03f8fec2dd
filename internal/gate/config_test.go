package gate

import (
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/test/expect"
)

func TestAFileThatTheGateMayNotReadIsNamedWithTheWayOut(t *testing.T) {
	for private, want := range map[string]string{".": "slurm.conf", "slurm.conf": "slurm.conf", "nodes.conf": "nodes.conf"} {
		t.Run(private, func(t *testing.T) {
			dir := t.TempDir()
			expect.WriteFile(t, dir+"/slurm.conf", "ClusterName=c\nSlurmctldHost=ctl\nInclude nodes.conf\n")
			expect.WriteFile(t, dir+"/nodes.conf", "")
			for _, name := range []string{"..", ".", "slurm.conf", "nodes.conf"} {
				expect.NoError(t, os.Chmod(dir+"/"+name, 0o755))
			}
			expect.NoError(t, os.Chmod(dir+"/"+private, 0))
			defer func() { expect.NoError(t, os.Chmod(dir, 0o755)) }()

			reasons := make(chan api.Reason)
			go func() {
				// Root reads anything. The thread stays locked, so it ends with this goroutine.
				runtime.LockOSThread()
				_ = syscall.Setfsuid(65532) // Any other user stays who they are.
				reasons <- read(options{Config: dir + "/slurm.conf"}).reason
			}()
			reason := <-reasons
			expect.Equal(t, "the cause", reason.Cause, api.Unreadable)
			expect.Equal(t, "the target", reason.Target, dir+"/"+want)
			expect.Contains(t, reason.Message, "may not read", "runAsUser")
		})
	}
}

func TestAFaultBesideSlurmConfShutsTheGateOnlyOfADaemonThatReadsIt(t *testing.T) {
	dir := t.TempDir()
	expect.WriteFile(t, dir+"/slurm.conf", "ClusterName=c\nSlurmctldHost=ctl\nNodeName=a\nPartitionName=p\nTopologyPlugin=topology/tree\n")
	expect.WriteFile(t, dir+"/cgroup.conf", "KeyOfTheFuture=1\n")
	expect.WriteFile(t, dir+"/topology.conf", "SwitchName=top Switches=leaf\n")
	expect.Equal(t, "a login Pod", read(options{Config: dir + "/slurm.conf", Role: slurm.Login}).reason, ready)

	controller := options{Config: dir + "/slurm.conf", Role: slurm.Controller}
	shut := read(controller)
	expect.Equal(t, "the cause", shut.reason.Cause, api.Invalid)
	expect.Contains(t, shut.reason.Message, `topology.conf:1: the switch "top" has the child "leaf"`)

	expect.WriteFile(t, dir+"/topology.conf", "SwitchName=top Nodes=a\n")
	expect.Equal(t, "the edit is noticed", shut.stale(), true)
	open := read(controller)
	expect.Equal(t, "the reason", open.reason, ready)
	expect.Contains(t, strings.Join(open.warnings, "\n"), `cgroup.conf:1: no Slurm release has the key "KeyOfTheFuture"`)
}
