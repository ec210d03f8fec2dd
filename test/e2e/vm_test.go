package e2e

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

const onVM = "nodeSelector: {kubernetes.io/hostname: " + sandbox.VMNode + "}, tolerations: [{key: " + sandbox.VMTaint + ", operator: Exists}]"

// vmFixtures are the machine's RuntimeClass, a Pod from which tests look at the machine itself, and two simulated GPUs.
const vmFixtures = `{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: writable-cgroup}, handler: ` + sandbox.WritableCgroupHandler + `}
---
{apiVersion: v1, kind: Pod, metadata: {name: machine, namespace: default}, spec: {` + onVM + `, hostPID: true,
  containers: [{name: main, image: "` + sandbox.BusyboxImage + `", command: [sleep, inf], securityContext: {privileged: true}}]}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: slurmgate-nodes, namespace: slurmgate-system},
  data: {config: "` + sandbox.VMNode + `: {resources: {nvidia.com/gpu: 4}}"}}
`

var bootVM = sync.OnceValue(func() error { return box.BootVM(context.Background()) })

// needVM skips a test that make test-node has not started.
func needVM(t testing.TB) {
	if os.Getenv("VM") == "" {
		t.Skip("make test-node runs this")
	}
	expect.NoError(t, bootVM())
}

// onEachRelease runs a test on one release after the other. Slurm 22.05 cannot be told to do without cgroups, and has a test of its own.
func onEachRelease(t *testing.T, test func(*testing.T, sandbox.Suite)) {
	needVM(t)
	for _, suite := range suites {
		if suite != sandbox.Slurm2205 {
			t.Run(string(suite), func(t *testing.T) { test(t, suite) })
		}
	}
}

// vmSite returns a site without workers, whose slurm.conf and cgroup.conf have these edits.
func vmSite(t *testing.T, name string, suite sandbox.Suite, edits ...string) site {
	s := newSite(t, name, suite, sandbox.VMNode)
	s.edits = edits
	return s.start(0).besideVM()
}

// besideVM applies vmFixtures.
func (s site) besideVM() site {
	t := s.t
	t.Cleanup(func() { _, _ = box.Kubectl(context.Background(), "uncordon", sandbox.VMNode) })
	_, err := box.KubectlInput(t.Context(), vmFixtures, "apply", "--server-side", "--force-conflicts", "--filename=-")
	expect.NoError(t, err)
	namespace{t, "default"}.podWhere("machine", kube.IsReady)
	return s
}

// pool is a StatefulSet of one worker on the virtual machine. Its fields are the insides of flow mappings.
type pool struct{ name, annotations, container, spec string }

func (p pool) pod() string { return p.name + "-0" }

func (s site) startPool(p pool) {
	s.t.Helper()
	if !strings.Contains(p.container, "command:") {
		p.container += ", command: [" + api.RunSlurmdPath + "]"
	}
	s.apply(fmt.Sprintf(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: %[1]s}, spec: {serviceName: worker, podManagementPolicy: Parallel,
  updateStrategy: {type: OnDelete}, selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}, annotations: {%[2]s}},
  spec: {%[3]s, containers: [{name: slurm, image: "%[4]s", %[5]s}], %[6]s}}}}`,
		p.name, bareWorker(s.auth)+"slurm.max-unavailable: '1', "+p.annotations, onVM, s.suite.Image(), p.container, p.spec))
}

// inWorker runs a script in a worker.
func (s site) inWorker(pod, script string) string {
	s.t.Helper()
	return s.kubectl("exec "+pod+" --container=slurm -- sh -ec", script)
}

// onMachine runs a script that sees all of the virtual machine's processes and cgroups.
func (s site) onMachine(script string) string {
	s.t.Helper()
	return namespace{s.t, "default"}.shell("machine", script)
}

// Two users that every Debian image has.
const offender, neighbour = "nobody", "daemon"

// submit returns the id of a user's batch job, whose output is /tmp/ID.out on its worker.
func (s site) submit(user, pod, flags, script string) string {
	s.t.Helper()
	id, err := s.try("#!/bin/bash\n"+script, "exec --stdin login-0 --container=slurm -- runuser --user="+user+
		" -- sbatch --parsable --no-requeue --chdir=/tmp --output=/tmp/%j.out --nodelist="+pod+" "+flags)
	expect.NoError(s.t, err)
	return id
}

// outcome waits for a job's end, and returns its state and its output.
func (s site) outcome(pod, id string) (state, output string) {
	s.t.Helper()
	s.until(func() error {
		state = s.kubectl(inLogin + "squeue --noheader --states=all --format=%T --jobs=" + id)
		return unless(!strings.HasSuffix(state, "ING"), "job "+id+" is "+state)
	})
	return state, s.inWorker(pod, "cat /tmp/"+id+".out || true")
}

// runs returns the output of a job that must complete.
func (s site) runs(pod, flags, script string) string {
	s.t.Helper()
	state, output := s.outcome(pod, s.submit(offender, pod, flags, script))
	expect.Equal(s.t, "the state of a job that printed "+output, state, "COMPLETED")
	return output
}

// startNeighbour starts a job that stays within its 200 MiB. Its three forks share their memory, and seem to use 480 MiB together.
// The result ends the job, which must have lived until then.
func (s site) startNeighbour(pod string) (id string, complete func(site)) {
	s.t.Helper()
	id = s.submit(neighbour, pod, "--mem=200", `echo mine > /dev/shm/neighbour-$SLURM_JOB_ID
perl -e '$| = 1; $_ = "x"; $_ x= 160 << 20; fork or last for 1 .. 2; print "ready\n"; sleep 1 until -e "/tmp/end-$ENV{SLURM_JOB_ID}"; 1 while wait > 0; exit $?'
cat /dev/shm/neighbour-$SLURM_JOB_ID`)
	expect.Eventually(s.t, "ready\nready\nready", func() string { return s.inWorker(pod, "cat /tmp/"+id+".out || true") })
	return id, func(s site) {
		s.t.Helper()
		s.inWorker(pod, "touch /tmp/end-"+id)
		if state, output := s.outcome(pod, id); state != "COMPLETED" || !strings.HasSuffix(output, "mine") {
			s.t.Errorf("the neighbour is %s, and has printed:\n%s", state, output)
		}
	}
}

func (s site) restarts(pod string) int32 {
	s.t.Helper()
	return kube.SlurmStatus(s.podWhere(pod, kube.IsReady)).RestartCount
}
