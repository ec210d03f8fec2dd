package webhook_test

import (
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/internal/api"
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
		expect.Equal(t, "the other container's mounts", mounts(after.Spec.Containers[0]), "slurmgate-config:/etc/slurm")
		expect.Equal(t, "the gate wants a gres.conf", strings.Contains(after.gateArgs(), "--gpus"), false)
		expect.Equal(t, "the warnings", after.warnings, "")
	}
}

func TestRunSlurmdTakesTheOptionsOfSlurmd(t *testing.T) {
	after := inject(t, pod(t, worker+"; munge-secret=key; manage-node=true", slurmContainer("command: [tini, /slurmgate/bin/run-slurmd, -N, n1]")), "")
	expect.Contains(t, strings.Join(after.init("slurm-keep-node").Command, " "), "--name=n1")
}

func TestRunSlurmdAsTheCommandManagesItsNodeWithoutContainers(t *testing.T) {
	for _, more := range []string{"", "; drain-timeout=1h"} {
		after := inject(t, pod(t, worker+"; auth-secret=key; manage-node=true; timeout=5m"+more, slurmContainer(runSlurmd+", -N, n1]")), "")
		main := after.Spec.Containers[0]
		expect.Equal(t, "the init containers", after.initNames(), "init-slurm")
		expect.Equal(t, "the command", strings.Join(main.Command, " "),
			"/slurmgate/bin/slurmgate-gate manage-node --state-dir=/slurmgate/node --timeout=5m0s /slurmgate/bin/run-slurmd -N n1")
		expect.Contains(t, mounts(main), "slurmgate-node:/slurmgate/node", "slurmgate-manage-node:/run/slurmdbd")
		var names []string
		for _, variable := range main.Env {
			names = append(names, variable.Name)
		}
		expect.Equal(t, "the variables with its UID", strings.Count(strings.Join(names, " "), api.UIDVariable), 1)
		expect.Equal(t, "the warnings", after.warnings, "")
	}
	expect.Contains(t, inject(t, pod(t, worker+"; manage-node=true", slurmContainer(runSlurmd+"]")), "").warnings, "munged must be up by then")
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
		return strings.Join(inject(t, pod(t, placed, slurmContainer(fields)), "").Spec.Containers[0].Command, " ")
	}
	expect.Equal(t, "run-slurmd", command(runSlurmd+"]"), "/slurmgate/bin/run-slurmd")
	expect.Equal(t, "an entrypoint", command("command: [start, -v]"), "/slurmgate/bin/slurmgate-gate fit-topology start -v")

	after := inject(t, pod(t, placed, plain), "")
	expect.Contains(t, after.warnings, "a slurmd before 25.05 does not start")
	expect.Equal(t, "its third variable", after.Spec.Containers[0].Env[2].Name, "SLURMGATE_NODE_CONF")
	expect.Contains(t, denial(t, pod(t, placed+"; node-facts=false", plain), ""), "slurm.topology is one of the node facts")
	expect.Contains(t, inject(t, pod(t, "role=login; config=c; topology=true", plain), "").warnings, "slurm.topology is ignored")
}
