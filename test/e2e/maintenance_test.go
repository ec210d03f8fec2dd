package e2e

import (
	"fmt"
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
				sites[i] = newSite(t, "site", suite, []string{sandbox.CPUNode, sandbox.JetsonNode}[i]).start(2, "NodeName=fixed NodeAddr=fixed CPUs=1 State=UNKNOWN")
				for _, step := range []struct {
					name string
					run  func(site)
				}{
					{"a cordon drains, and undoing it spares an admin's drain", site.cordon},
					{"kubectl drain loses no job", site.drainMachine},
					{"a rollout loses no job, and a crash of the worker controller stops nothing", site.rollOut},
					{"a scale-in loses no job, and leaves no record", site.scaleIn},
					{"a static node behind a shell waits for its epilog and runs its own hook", site.deleteStaticWorker},
					{"a dynamic node without manage-node or a shell comes back idle", site.deleteUnmanagedWorker},
					{"a record is only its own Pod's", site.shareAName},
					{"a restart of the keeper ends no job", site.restartKeeper},
					{"a crash of slurmd ends its jobs at once, and the worker comes back", site.crashSlurmd},
					{"a worker with the wrong key is explained", site.useWrongKey},
					{"a rollout of invalid workers halts at the first", site.rollOutInvalid},
				} {
					if !t.Run(step.name, func(t *testing.T) { step.run(sites[i].in(t)) }) {
						t.Log(sites[i].kubectl("get pods --output=wide --show-labels"), "\n", sites[i].log("controller-0", api.WorkersName))
						return
					}
				}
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

func (s site) deleteStaticWorker() {
	s.apply("{apiVersion: v1, kind: Service, metadata: {name: fixed}, spec: {selector: {app: static}, publishNotReadyAddresses: true, ports: [{port: 6818}]}}")
	// The shell is process 1, and passes on no signal. The epilog and the hook each wait for a file.
	const container = `command: [sh, -c, "printf '#!/bin/sh\\nuntil [ -e /tmp/epilog-ends ]; do sleep 0.2; done' >/tmp/epilog; chmod +x /tmp/epilog;
  cp -L /etc/slurm/*.conf /tmp; echo Epilog=/tmp/epilog >>/tmp/slurm.conf; slurmd -Df /tmp/slurm.conf -N fixed; true"],
  lifecycle: {preStop: {exec: {command: [sh, -c, "echo own hook >/proc/1/fd/2; until [ -e /tmp/hook-ends ]; do sleep 0.2; done"]}}}`
	start := func() { s.startBareWorker("static", "slurm.drain-timeout: 1h", container) }
	start()
	s.podIs("static", api.StateIdle)
	j := s.startInteractiveJob("fixed")
	s.kubectl("delete pod static --wait=false")
	s.logs("static", "main", "job "+j.id+", with no time limit")
	s.shell("static", "touch /tmp/end-"+j.id)
	s.eventually("COMPLETING", "squeue --noheader --format=%T --jobs="+j.id)
	expect.Equal(s.t, "its own hook has run during the epilog", strings.Contains(s.log("static", "main"), "own hook"), false)
	s.shell("static", "touch /tmp/epilog-ends")
	s.logs("static", "main", "fixed is drained\nown hook")
	s.eventually("COMPLETED", "squeue --noheader --states=all --format=%T --jobs="+j.id)
	expect.NoError(s.t, <-j.ended)
	s.shell("static", "touch /tmp/hook-ends")
	s.kubectl("wait --for=delete --timeout=3m pod/static")

	start()
	s.podIs("static", api.StateIdle)
	s.shell("static", "touch /tmp/epilog-ends /tmp/hook-ends")
	expect.Equal(s.t, "a job on the replacement", s.kubectl(inLogin+"srun --nodelist=fixed hostname"), "static")
	s.kubectl("delete pod static --timeout=3m")
}

func (s site) deleteUnmanagedWorker() {
	const container = "command: [sh, -c, 'rm /bin/sh /bin/dash /bin/bash; exec slurmd -D -Z']"
	// The held job names the node, which keeps its record from being removed in between.
	s.startBareWorker("plain", "slurm.drain-timeout: 3s", container)
	s.podIs("plain", api.StateIdle)
	s.kubectl(inLogin+"sbatch --hold --job-name=held --nodelist=plain --wrap", "true")
	ended := make(chan error, 1)
	go func() {
		_, err := s.try("", inLogin+"srun --job-name=endless --nodelist=plain sleep 1000")
		ended <- err
	}()
	s.eventually("RUNNING", "squeue --noheader --format=%T --name=endless")
	s.kubectl("delete pod plain --timeout=3m")
	s.eventually("NODE_FAIL", "squeue --noheader --states=all --format=%T --name=endless")
	expect.ErrorContains(s.t, <-ended, "exit code")

	s.startBareWorker("plain", "slurm.drain-timeout: 1h", container)
	s.podIs("plain", api.StateIdle)
	expect.Equal(s.t, "a job on the replacement", s.kubectl(inLogin+"srun --nodelist=plain hostname"), "plain")
	s.kubectl(inLogin + "scancel --name=held")
	s.kubectl("delete pod plain --timeout=3m")
}

// shareAName tries both forms of slurm.manage-node: in containers of its own, and around run-slurmd.
func (s site) shareAName() {
	j := s.startBatchJob("worker-0")
	for container, command := range map[string]string{api.ClearNodeName: "slurmd, -DZ", "main": api.RunSlurmdPath} {
		s.startBareWorker("twin", "slurm.manage-node: 'true'", "command: ["+command+", -N, worker-0]")
		s.logs("twin", container, "the name worker-0 belongs to the Pod "+s.name+"/worker-0")
		s.explains("twin", "NameTaken", "give this worker another name")
		s.kubectl("delete pod twin")
	}
	j.complete()
	s.nodeIs("worker-0", "idle/none")
}

func (s site) restartKeeper() {
	s.startBareWorker("kept", "slurm.manage-node: 'true'", "command: [slurmd, -DZ]")
	s.podIs("kept", api.StateIdle)
	j := s.startBatchJob("kept")
	s.kubectl("exec kept --container="+api.KeepNodeName+" -- sh -c", "kill 1")
	s.podWhere("kept", func(pod *corev1.Pod) bool { return kube.IsReady(pod) && restartsOf(pod, api.KeepNodeName) == 1 })
	j.complete()
	s.kubectl("delete pod kept")
}

func (s site) crashSlurmd() {
	s.until(func() error {
		zombies := s.kubectl("exec worker-0 --container=slurm -- sh -c", "grep -ls '^State:.Z' /proc/[0-9]*/status || true")
		return unless(zombies == "", "the earlier jobs have left zombies: "+zombies)
	})
	j := s.startBatchJob("worker-0")
	// The container's end may cut this short.
	_, _ = s.try("", "exec worker-0 --container=slurm -- sh -c", `for p in /proc/[0-9]*; do if [ "$(cat $p/comm)" = slurmd ]; then kill -9 ${p#/proc/}; fi; done`)
	// Slurm by itself would show it running for minutes.
	s.eventually("NODE_FAIL", "squeue --noheader --states=all --format=%T --jobs="+j.id)
	pod := s.podWhere("worker-0", func(pod *corev1.Pod) bool {
		return kube.IsReady(pod) && pod.Status.ContainerStatuses[0].RestartCount == 1
	})
	expect.Equal(s.t, "the exit code", pod.Status.ContainerStatuses[0].LastTerminationState.Terminated.ExitCode, 137)
	s.nodeIs("worker-0", "idle/none")
	expect.Equal(s.t, "a job afterwards", s.kubectl(inLogin+"srun --nodelist=worker-0 hostname"), "worker-0")
}

func (s site) useWrongKey() {
	s.kubectl("create secret generic other", "--from-literal="+s.auth.File+"="+s.auth.NewKey())
	s.apply(podYAML("stranger", "slurm.role: worker, slurm.config: slurm-conf, "+s.auth.Annotation+": other",
		"image: "+s.suite.Image()+", command: [slurmd, -D, -Z]", affinityTo(s.machines[0])))
	s.explains("stranger", "NotRegistered", "the same munge key")
	s.kubectl("delete pod stranger")
}

func (s site) servesTheMetricsOfTheAlerts() {
	served := s.kubectl("get --raw=/api/v1/namespaces/" + s.name + "/pods/controller-0:6816/proxy/metrics")
	for _, name := range documentedMetrics(s.t) {
		// Those of wake-ups have series only where there are elastic workers.
		if strings.HasPrefix(name, workersMetrics) && !strings.Contains(name, "wakeups") {
			expect.Contains(s.t, served, "\n"+name)
		}
	}
}

func restartsOf(pod *corev1.Pod, sidecar string) int32 {
	for _, status := range pod.Status.InitContainerStatuses {
		if status.Name == sidecar {
			return status.RestartCount
		}
	}
	return 0
}

func (s site) rollOutInvalid() {
	const patch = `[{"op":"add","path":"/spec/template/spec/containers/0/args","value":["--conf",%q]},
		{"op":"replace","path":"/spec/template/metadata/annotations/slurm.max-unavailable","value":"1"}]`
	s.kubectl("scale statefulset worker --replicas=2")
	first, second := s.podIs("worker-1", api.StateIdle), s.podIs("worker-0", api.StateIdle)
	s.kubectl("patch statefulset worker --type=json --patch", fmt.Sprintf(patch, "RealMemory=99999999"))
	invalid := s.replaced(first, api.StateInvalid)
	s.hasEvent("worker", "RolloutHalted", "worker-1 is invalid: Low RealMemory")
	// That is what stops a RollingUpdate.
	s.hasEvent("worker-1", "Unhealthy")
	s.explains("worker-1", "WorkerInvalid", "Low RealMemory")
	s.doctorSays("these workers are invalid, and take no jobs: " + s.name + "/worker-1")
	s.servesTheMetricsOfTheAlerts()
	expect.Equal(s.t, "the invalid worker is ready", kube.IsReady(s.podIs("worker-1", api.StateInvalid)), false)
	expect.Equal(s.t, "the other worker", s.podIs("worker-0", api.StateIdle).UID, second.UID)

	s.kubectl("patch statefulset worker --type=json --patch", fmt.Sprintf(patch, "Weight=2"))
	s.replaced(invalid, api.StateIdle)
	s.replaced(second, api.StateIdle)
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
