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

// TestADeletedWorkerDrains uses munge, so that a munged beside slurmd can show that it outlives the drain.
func TestADeletedWorkerDrains(t *testing.T) {
	t.Parallel()
	forSuites(t, func(t *testing.T, suite sandbox.Suite) {
		s := newSite(t, "drain", suite, sandbox.CPUNode)
		s.auth = sandbox.AuthMunge
		s.start(0, "NodeName=fixed NodeAddr=fixed CPUs=1 State=UNKNOWN")
		defer s.stop()
		s.take(
			step{"a static node behind a shell waits for its epilog and runs its own hook", site.deleteStaticWorker},
			step{"munged in an ordinary container outlives the drain, and a container that ignores SIGTERM does not", site.drainBesideMunged},
			step{"the agent waits for the jobs if the hook is killed", site.killTheHook},
			step{"a shorter grace period ends the drain at once", site.cutTheDrainShort},
			step{"the jobs end at the timeout, and a node without manage-node or a shell comes back idle", site.deleteUnmanagedWorker},
			step{"the jobs of a worker that has opted out end with it, and Slurm knows", site.optOut},
		)
	})
}

// TestAnIdleWorkerGoesWithItsNamespace has nothing but the default grace period to tell it from a worker that never goes.
func TestAnIdleWorkerGoesWithItsNamespace(t *testing.T) {
	t.Parallel()
	s := newSite(t, "gone", mainSuite, sandbox.JetsonNode).start(1)
	s.kubectl("delete statefulset controller --cascade=foreground")
	s.kubectl("delete --wait=false namespace/" + s.name + " clusterrolebinding/slurmgate-workers-nodes." + s.name)
	s.logs("worker-0", "slurm", "[reason=Jobs/Unreachable]")
	s.kubectl("wait --for=delete --timeout=3m pod/worker-0")
}

func (s site) deleteStaticWorker() {
	s.apply("{apiVersion: v1, kind: Service, metadata: {name: fixed}, spec: {selector: {app: static}, publishNotReadyAddresses: true, ports: [{port: 6818}]}}")
	// The shell is process 1, and passes on no signal. The epilog and the hook each wait for a file.
	const container = `command: [sh, -c, "printf '#!/bin/sh\\nuntil [ -e /tmp/epilog-ends ]; do sleep 0.2; done' >/tmp/epilog; chmod +x /tmp/epilog;
  cp -L /etc/slurm/*.conf /tmp; echo Epilog=/tmp/epilog >>/tmp/slurm.conf; slurmd -Df /tmp/slurm.conf -N fixed; true"],
  lifecycle: {preStop: {exec: {command: [sh, -c, "echo own hook >/proc/1/fd/2; until [ -e /tmp/hook-ends ]; do sleep 0.2; done"]}}}`
	start := func() { s.startBareWorker("static", "", container) }
	start()
	s.podIs("static", api.StateIdle)
	j := s.startInteractiveJob("fixed")
	// slurmd then executes itself under the name of its file, and the hook must still find it.
	s.signal("HUP", "static", "main", slurmdProcess)
	s.kubectl("delete pod static --wait=false")
	s.logs("static", "main", "job "+j.id+" [reason=Jobs/Pending]")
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

func (s site) drainBesideMunged() {
	const socket = "volumeMounts: [{name: socket, mountPath: /run/munge}"
	s.apply(`apiVersion: v1
kind: Pod
metadata: {name: beside, annotations: {slurm.role: worker, slurm.config: slurm-conf}}
spec:
  containers:
    - {name: main, image: "` + s.suite.Image() + `", command: [/slurmgate/bin/run-slurmd], ` + socket + `]}
    - {name: munged, image: "` + s.suite.Image() + `", args: [munged, --foreground, --force, --key-file=/key/munge.key], ` + socket + `, {name: key, mountPath: /key}]}
    - {name: deaf, image: "` + sandbox.BusyboxImage + `", command: [sleep, inf]}
    - {name: shell, image: "` + sandbox.BusyboxImage + `", args: [sh, -c, "sleep inf; true"]}
  terminationGracePeriodSeconds: 5
  volumes: [{name: socket, emptyDir: {medium: Memory}}, {name: key, secret: {secretName: munge, defaultMode: 0400}}]`)
	s.podIs("beside", api.StateIdle)
	j := s.startBatchJob("beside")
	s.kubectl("delete pod beside --wait=false")
	s.logs("beside", "main", "job "+j.id+" [reason=Jobs/Pending]")
	// Ending the job takes a new step, and that takes munged.
	j.complete()
	s.kubectl("wait --for=delete --timeout=3m pod/beside")
}

func (s site) killTheHook() {
	s.startBareWorker("hooked", "", runSlurmd)
	s.podIs("hooked", api.StateIdle)
	j := s.startBatchJob("hooked")
	s.kubectl("delete pod hooked --wait=false")
	waits := func() int { return strings.Count(s.log("hooked", "main"), "job "+j.id+" [reason=Jobs/Pending]") }
	expect.EventuallyEqual(s.t, "the hook waits", waits, 1)
	s.kill("hooked", "main", "/slurmgate/bin/slurmgate-gate?drain-node*")
	expect.EventuallyEqual(s.t, "the agent waits too", waits, 2)
	j.complete()
	s.kubectl("wait --for=delete --timeout=3m pod/hooked")
}

func (s site) cutTheDrainShort() {
	s.startBareWorker("hurried", "", runSlurmd)
	s.podIs("hurried", api.StateIdle)
	j := s.startBatchJob("hurried")
	s.kubectl("delete pod hurried --wait=false")
	s.logs("hurried", "main", "job "+j.id+" [reason=Jobs/Pending]")
	s.kubectl("delete pod hurried --grace-period=1 --timeout=3m")
	s.eventually("NODE_FAIL", "squeue --noheader --states=all --format=%T --jobs="+j.id)
}

func (s site) deleteUnmanagedWorker() {
	const container = "command: [sh, -c, 'rm /bin/sh /bin/dash /bin/bash; exec slurmd -D -Z']"
	// The held job names the node, which keeps its record from being removed in between.
	s.startBareWorker("plain", "slurm.manage-node: 'false', slurm.drain-timeout: 3s", container)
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

	s.startBareWorker("plain", "slurm.manage-node: 'false'", container)
	s.podIs("plain", api.StateIdle)
	expect.Equal(s.t, "a job on the replacement", s.kubectl(inLogin+"srun --nodelist=plain hostname"), "plain")
	s.kubectl(inLogin + "scancel --name=held")
	s.kubectl("delete pod plain --timeout=3m")
}

func (s site) optOut() {
	s.startBareWorker("brief", "slurm.drain-timeout: '0'", runSlurmd)
	pod := s.podWhere("brief", kube.IsReady)
	expect.Equal(s.t, "the grace period", *pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	j := s.startBatchJob("brief")
	s.kubectl("delete pod brief --timeout=3m")
	s.eventually("NODE_FAIL", "squeue --noheader --states=all --format=%T --jobs="+j.id)
}
