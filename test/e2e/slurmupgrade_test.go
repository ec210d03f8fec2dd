package e2e

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

// TestJobsSurviveAnUpgradeOfSlurm goes from 24.11 to 26.05, with accounting and a backup controller.
func TestJobsSurviveAnUpgradeOfSlurm(t *testing.T) {
	if !slices.Contains(ownershipSuites, sandbox.Slurm2411) || !slices.Contains(ownershipSuites, sandbox.SlurmLatest) {
		t.Skip("this needs both releases")
	}
	s := newChartSite(t, "release", sandbox.Slurm2411, "database-slurmdbd-0")
	older, newer := sandbox.Slurm2411.FullImage(), sandbox.SlurmLatest.FullImage()
	for _, suite := range ownershipSuites {
		expect.NoError(t, box.LoadFullImage(t.Context(), suite, sandbox.H100Node, sandbox.JetsonNode))
	}
	defer s.stop()
	upgrade := func(s site, image string, more ...string) {
		s.helm(installChart, append([]string{"image: " + image, fastQueue, "common: {podSpec: {" + affinityTo(sandbox.H100Node+", "+sandbox.JetsonNode) + "}}",
			"{accounting: {enabled: true}, controller: {backup: true}, pools: {worker: {replicas: 2}}}"}, more...)...)
	}
	runs := func(s site, pod, image string) {
		s.podWhere(pod, func(pod *corev1.Pod) bool { return pod.Spec.Containers[0].Image == image && kube.IsReady(pod) })
	}
	upgrade(s, older)
	s.podIs("worker-0", api.StateIdle)
	s.podIs("worker-1", api.StateIdle)
	running := s.startBatchJob("worker-0")
	queued := s.slurm("sbatch --parsable --hold --chdir=/tmp --wrap true")
	hasBothJobs := func(s site) {
		s.eventually("RUNNING", "squeue --noheader --format=%T --jobs="+running.id)
		s.eventually("PENDING", "squeue --noheader --format=%T --jobs="+queued)
	}
	s.take(
		step{"a worker does not start ahead of its controller", func(s site) {
			upgrade(s, older, "pools: {worker: {container: {image: '"+newer+"'}}}")
			s.explains("worker-1", "UpgradeHeld", "upgrade the controller first")
		}},
		step{"a controller does not start ahead of slurmdbd", func(s site) {
			upgrade(s, older, "controller: {container: {image: '"+newer+"'}}")
			s.explains("controller-1", "UpgradeHeld", "the primary controller has yet to convert the state")
			s.explains("controller-0", "UpgradeHeld", "slurmdbd must have Slurm 26.05 first, and refuses")
			s.doctorSays("failed   upgrade")
		}},
		step{"going back resumes with all jobs", func(s site) {
			upgrade(s, older)
			runs(s, "controller-0", older)
			hasBothJobs(s)
			s.podIs("worker-1", api.StateIdle)
		}},
		step{"one helm upgrade takes all along", func(s site) {
			upgrade(s, newer)
			for _, pod := range []string{"slurmdbd-0", "controller-0", "controller-1", "login-0", "worker-1"} {
				runs(s, pod, newer)
			}
			hasBothJobs(s)
			s.doctorSays("controller-0 is active, and the backup controller-1 stands by")
			expect.Contains(s.t, s.inWorker("controller-0", "ls /var/lib/slurm/slurmctld/slurmgate-state-of-24.11"), "job_state", "hash.")
			expect.Equal(s.t, "the busy worker's image", s.podIs("worker-0", api.StateDraining).Spec.Containers[0].Image, older)
		}},
		step{"neither daemon is downgraded", func(s site) {
			upgrade(s, newer, "{controller: {container: {image: '"+older+"'}}, accounting: {container: {image: '"+older+"'}}}")
			s.explains("slurmdbd-0", "UpgradeHeld", "database is from Slurm 26.05, and this image has 24.11")
			s.explains("controller-0", "UpgradeHeld", "state is from Slurm 26.05, and this image has 24.11", "slurm.upgrade: force")
			upgrade(s, newer)
			runs(s, "controller-0", newer)
			hasBothJobs(s)
		}},
		step{"both jobs complete, and are in the accounts", func(s site) {
			s.inWorker("worker-0", "touch /tmp/end-"+running.id)
			s.slurm("scontrol release " + queued)
			s.eventually("COMPLETED\nCOMPLETED", "sacct --allocations --noheader --parsable2 --format=state --jobs="+running.id+","+queued)
			runs(s, "worker-0", newer)
			for _, pod := range []string{"controller-0", "slurmdbd-0"} {
				expect.Equal(s.t, "the guard's warnings in "+pod, strings.Count(s.log(pod, "slurm"), "nothing guards"), 0)
			}
		}},
	)
}
