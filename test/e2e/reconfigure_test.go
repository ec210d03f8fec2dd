package e2e

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

func TestEditingSlurmConf(t *testing.T) {
	t.Parallel()
	forSuites(t, func(t *testing.T, suite sandbox.Suite) {
		s := newSite(t, "edit", suite, sandbox.H100Node).start(1)
		defer s.stop()
		defer func() {
			if t.Failed() {
				t.Log(s.log("controller-0", api.WorkersName), s.log("worker-0", "slurm"))
			}
		}()
		running := s.startBatchJob("worker-0")
		original := s.kubectl("get configmap slurm-conf --output", `jsonpath={.data.slurm\.conf}`) + "\n"
		// Only slurmd acts on SlurmdDebug, so its status shows whether it has read the new file.
		good := original + "PartitionName=new Nodes=ALL\nSlurmdDebug=verbose\n"

		start := time.Now()
		s.setSlurmConf(good)
		s.eventually("new", "sinfo --noheader --partition=new --format=%R")
		inController := time.Since(start).Round(100 * time.Millisecond)
		expect.Eventually(t, "Slurmd Debug = 4", func() string {
			status, _ := s.try("", "exec worker-0 --container=slurm -- scontrol show slurmd")
			return strings.Join(strings.Fields(status), " ")
		})
		t.Log("from the edit until slurmctld had it:", inController, "and slurmd:", time.Since(start).Round(100*time.Millisecond))
		s.hasEvent("slurm-conf", string(api.Reconfigured), "slurm.conf")
		t.Log("the edit began at", start.UTC().Format(time.RFC3339Nano), "and the last annotation was at", s.podIs("worker-0", api.StateBusy).Annotations[api.RefreshAnnotation])
		s.eventually("worker-0", "srun --overlap --jobid="+running.id+" hostname")

		// The webhook would refuse this one under slurm.check: strict.
		s.kubectl("annotate configmap slurm-conf slurm.check-")
		s.setSlurmConf("KillWait=soon\n" + good)
		s.hasEvent("slurm-conf", string(api.ConfigInvalid), "/etc/slurm/slurm.conf:1:", "KillWait")
		s.setSlurmConf("SlurmdPort=7000\n" + good)
		s.hasEvent("slurm-conf", string(api.RestartNeeded), "SlurmdPort (/etc/slurm/slurm.conf:1)", "every worker")
		s.setSlurmConf(good)
		s.hasEvent("slurm-conf", string(api.ConfigInEffect))

		running.complete()
		s.eventually("worker-0", "srun --partition=new --nodelist=worker-0 hostname")
		expect.Equal(t, "the reconfigures", strings.Count(s.log("controller-0", api.WorkersName), "is reconfigured for"), 1)
		expect.Equal(t, "the restarts", s.kubectl("get pods controller-0 worker-0 --output=jsonpath={.items[*].status.containerStatuses[*].restartCount}"), "0 0")
	})
}

func (s site) setSlurmConf(content string) {
	s.t.Helper()
	patch, err := json.Marshal(map[string]map[string]string{"data": {"slurm.conf": content}})
	expect.NoError(s.t, err)
	s.kubectl("patch configmap slurm-conf --patch", string(patch))
}
