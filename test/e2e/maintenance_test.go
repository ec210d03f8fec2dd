package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

// TestMaintenance runs alone, because it cordons Nodes and stops slurmgate. Each Slurm release has a Node of its own.
func TestMaintenance(t *testing.T) {
	sites := make([]site, len(suites))
	t.Run("on", func(t *testing.T) {
		for i, suite := range suites {
			t.Run(string(suite), func(t *testing.T) {
				t.Parallel()
				sites[i] = newSite(t, "site", suite, []string{sandbox.CPUNode, sandbox.JetsonNode}[i]).start(2)
				sites[i].take(
					step{"a cordon drains, and undoing it spares an admin's drain", site.cordon},
					step{"kubectl drain loses no job", site.drainMachine},
				)
			})
		}
	})
	if !t.Failed() {
		t.Run("a Pod drains with slurmgate down, and waits for slurmctld", func(t *testing.T) { deleteDuringOutage(t, sites) })
	}
	for _, s := range sites {
		if s.name != "" {
			s.in(t).stop()
		}
	}
}

func TestRolloutsAndScaling(t *testing.T) {
	t.Parallel()
	forSuites(t, func(t *testing.T, suite sandbox.Suite) {
		s := newSite(t, "rollout", suite, sandbox.JetsonNode).start(2)
		defer s.stop()
		s.take(
			step{"a rollout loses no job, and a crash of the worker controller stops nothing", site.rollOut},
			step{"a scale-in loses no job, and leaves no record", site.scaleIn},
			step{"a rollout of invalid workers halts at the first", site.rollOutInvalid},
			step{"a rollout of an image that is missing halts at the first", site.rollOutMissingImage},
		)
	})
}

const bothWorkers = "worker-0,worker-1"

func (s site) cordon() {
	pod := s.podIs("worker-0", api.StateIdle)
	expect.Contains(s.t, s.kubectl(inLogin+"scontrol show node worker-0"), fmt.Sprintf("Comment=slurmgate: pod=%s/worker-0 uid=%s node=%s", s.name, pod.UID, s.machines[0]))
	s.kubectl(inLogin + "scontrol update NodeName=worker-1 State=DRAIN Reason=fan")
	s.podIs("worker-1", api.StateDrained)
	s.shows("worker-1 +" + s.machines[0] + " +drained .*fan")
	s.explains("worker-1", "WorkerDrained", "fan", "an admin", "scontrol update NodeName=worker-1 State=RESUME")

	start := time.Now()
	s.kubectl("cordon " + s.machines[0])
	s.nodeIs("worker-0", "drain/slurmgate: its Kubernetes Node is cordoned")
	s.t.Log("from the cordon until sinfo showed the drain:", time.Since(start).Round(100*time.Millisecond))
	s.podIs("worker-0", api.StateDrained)
	s.hasEvent("worker-0", "Drained", "cordoned")
	s.explains("worker-0", "WorkerDrained", "kubectl uncordon "+s.machines[0])
	s.kubectl("uncordon " + s.machines[0])
	s.nodeIs("worker-0", "idle/none")
	s.nodeIs("worker-1", "drain/fan")
	s.kubectl(inLogin + "scontrol update NodeName=worker-1 State=RESUME")
	s.podIs("worker-1", api.StateIdle)
}

// withJobs runs a batch job and an interactive one on both workers, and ends them once disturb returns.
func (s site) withJobs(disturb func(batch job)) (before [2]*corev1.Pod) {
	batch, interactive := s.startBatchJob(bothWorkers), s.startInteractiveJob(bothWorkers)
	for i := range before {
		before[i] = s.podIs(fmt.Sprint("worker-", i), api.StateBusy)
		expect.Equal(s.t, "Karpenter's mark", before[i].Annotations["karpenter.sh/do-not-disrupt"], "true")
	}
	disturb(batch)
	batch.complete()
	interactive.complete()
	return before
}

func (s site) drainMachine() {
	drained := make(chan error, 1)
	before := s.withJobs(func(batch job) {
		go func() {
			_, err := s.try("", "drain "+s.machines[0]+" --delete-emptydir-data --pod-selector=site="+s.name)
			drained <- err
		}()
		for _, pod := range strings.Split(bothWorkers, ",") {
			s.logs(pod, "slurm", "waiting for the node's jobs to end: job ")
			s.podIs(pod, api.StateDraining)
		}
		s.explains("worker-0", "Terminating", "it waits for job ", batch.id)
	})
	expect.NoError(s.t, <-drained)
	s.kubectl("uncordon " + s.machines[0])
	for _, old := range before {
		expect.Equal(s.t, "Karpenter's mark on an idle Pod", s.replaced(old, api.StateIdle).Annotations["karpenter.sh/do-not-disrupt"], "")
	}
}

func (s site) rollOut() {
	before := s.withJobs(func(job) {
		expect.NoError(s.t, s.killWorkerController())
		s.kubectl("rollout restart statefulset worker")
		// Side by side, and before either Pod is deleted.
		s.nodeIs(bothWorkers, "drng/slurmgate: its Pod is to be updated")
		expect.Equal(s.t, "the Pod is terminating", s.podIs("worker-0", api.StateDraining).DeletionTimestamp != nil, false)
	})
	for _, old := range before {
		s.replaced(old, api.StateIdle)
	}
	status := s.podWhere("controller-0", kube.IsReady).Status
	for _, container := range append(status.InitContainerStatuses, status.ContainerStatuses...) {
		expect.Equal(s.t, "restarts of "+container.Name, container.RestartCount, 0)
	}
}

func (s site) scaleIn() {
	s.withJobs(func(job) {
		s.kubectl("scale statefulset worker --replicas=1")
		s.nodeIs("worker-1", "drng/slurmgate: its Pod is terminating")
	})
	s.eventually("worker-0", "sinfo --noheader --partition=all --format=%N --nodes="+bothWorkers)
	s.nodeIs("worker-0", "idle/none")
}

func (s site) servesTheMetricsOfTheAlerts() {
	served := s.kubectl("get --raw=/api/v1/namespaces/" + s.name + "/pods/controller-0:6816/proxy/metrics")
	for _, name := range documentedMetrics(s.t) {
		// Those of wake-ups have series only where there are elastic workers, and those of machines only with a fault or a notice.
		if strings.HasPrefix(name, workersMetrics) && !regexp.MustCompile("wakeups|unhealthy_since|maintenance").MatchString(name) {
			expect.Contains(s.t, served, "\n"+name)
		}
	}
}

func (s site) rollOutInvalid() {
	const patch = `[{"op":"add","path":"/spec/template/spec/containers/0/args","value":["--conf",%q]},
		{"op":"replace","path":"/spec/template/metadata/annotations/slurm.max-unavailable","value":"1"}]`
	s.kubectl("scale statefulset worker --replicas=2")
	first, second := s.podIs("worker-1", api.StateIdle), s.podIs("worker-0", api.StateIdle)
	s.kubectl("patch statefulset worker --type=json --patch", fmt.Sprintf(patch, "RealMemory=99999999"))
	invalid := s.replaced(first, api.StateInvalid)
	why := "Low RealMemory"
	if s.suite == sandbox.Slurm2205 {
		why = "slurmctld's log says why"
	}
	s.hasEvent("worker", "RolloutHalted", "worker-1 fails (Invalid): "+why)
	// That is what stops a RollingUpdate.
	s.hasEvent("worker-1", "Unhealthy")
	s.explains("worker-1", "WorkerInvalid", why)
	s.doctorSays("these workers are invalid, and take no jobs: " + s.name + "/worker-1")
	s.servesTheMetricsOfTheAlerts()
	expect.Equal(s.t, "the invalid worker is ready", kube.IsReady(s.podIs("worker-1", api.StateInvalid)), false)
	expect.Equal(s.t, "the other worker", s.podIs("worker-0", api.StateIdle).UID, second.UID)

	s.kubectl("patch statefulset worker --type=json --patch", fmt.Sprintf(patch, "Weight=2"))
	s.replaced(invalid, api.StateIdle)
	s.replaced(second, api.StateIdle)
}

func (s site) rollOutMissingImage() {
	first, second := s.podIs("worker-1", api.StateIdle), s.podIs("worker-0", api.StateIdle)
	s.kubectl("set image statefulset worker slurm=localhost/absent:1")
	s.replaced(first, api.StateFailed)
	expect.Eventually(s.t, "worker-1 fails (ImageNotPulled)", func() string { return s.kubectl("get events --field-selector=reason=RolloutHalted") })
	s.shows("worker-1 +" + s.machines[0] + " +failed .*Image")
	expect.Equal(s.t, "the other worker", s.podIs("worker-0", api.StateIdle).UID, second.UID)
}

func deleteDuringOutage(t *testing.T, sites []site) {
	each := func(do func(i int, s site)) {
		for i, s := range sites {
			do(i, s.in(t))
		}
	}
	jobs, pods := make([]job, len(sites)), make([]*corev1.Pod, len(sites))
	each(func(i int, s site) {
		jobs[i], pods[i] = s.startBatchJob(bothWorkers), s.podIs("worker-0", api.StateBusy)
	})
	system(t).kubectl("scale deployment slurmgate-webhook slurmgate-cluster-source --replicas=0")
	each(func(_ int, s site) { s.kubectl("scale statefulset controller --replicas=0") })
	each(func(_ int, s site) {
		s.kubectl("wait --for=delete --timeout=3m pod/controller-0")
		s.kubectl("delete pod worker-0 --wait=false")
	})
	each(func(_ int, s site) { s.logs("worker-0", "slurm", "[reason=Jobs/Unreachable]") })

	system(t).kubectl("scale deployment slurmgate-webhook slurmgate-cluster-source --replicas=2")
	waitForReplicas(t, 2)
	expect.NoError(t, box.WaitForWebhook(t.Context()))
	each(func(_ int, s site) { s.kubectl("scale statefulset controller --replicas=1") })
	each(func(i int, s site) {
		s.nodeIs("worker-0", "drng/slurmgate: its Pod is terminating")
		jobs[i].complete()
	})
	each(func(i int, s site) { s.replaced(pods[i], api.StateIdle) })
}
