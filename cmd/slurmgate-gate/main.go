// Command slurmgate-gate holds a Pod back until its Slurm cluster can take it.
// Under the name run-slurmd it starts a worker, and as wait-for-nodes it is a PrologSlurmctld.
package main

import (
	"context"
	"os"
	"path/filepath"
	"runtime"

	"github.com/slurmgate/slurmgate/internal/agent"
	"github.com/slurmgate/slurmgate/internal/agent/launch"
	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/gate"
	"github.com/slurmgate/slurmgate/internal/lowmem"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
)

// The first thread stays with main. The kernel shows that thread's name and user as the process's, and the agent changes both in other threads.
func init() { runtime.LockOSThread() }

func main() {
	// run-slurmd becomes another program, which must not inherit what lowmem sets.
	switch launcher := launch.Local(); {
	case filepath.Base(os.Args[0]) == api.RunSlurmd:
		launcher.Log.Fatal(launcher.Run(os.Args[1:]))
	case filepath.Base(os.Args[0]) == api.WaitForNodes:
		// slurmctld gives its scripts no PATH. Any exit code but 0 would fail the job.
		_ = os.Setenv("PATH", "/usr/local/bin:/usr/bin:/bin:/opt/slurm/bin")
		agent.WaitForNodes(context.Background(), scontrol.Local, os.Getenv("SLURM_JOB_NODELIST"), agent.CallWorkerController)
		return
	}
	lowmem.Main(gate.Run)
}
