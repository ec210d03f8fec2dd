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

func TestElasticWorkersLoseNoJobWhenThingsGoWrong(t *testing.T) {
	t.Parallel()
	forSuites(t, func(t *testing.T, suite sandbox.Suite) {
		s := newSite(t, "sleepy", suite, sandbox.CPUNode, sandbox.JetsonNode)
		s.sleepers = 3
		s.start(1)
		defer s.stop()
		s.take(
			step{"a drain for a machine ends when the worker sleeps", site.sleepOffAMachineFault},
			step{"a job that wakes a worker runs elsewhere if that is scaled away", site.scaleInAWakingWorker},
			step{"another cluster in the namespace has its own workers", site.shareTheNamespace},
			step{"a rollout of a template that crashes halts at the first worker", site.rollOutACrash},
		)
	})
}

func (s site) sleepOffAMachineFault() {
	j := s.startBatchJob("burst-0")
	s.slurm("scontrol update NodeName=burst-0 State=DRAIN Reason='Epilog error'")
	j.complete()
	s.allSleep("burst-[0-2]")
}

func (s site) scaleInAWakingWorker() {
	// Its own scheduling gate keeps the Pod waking.
	s.kubectl("patch statefulset burst --patch", `{"spec":{"template":{"spec":{"schedulingGates":[{"name":"example.com/slow"}]}}}}`)
	s.kubectl("wait statefulset burst --timeout=3m --for=jsonpath={.status.updatedReplicas}=3")
	s.allSleep("burst-[0-2]")
	id := s.slurm(`scontrol update NodeName=worker-0 State=DRAIN Reason=test
		sbatch --parsable --no-requeue --chdir=/tmp --exclude=burst-[0-1] --wrap true`)
	s.hasEvent("burst-2", "Waking", "for job "+id)
	s.kubectl("scale statefulset burst --replicas=2")
	s.slurm("scontrol update NodeName=worker-0 State=RESUME")
	s.eventually("COMPLETED/worker-0", "squeue --noheader --states=all --format=%T/%N --jobs="+id)
	expect.Contains(s.t, s.slurm("scontrol show job "+id), "Requeue=0")
	s.kubectl("patch statefulset burst --patch", `{"spec":{"template":{"spec":{"schedulingGates":null}}}}`)
	s.allSleep("burst-[0-1]")
}

// shareTheNamespace copies the controller and the elastic workers under other names.
func (s site) shareTheNamespace() {
	rename := strings.NewReplacer("ClusterName=demo", "ClusterName=other", "slurm-conf", "other-conf", "controller", "other", "burst", "guest")
	s.kubectl("create configmap other-conf", "--from-literal=slurm.conf="+rename.Replace(s.kubectl("get configmap slurm-conf --output=jsonpath={.data.slurm\\.conf}")),
		"--from-literal=auth.conf="+s.kubectl("get configmap slurm-conf --output=jsonpath={.data.auth\\.conf}"),
		"--from-literal=cgroup.conf="+s.kubectl("get configmap slurm-conf --output=jsonpath={.data.cgroup\\.conf}"))
	s.apply("{apiVersion: v1, kind: Service, metadata: {name: other}, spec: {selector: {app: other-0}, publishNotReadyAddresses: true, ports: [{port: 6817}]}}")
	s.apply(podYAML("other-0", "slurm.role: controller, slurm.config: other-conf, slurm.manage-workers: 'true', "+s.auth.String(),
		"image: "+s.suite.Image()+", command: [slurmctld, -D]", "serviceAccountName: slurm-workers"))
	s.apply(strings.Replace(s.elasticYAML("guest", "", ""), "slurm-conf", "other-conf", 1))
	guest := s.podIs("guest-0", api.StateAsleep)
	s.podWhere("other-0", kube.IsReady)
	expect.EventuallyEqual(s.t, "the other cluster's nodes", func() string { return s.shell("other-0", "sinfo --noheader --partition=all --format=%N") }, "guest-0")

	j := s.startBatchJob("burst-0")
	j.complete()
	expect.Equal(s.t, "this cluster's nodes", s.slurm("sinfo --noheader --partition=all --format=%N"), "burst-[0-1],worker-0")
	expect.Equal(s.t, "the other cluster's Pod", s.podIs("guest-0", api.StateAsleep).UID, guest.UID)
	s.kubectl("delete --wait=false statefulset/guest pod/other-0")
}

func (s site) rollOutACrash() {
	j := s.startBatchJob("burst-0")
	good := s.podIs("burst-0", api.StateBusy)
	s.kubectl("patch statefulset burst --type=json --patch", `[{"op":"replace","path":"/spec/template/spec/containers/0/command","value":["false"]}]`)
	s.hasEvent("burst", "RolloutHalted", "the new Pod burst-1 fails (ContainerFailing)")
	s.podWhere("burst-0", func(pod *corev1.Pod) bool { return conditionOf(pod, api.Outdated).Reason == string(api.UpdateHalted) })
	s.explains("statefulset/burst", "RolloutHalted", "burst-1")
	expect.Equal(s.t, "the last good worker", s.podIs("burst-0", api.StateBusy).UID, good.UID)
	j.complete()
}

func conditionOf(pod *corev1.Pod, kind api.Condition) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if api.Condition(c.Type) == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}
