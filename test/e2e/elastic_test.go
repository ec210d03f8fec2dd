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

func TestAJobGetsItsGPUsWithNothingTypedAndLeavesAPoolThatCannotGrow(t *testing.T) {
	t.Parallel()
	forSuites(t, func(t *testing.T, suite sandbox.Suite) {
		s := newSite(t, "typed", suite, sandbox.CPUNode, sandbox.JetsonNode)
		s.sleepers = 3
		s.start(0, "NodeSet=strays Feature=elastic-stray", "PartitionName=stray Nodes=strays PriorityTier=2")
		defer s.stop()
		// All come at once, so that Slurm is reconfigured once.
		s.startElastic("h", "slurm.gpu: h100,", "nvidia.com/gpu: 1")
		s.apply(strings.Replace(s.elasticYAML("stray", "slurm.gpu: mi300x,", ""), "spec: {podManagementPolicy", "spec: {replicas: 2, podManagementPolicy", 1))
		s.take(
			step{"a job asks for a type of GPU, and outlasts a reconfigure", site.wakeForAGPU},
			step{"a job of two nodes wakes two, in the pool that can grow", site.leaveAFullPool},
		)
	})
}

func (s site) wakeForAGPU() {
	s.eventually("gpu:h100:1/idle~", "sinfo --noheader --partition=all --nodes=h-0 --format=%G/%t")
	j := job{site: s, name: "gpu"}
	s.kubectl(inLogin+"sbatch --no-requeue --gres=gpu:h100:1 --chdir=/tmp --job-name=gpu --wrap", "srun sh -c 'test $CUDA_VISIBLE_DEVICES = 0 || exit 1; "+jobScript+"'")
	j = j.running()
	expect.Equal(s.t, "the elastic workers that are awake", s.kubectl("get pods --output=name --selector=slurmgate.io/role=worker --field-selector=spec.nodeName!="), "pod/h-0")
	s.slurm("scontrol reconfigure")
	j.complete()
}

// leaveAFullPool writes the Event that Cluster Autoscaler would.
func (s site) leaveAFullPool() {
	s.eventually("stray-[0-1]/idle~", "sinfo --noheader --partition=stray --format=%N/%t")
	s.allSleep("burst-[0-2]")
	id := s.kubectl(inLogin+"sbatch --parsable --no-requeue --nodes=2 --partition=stray,burst --chdir=/tmp --job-name=two --wrap", "srun sh -c '"+jobScript+"'")
	pod := s.podWhere("stray-0", func(pod *corev1.Pod) bool { return !kube.IsAsleep(pod) })
	for _, pod := range []*corev1.Pod{pod, s.podWhere("stray-1", func(pod *corev1.Pod) bool { return !kube.IsAsleep(pod) })} {
		s.apply(fmt.Sprintf(`{apiVersion: v1, kind: Event, metadata: {name: %s}, involvedObject: {kind: Pod, namespace: %s, name: %[1]s, uid: %[3]s},
  type: Normal, reason: NotTriggerScaleUp, source: {component: cluster-autoscaler}, message: "pod didn't trigger scale-up: 1 in backoff after failed scale-up"}`, pod.Name, s.name, pod.UID))
	}
	j := job{site: s, name: "two"}.running()
	expect.Equal(s.t, "the job", j.id+" "+s.slurm("squeue --noheader --name=two --Format=Partition:0/,Requeue:0"), id+" burst/0")
	expect.Equal(s.t, "the workers that are awake", len(strings.Fields(s.awake())), 2)
	s.replaced(pod, api.StateAsleep)
	expect.Contains(s.t, s.slurm("sinfo --noheader --partition=stray --format='%N %E'"), "stray-[0-1] slurmgate: its pool cannot grow : cluster-autoscaler: in backoff after failed scale-up; next try at")
	s.hasEvent("stray", api.WakeFailed, "gets no machine", "in backoff")
	s.explains("stray-1", api.WakeFailed, "its pool cannot grow", "State=RESUME")
	j.complete()

	s.slurm("scontrol update State=RESUME NodeName=stray-[0-1]; sbatch --partition=stray --nodelist=stray-1 --wrap true")
	s.podWhere("stray-1", func(pod *corev1.Pod) bool { return !kube.IsAsleep(pod) })
}

func TestWorkersExistOnlyWhileSlurmNeedsThem(t *testing.T) {
	t.Parallel()
	forSuites(t, func(t *testing.T, suite sandbox.Suite) {
		s := newSite(t, "elastic", suite, sandbox.CPUNode, sandbox.JetsonNode)
		s.sleepers = 4
		s.start(0, "NodeSet=strays Feature=elastic-stray", "PartitionName=stray Nodes=strays SuspendTime=3 ResumeTimeout=5")
		defer s.stop()
		s.take(
			step{"nodes that have never been awake wake after a restart of slurmctld", site.wakeAfterRestart},
			step{"only the nodes of a job wake, and they sleep again", site.wakeAndSleep},
			step{"restarts and a deleted Pod lose no job", site.disturbAwakeWorkers},
			step{"the nodes follow the StatefulSet, and an admin's drain stays", site.followTheSet},
			step{"a Pod that cannot be scheduled sleeps again", site.failToWake},
		)
	})
}

// awake returns the Pods of burst that are behind no gate.
func (s site) awake() string {
	return strings.Join(strings.Fields(s.kubectl("get pods --selector=app=burst --output",
		`go-template={{range .items}}{{$asleep := false}}{{range .spec.schedulingGates}}{{if eq .name "`+api.SleepGate+`"}}{{$asleep = true}}{{end}}{{end}}`+
			`{{if not $asleep}}{{.metadata.name}} {{end}}{{end}}`)), " ")
}

// allSleep waits until the Pods and Slurm agree on that.
func (s site) allSleep(nodes string) {
	s.t.Helper()
	expect.EventuallyEqual(s.t, "the Pods that are awake", s.awake, "")
	s.eventually(nodes+"/idle~", "sinfo --noheader --partition=burst --format=%N/%t")
}

// wakeAfterRestart has a node as it was declared, and one that an admin has resumed.
func (s site) wakeAfterRestart() {
	s.allSleep("burst-[0-3]")
	s.podIs("burst-3", api.StateAsleep)
	s.kubectl(inLogin+"sh -ec", "scontrol update NodeName=burst-2 State=DRAIN Reason=fan; scontrol update NodeName=burst-2 State=RESUME")
	s.kubectl("delete pod controller-0")
	s.podWhere("controller-0", kube.IsReady)
	s.startBatchJob("burst-0,burst-2").complete()
	s.allSleep("burst-[0-3]")
	expect.EventuallyMetric(s.t, s.workerMetrics, wakeups, 2)
}

const wakeups = `slurmgate_workers_wakeups_total{result="success",statefulset="burst"}`

func (s site) wakeAndSleep() {
	s.allSleep("burst-[0-3]")
	s.eventually("elastic,elastic-burst/1/907", "sinfo --noheader --partition=burst --format=%f/%c/%m")
	s.shows("burst-0 +- +asleep")
	s.explains("burst-0", "Asleep")
	s.doctorSays("is known to keep an elastic worker from waking")

	expect.Contains(s.t, s.slurm("scontrol show node burst-3"), "Comment=slurmgate: pod="+s.name+"/burst-3 uid=")

	held := s.kubectl(inLogin+"sbatch --parsable --partition=burst --hold --wrap", "true")
	s.kubectl(inLogin+"sbatch --partition=burst --dependency=afterok:"+held+" --wrap", "true")
	j := s.startBatchJob("burst-1,burst-3")
	expect.Equal(s.t, "the Pods that are awake", s.awake(), "burst-1 burst-3")
	s.hasEvent("burst-3", "Waking", "for job "+j.id)
	j.complete()
	s.kubectl(inLogin + "scancel --state=PENDING --partition=burst")
	s.allSleep("burst-[0-3]")
	expect.Equal(s.t, "an interactive job", s.kubectl(inLogin+"srun --nodelist=burst-1 hostname"), "burst-1")
	expect.EventuallyMetric(s.t, s.workerMetrics, wakeups, 5)
}

func (s site) disturbAwakeWorkers() {
	j := s.startBatchJob("burst-0,burst-2")
	busy := s.podIs("burst-2", api.StateBusy)
	s.kubectl("delete pod burst-0 --wait=false")
	s.podIs("burst-0", api.StateDraining)
	s.kubectl("delete pod controller-0")
	s.podWhere("controller-0", kube.IsReady)
	s.kubectl("rollout restart statefulset burst")
	// The sleeping Pods are updated at once. The terminating one takes the budget of the awake ones.
	s.kubectl("wait statefulset burst --timeout=3m --for=jsonpath={.status.updatedReplicas}=2")
	expect.Equal(s.t, "the busy Pod", s.podIs("burst-2", api.StateBusy).UID, busy.UID)
	j.complete()
	s.allSleep("burst-[0-3]")
	s.kubectl("wait statefulset burst --timeout=3m --for=jsonpath={.status.updatedReplicas}=4")
}

func (s site) followTheSet() {
	j := s.startBatchJob("burst-0")
	s.kubectl(inLogin + "scontrol update NodeName=burst-0 State=DRAIN Reason=fan")
	s.kubectl("delete pod burst-0 --wait=false")
	j.complete()
	s.podWhere("burst-0", func(pod *corev1.Pod) bool { return len(pod.Spec.SchedulingGates) > 0 })
	s.explains("burst-0", "WorkerDrained", "fan")

	s.kubectl("scale statefulset burst --replicas=2")
	s.kubectl("set resources statefulset burst --limits=cpu=2,memory=512Mi")
	s.eventually("burst-0/1/907/fan\nburst-1/2/405/none", "sinfo --noheader --partition=burst --Node --format=%N/%c/%m/%E")
	s.kubectl(inLogin + "scontrol update NodeName=burst-0 State=RESUME")
	s.eventually("burst-[0-1]/2/405", "sinfo --noheader --partition=burst --format=%N/%c/%m")
	s.allSleep("burst-[0-1]")
}

// startElastic makes a StatefulSet of one. annotations end with a comma.
func (s site) startElastic(name, annotations, limits string) {
	s.t.Helper()
	s.apply(s.elasticYAML(name, annotations, limits))
}

func (s site) elasticYAML(name, annotations, limits string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: %s}, spec: {podManagementPolicy: Parallel, updateStrategy: {type: OnDelete},
  selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}, annotations: {%s slurm.elastic: 'true'}},
  spec: {containers: [{name: main, image: "%s", %s, resources: {requests: {cpu: 10m}, limits: {cpu: 1, memory: 1Gi, %s}}, volumeMounts: [{name: gpu, mountPath: /dev/nvidia1}]}],
  volumes: [{name: gpu, hostPath: {path: /dev/null}}]}}}}`, name, bareWorker(s.auth)+annotations, s.suite.Image(), runSlurmd, limits)
}

func (s site) failToWake() {
	s.startElastic("stray", "slurm.gpu: mi300x,", "")
	before := s.podIs("stray-0", api.StateAsleep)
	s.eventually("amd,elastic,elastic-stray,mi300x", "sinfo --noheader --partition=stray --format=%f")
	id := s.kubectl(inLogin+"sbatch --parsable --partition=stray --constraint=mi300x --wrap", "true")
	s.hasEvent("stray", api.WakeFailed, "didn't match Pod's node affinity/selector")
	s.replaced(before, api.StateAsleep)
	s.explains("stray-0", api.WakeFailed, "didn't match Pod's node affinity/selector")
	s.eventually("PENDING", "squeue --noheader --format=%T --jobs="+id)
	s.eventually("idle~", "sinfo --noheader --partition=stray --format=%t")
}
