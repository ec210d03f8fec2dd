package e2e

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

// editing is a site with a job that every edit must leave alone.
type editing struct {
	running job
	// good is the slurm.conf that is in effect.
	good string
}

func TestEditingSlurmConf(t *testing.T) {
	t.Parallel()
	forSuites(t, func(t *testing.T, suite sandbox.Suite) {
		s := newSite(t, "edit", suite, sandbox.H100Node).start(1)
		defer s.stop()
		s.shows("ConfigMap .*/slurm-conf: version .* is in effect")
		e := &editing{s.startBatchJob("worker-0"), s.slurmConf()}
		s.take(
			step{"a good edit is one reconfigure", e.editWell},
			step{"a bad edit is refused, or reaches nothing", e.editBadly},
			step{"an edit that would end a job waits for it", e.renameAPartition},
			step{"slurmctld comes back from an edit that it dies of", e.breakAScript},
			step{"deleting the ConfigMap takes no files away", e.deleteTheConfigMap},
			step{"the job has lived through it all", func(s site) {
				e.running.site = s
				e.running.complete()
			}},
		)
	})
}

func (e *editing) editWell(s site) {
	// Only slurmd acts on SlurmdDebug, so its status shows whether it has read the new file.
	e.good += "PartitionName=new Nodes=ALL PriorityTier=0\nInclude debug.conf\n"
	start := time.Now()
	expect.NoError(s.t, s.edit("slurm.conf", e.good, "debug.conf", "SlurmdDebug=verbose\n"))
	s.eventually("new", "sinfo --noheader --partition=new --format=%R")
	inController := time.Since(start).Round(100 * time.Millisecond)
	expect.Eventually(s.t, "Slurmd Debug = 4", func() string {
		status, _ := s.try("", "exec worker-0 --container=slurm -- scontrol show slurmd")
		return strings.Join(strings.Fields(status), " ")
	})
	s.t.Log("from the edit until slurmctld had it:", inController, "and slurmd:", time.Since(start).Round(100*time.Millisecond))
	s.hasEvent("slurm-conf", string(api.Reconfigured), "slurm.conf")
	s.eventually("worker-0", "srun --overlap --jobid="+e.running.id+" hostname")
	expect.Equal(s.t, "the reconfigures", strings.Count(strings.ToLower(s.log("controller-0", "slurm")), "processing reconfiguration request"), 1)
	expect.Equal(s.t, "the restarts", s.kubectl("get pods controller-0 worker-0 --output=jsonpath={.items[*].status.containerStatuses[*].restartCount}"), "0 0")
}

func (e *editing) editBadly(s site) {
	bad := []string{"slurm.conf", "KilWait=31\nTopologyPlugin=topology/tree\n" + e.good, "topology.conf", "SwitchName=top Switches=absent\n"}
	expect.ErrorContains(s.t, s.edit(bad...), "slurm.conf:1", `did you mean "KillWait"?`, "topology.conf:1")
	s.kubectl("annotate configmap slurm-conf slurm.check=warn")
	expect.NoError(s.t, s.edit(bad...))
	s.hasEvent("slurm-conf", string(api.ConfigInvalid), "/etc/slurm/slurm.conf:1:", "KillWait")
	s.shows(`  Version .* waits \(ConfigInvalid\)`)
	// kubectl can wait forever for the second of two Pods, if its StatefulSet replaces it just then.
	s.kubectl("delete pod login-0")
	s.kubectl("delete pod controller-0")
	e.expectGoodFiles(s, "topology.conf")
	// The check cannot know where an address leads.
	expect.NoError(s.t, s.edit("slurm.conf", e.good+"SlurmctldAddr=nowhere.invalid\n", "topology.conf", ""))
	s.shows(`  Version .* waits \((ConfigInvalid\).*with it|WaitingForJobs)`)
	expect.NoError(s.t, s.edit("slurm.conf", e.good))
	s.hasEvent("slurm-conf", string(api.ConfigInEffect))
}

// expectGoodFiles also checks that a file is absent.
func (e *editing) expectGoodFiles(s site, absent string) {
	for _, pod := range []string{"controller-0", "login-0", "worker-0"} {
		s.podWhere(pod, kube.IsReady)
		s.refreshVolumes(pod)
		expect.Eventually(s.t, "{"+strings.TrimSpace(e.good)+"}", func() string {
			files, _ := s.try("", "exec "+pod+" --container=slurm -- sh -c", "cd /etc/slurm; cat slurm.conf; ls "+absent+" 2>/dev/null; true")
			return "{" + files + "}"
		})
	}
	s.eventually("RUNNING", "squeue --noheader --format=%T --jobs="+e.running.id)
}

func (e *editing) renameAPartition(s site) {
	queued := s.slurm("sbatch --parsable --partition=new --hold --chdir=/tmp --wrap true")
	// squeue shows only the partition that this job runs in.
	both := job{site: s, name: "both"}
	s.kubectl(inLogin+"sbatch --no-requeue --time=60 --chdir=/tmp --job-name=both --partition=all,new --wrap", "srun sh -c '"+jobScript+"'")
	both = both.running()
	e.good = strings.Replace(e.good, "PartitionName=new", "PartitionName=newer", 1)
	expect.NoError(s.t, s.edit("slurm.conf", e.good))
	s.hasEvent("slurm-conf", string(api.WaitingForJobs), "new", queued)
	s.slurm("scancel " + queued)
	s.eventually("newer/up", "sinfo --noheader --partition=newer --format=%R/%a")
	s.eventually("CANCELLED", "squeue --noheader --states=all --format=%T --jobs="+queued)
	both.complete()
}

func (e *editing) breakAScript(s site) {
	expect.NoError(s.t, s.edit("slurm.conf", e.good+"JobSubmitPlugins=lua\n", "job_submit.lua", "function slurm_job_submit(\n"))
	if s.suite == sandbox.Slurm2205 {
		s.hasEvent("slurm-conf", string(api.RestartNeeded), "JobSubmitPlugins")
	} else {
		s.hasEvent("slurm-conf", string(api.ConfigRolledBack), "job_submit")
	}
	e.expectGoodFiles(s, "job_submit.lua")
	s.eventually("worker-0", "srun --nodelist=worker-0 hostname")
}

func (e *editing) deleteTheConfigMap(s site) {
	s.kubectl("delete configmap slurm-conf")
	s.hasEvent("controller-0", string(api.ConfigMapMissing))
	s.kubectl("delete pod login-0")
	e.expectGoodFiles(s, "job_submit.lua")
}

func (s site) slurmConf() string {
	return s.kubectl("get configmap slurm-conf --output", `jsonpath={.data.slurm\.conf}`) + "\n"
}

// edit sets keys of the ConfigMap, and removes those whose value is empty.
func (s site) edit(pairs ...string) error {
	s.t.Helper()
	data := map[string]*string{}
	for i := 0; i < len(pairs); i += 2 {
		if data[pairs[i]] = &pairs[i+1]; pairs[i+1] == "" {
			data[pairs[i]] = nil
		}
	}
	patch, err := json.Marshal(map[string]map[string]*string{"data": data})
	expect.NoError(s.t, err)
	_, err = s.try("", "patch configmap slurm-conf --type=merge --patch", string(patch))
	return err
}
