package e2e

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

// TestAClusterOfTheLastReleaseIsUpgradedUnderJobs runs alone, because it replaces the installation.
func TestAClusterOfTheLastReleaseIsUpgradedUnderJobs(t *testing.T) {
	switchTo(t, sandbox.Installation{Released: true}, sandbox.Release)
	s := newSite(t, "upgrade", mainSuite, sandbox.CPUNode)
	s.sleepers, s.annotations = 2, "slurm.manage-node: 'true'\n        slurm.drain-timeout: 24h"
	// These are the lines that the release's manual asks for.
	s.start(2, "ResumeProgram=/bin/true", "SuspendProgram=/bin/true", "ResumeTimeout=600", "SuspendTime=1000000000",
		"SlurmctldParameters=power_save_interval=0", "PrologSlurmctld="+api.WaitForNodesPath)
	defer s.stop()
	defer func() {
		if t.Failed() {
			s.describe()
		}
	}()
	// The release gave this worker two more containers.
	const options = "slurm.manage-node: 'true', slurm.drain-timeout: 1h"
	s.startBareWorker("plain", options, "command: [slurmd, -DZ]")
	expect.Contains(t, s.podIs("plain", api.StateIdle).Spec.InitContainers[1].Name, "slurm-keep-node")
	jobs := []job{s.startBatchJob(bothWorkers), s.startInteractiveJob("plain"), s.startBatchJob("burst-0")}
	s.slurm("scontrol update NodeName=worker-1,plain State=DRAIN Reason=fan")
	queued := s.slurm("sbatch --parsable --chdir=/tmp --nodelist=worker-1 --wrap true")
	before := []*corev1.Pod{s.podIs("worker-0", api.StateBusy), s.podIs("worker-1", api.StateDraining)}

	// The old worker controller begins the rollout, and the new one ends it.
	switchTo(t, sandbox.Installation{}, "dev")
	s.kubectl("rollout restart statefulset worker")
	s.nodeIs("worker-0", "drng/slurmgate: its Pod is to be updated")
	s.kubectl("delete pod controller-0")
	s.podWhere("worker-1", func(pod *corev1.Pod) bool { return conditionOf(pod, api.Held).Reason == string(api.HeldByAdmin) })
	s.kubectl("rollout restart statefulset burst")
	s.kubectl("delete pod plain --wait=false")
	s.explains("plain", "Terminating", jobs[1].id)
	for _, j := range jobs {
		j.complete()
	}
	for i, state := range []api.WorkerState{api.StateIdle, api.StateDrained} {
		expect.Equal(t, "process 1", s.replaced(before[i], state).Spec.Containers[0].Command[1], api.AgentCommand)
	}
	s.kubectl("wait --for=delete --timeout=3m pod/plain")
	s.startBareWorker("plain", options, "command: [slurmd, -DZ]")
	s.podWhere("plain", kube.IsReady)
	s.eventually("plain,worker-1/fan", "sinfo --noheader --partition=all --states=drained --format=%N/%E")
	s.slurm("scontrol update NodeName=worker-1 State=RESUME")
	s.eventually("COMPLETED/worker-1", "squeue --noheader --states=all --format=%T/%N --jobs="+queued)
	s.allSleep("burst-[0-1]")
	expect.Equal(t, "a job on an elastic worker", s.slurm("srun --nodelist=burst-1 hostname"), "burst-1")
}

// switchTo returns once every replica of the webhook runs an image with a tag, and injects that.
func switchTo(t *testing.T, installation sandbox.Installation, tag string) {
	t.Helper()
	expect.NoError(t, box.Install(t.Context(), installation))
	n := system(t)
	n.until(func() error {
		images := n.kubectl("get pods " + webhookPods + " --output=jsonpath={.items[*].spec.containers[0].image}")
		pod, err := namespace{t, "default"}.dryRun(podYAML("p", "slurm.role: accounting", "", ""))
		if err != nil {
			return err
		}
		return unless(images == "localhost/slurmgate:"+tag+" localhost/slurmgate:"+tag && strings.HasSuffix(pod.Spec.InitContainers[0].Image, ":"+tag), images)
	})
	n.kubectl("rollout status deployment slurmgate-webhook")
}
