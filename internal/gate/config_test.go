package gate

import (
	"os"
	"runtime"
	"syscall"
	"testing"

	"github.com/slurmgate/slurmgate/internal/api"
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
