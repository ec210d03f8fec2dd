package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

func TestTheAgentKeepsSlurmdRunningAndRegistered(t *testing.T) {
	t.Parallel()
	forSuites(t, func(t *testing.T, suite sandbox.Suite) {
		s := newSite(t, "agent", suite, sandbox.CPUNode).start(1)
		defer s.stop()
		s.startBareWorker("script", "", "command: [sh, -ec, 'mkdir /tmp/once; ulimit -n 999; slurmd -DZ; true']")
		s.startBareWorker("entrypoint", "", "args: [slurmd, -DZ]")
		s.podIs("script", api.StateIdle)
		s.podIs("entrypoint", api.StateIdle)
		s.take(
			step{"a job that wants its user's environment runs, and ends no other", site.exportNothing},
			step{"jobs outlive a crash of slurmd", site.crashSlurmd},
			step{"a worker registers again if slurmctld has lost its record", site.loseRecords},
			step{"a container without a command drains, and its next Pod has its own shape", site.replaceWithoutCommand},
			step{"a record is only its own Pod's", site.shareAName},
			step{"a worker on the host's network takes the name and the drain of the last one", site.replaceOnTheHost},
			step{"a worker with the wrong key is explained", site.useWrongKey},
		)
	})
}

func (s site) exportNothing() {
	for _, node := range []string{"worker-0", "script", "entrypoint"} {
		other := s.startBatchJob(node)
		for _, export := range []string{"NONE", "A=1"} {
			// HOME comes only from the user's own environment.
			id := s.slurm("sbatch --parsable --chdir=/tmp --export=" + export + " --nodelist=" + node + ` --wrap 'test "$HOME" = /root && test -z "$LD_PRELOAD"'`)
			s.eventually("COMPLETED/0", "squeue --noheader --states=all --Format=State:0/,RestartCnt:0 --jobs="+id)
		}
		other.complete()
		expect.Equal(s.t, "slurmd has ended on "+node, strings.Contains(s.log(node, slurmContainerOf(node)), "slurmd has ended"), false)
	}
}

func slurmContainerOf(pod string) string {
	if strings.HasPrefix(pod, "worker-") {
		return "slurm"
	}
	return "main"
}

func (s site) crashSlurmd() {
	for _, node := range []string{"worker-0", "script"} {
		container := slurmContainerOf(node)
		jobs := []job{s.startBatchJob(node), s.startInteractiveJob(node)}
		s.kill(node, container, slurmdProcess)
		expect.EventuallyEqual(s.t, "registrations of "+node, func() int { return strings.Count(s.log(node, container), node+" is registered") }, 2)
		for _, j := range jobs {
			j.complete()
		}
		expect.Equal(s.t, "restarts of "+node, kube.SlurmStatus(s.podIs(node, api.StateIdle)).RestartCount, 0)
		s.until(func() error {
			zombies := s.kubectl("exec "+node+" --container="+container+" -- sh -c", "grep -ls '^State:.Z' /proc/[0-9]*/status || true")
			return unless(zombies == "", "the jobs have left zombies: "+zombies)
		})
	}
	expect.Equal(s.t, "the limit that the script has set", s.slurm("srun --nodelist=script --propagate=NONE sh -c 'ulimit -Hn'"), "999")
}

func (s site) loseRecords() {
	s.slurm("scontrol delete NodeName=worker-0,script,entrypoint")
	s.eventually("entrypoint,script,worker-0/idle", "sinfo --noheader --partition=all --format=%N/%t")
	pod := s.podIs("worker-0", api.StateIdle)
	expect.Equal(s.t, "restarts", kube.SlurmStatus(pod).RestartCount, 0)
	expect.Eventually(s.t, "uid="+string(pod.UID), func() string { return s.slurm("scontrol show node worker-0") })
}

func (s site) replaceWithoutCommand() {
	s.podIs("entrypoint", api.StateIdle)
	j := s.startBatchJob("entrypoint")
	// The held job keeps the worker controller from removing the record.
	held := s.slurm("sbatch --parsable --hold --exclude=entrypoint --wrap true")
	s.kubectl("delete pod entrypoint --wait=false")
	s.nodeIs("entrypoint", "drng/slurmgate: its Pod is terminating")
	j.complete()
	s.kubectl("wait --for=delete --timeout=3m pod/entrypoint")
	s.startBareWorker("entrypoint", "", "args: [slurmd, -DZ, --conf, Feature=new]")
	s.eventually("idle/new", "sinfo --noheader --partition=all --format=%t/%f --nodes=entrypoint")
	s.slurm("scancel " + held)
	s.kubectl("delete pod --wait=false entrypoint script")
}

func (s site) shareAName() {
	j := s.startBatchJob("worker-0")
	s.startBareWorker("twin", "", "command: [slurmd, -DZ, -N, worker-0]")
	s.logs("twin", "main", "the name worker-0 belongs to the Pod "+s.name+"/worker-0")
	s.explains("twin", "NameTaken", "give this worker another name")
	s.kubectl("delete pod twin")
	j.complete()
	s.nodeIs("worker-0", "idle/none")
}

// replaceOnTheHost does what a DaemonSet does: each of its Pods has a new name, and the node has the machine's.
func (s site) replaceOnTheHost() {
	node := s.machines[0]
	// Each release of Slurm has a port of its own on the machine. 22.05 can use only SlurmdPort.
	command := fmt.Sprintf("command: [slurmd, -DZ, --conf, Port=%d]", 6900+len(s.suite))
	if s.suite == sandbox.Slurm2205 {
		command = "command: [slurmd, -DZ]"
	}
	start := func(name string) *corev1.Pod {
		s.startBareWorkerWith(name, "", command,
			"hostNetwork: true\ndnsPolicy: ClusterFirstWithHostNet\n"+affinityTo(node))
		return s.podWhere(name, kube.IsReady)
	}
	start("first")
	s.slurm("scontrol update NodeName=" + node + " State=DRAIN Reason=fan")
	s.kubectl("delete pod first")
	second := start("second")
	s.nodeIs(node, "drain/fan")
	expect.Contains(s.t, s.slurm("scontrol show node "+node), "uid="+string(second.UID))
	s.kubectl("delete pod second --wait=false")
}

func (s site) useWrongKey() {
	s.kubectl("create secret generic other", "--from-literal="+s.auth.File+"="+s.auth.NewKey())
	s.apply(podYAML("stranger", "slurm.role: worker, slurm.config: slurm-conf, "+s.auth.Annotation+": other",
		"image: "+s.suite.Image()+", command: [slurmd, -D, -Z]", affinityTo(s.machines[0])))
	s.explains("stranger", "NotRegistered", "the same munge key")
	s.kubectl("delete pod stranger")
}
