package webhook_test

import (
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/test/expect"
)

const runSlurmd = "command: [/slurmgate/bin/run-slurmd"

func TestRunSlurmdIsMountedWhereverItIsNamed(t *testing.T) {
	for _, container := range []string{
		runSlurmd + "]", "args: [tini, --, /slurmgate/bin/run-slurmd]", "command: [sh, -c, 'ulimit -l 1; exec /slurmgate/bin/run-slurmd -v']",
		"env: [{name: START, value: /slurmgate/bin/run-slurmd}]",
	} {
		after := inject(t, pod(t, worker+"; drain-timeout=1h", "containers: [{name: log, image: log}, {name: main, image: slurm, resources: {limits: {nvidia.com/gpu: 1}}, "+container+"}]"), "")
		main := after.Spec.Containers[1]
		expect.Equal(t, "its mounts", mounts(main), "slurmgate-config:/etc/slurm slurmgate-bin:/slurmgate/bin slurmgate-run:/slurmgate/run slurmgate-node:/slurmgate/node")
		expect.Equal(t, "its fourth variable", main.Env[3].Name, "SLURMGATE_GPUS")
		expect.Equal(t, "the other container's mounts", mounts(after.Spec.Containers[0]), "slurmgate-config:/etc/slurm slurmgate-bin:/slurmgate/bin slurmgate-node:/slurmgate/node")
		expect.Equal(t, "the gate wants a gres.conf", strings.Contains(after.gateArgs(), "--gpus"), false)
		expect.Equal(t, "the warnings", after.warnings, "")
	}
}

func TestRunSlurmdTakesTheOptionsOfSlurmd(t *testing.T) {
	after := inject(t, pod(t, "role=worker", slurmContainer("command: [tini, /slurmgate/bin/run-slurmd, --conf-server, ctl]")), "")
	expect.Equal(t, "what the gate waits for", after.waitsFor(), useCtl)
}

func TestRunSlurmdWhereItCannotWork(t *testing.T) {
	expect.Contains(t, inject(t, pod(t, "role=login; config=c", slurmContainer(runSlurmd+"]")), "").warnings, "this Pod's role is login")
	expect.Contains(t, inject(t, pod(t, worker+"; container=a", "containers: [{name: a, image: a}, {name: b, image: b, "+runSlurmd+"]}]"), "").warnings,
		"the container b runs run-slurmd, but node facts go to a")
	expect.Contains(t, denial(t, pod(t, worker, slurmContainer(runSlurmd+"], volumeMounts: [{name: v, mountPath: /slurmgate}]")), ""), "a mount of its own at /slurmgate")
}

func TestTopologyReachesOnlyASlurmdThatTakesIt(t *testing.T) {
	const placed = worker + "; topology=True"
	command := func(fields string) string {
		return strings.Join(inject(t, pod(t, placed+optedOut, slurmContainer(fields)), "").Spec.Containers[0].Command, " ")
	}
	expect.Equal(t, "run-slurmd", command(runSlurmd+"]"), "/slurmgate/bin/run-slurmd")
	expect.Equal(t, "an entrypoint", command("command: [start, -v]"), "/slurmgate/bin/slurmgate-gate agent --state-dir=/slurmgate/node --grace=30s -- start -v")

	after := inject(t, pod(t, placed, plain), "")
	expect.Contains(t, after.warnings, "a slurmd before 25.05 does not start")
	expect.Equal(t, "its third variable", after.Spec.Containers[0].Env[2].Name, "SLURMGATE_NODE_CONF")
	expect.Contains(t, denial(t, pod(t, placed+"; node-facts=false", plain), ""), "slurm.topology is one of the node facts")
	expect.Contains(t, inject(t, pod(t, "role=login; config=c; topology=true", plain), "").warnings, "slurm.topology is ignored")
}

func TestShardsReachRunSlurmd(t *testing.T) {
	after := inject(t, pod(t, worker+"; shards= 04 ", slurmContainer(sized+runSlurmd+"]")), "")
	same(t, after.Spec.Containers[0].Env[4], "{name: SLURMGATE_SHARDS, value: '4'}")
	expect.Equal(t, "the warnings", after.warnings, "")

	for _, value := range []string{"0", "-1", "2.5", "1,000", "true", "1001", "4 State=DOWN"} {
		expect.Contains(t, denial(t, pod(t, worker+"; shards="+value, slurmContainer(runSlurmd+"]")), ""), "slurm.shards: ", "is not a number of shards from 1 to 1000")
	}
	expect.Contains(t, denial(t, pod(t, worker+"; shards=4", plain), ""), "slurm.shards needs /slurmgate/bin/run-slurmd")
	expect.Contains(t, denial(t, pod(t, worker+"; shards=4", slurmContainer(runSlurmd+"], env: [{name: SLURMGATE_SHARDS, value: '2'}]")), ""), "sets SLURMGATE_SHARDS itself")
	expect.Contains(t, inject(t, pod(t, "role=login; config=c; shards=4", plain), "").warnings, "slurm.shards is ignored")
}
