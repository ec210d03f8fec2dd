package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

func TestGPUsAreSharedOnlyThroughShards(t *testing.T) {
	t.Parallel()
	forSuites(t, func(t *testing.T, suite sandbox.Suite) {
		s := newSite(t, "sharing", suite, sandbox.H100Node)
		s.start(0, "NodeSet=claimants Feature=elastic-claiming", "PartitionName=claiming Nodes=claimants SuspendTime=3")
		defer s.stop()
		s.take(
			step{"jobs share a GPU, and get the MPS variables", site.shareAGPU},
			step{"only one worker declares a shared claim", site.shareAClaim},
			step{"an elastic worker has the GPUs of its claim", site.wakeForAClaim},
			step{"an elastic worker may get more GPUs than it was sure of", site.wakeWithMore},
		)
	})
}

// fakeGPU goes into a Pod's spec, and mountGPU into its container. The sandbox has no runtime that would add the device.
const (
	fakeGPU  = "volumes: [{name: gpu, hostPath: {path: /dev/null}}]"
	mountGPU = "volumeMounts: [{name: gpu, mountPath: /dev/nvidia1}]"
)

const oneGPU = "{name: a, exactly: {deviceClassName: gpu.nvidia.com}}"

var addedBySlurm = regexp.MustCompile(`\(S:0\)|(shard:)[^:,]+:`)

// asDeclared returns a Gres without what Slurm adds as slurmd registers: the sockets, and the GPUs' type on the shards.
func asDeclared(gres string) string { return addedBySlurm.ReplaceAllString(gres, "$1") }

func (s site) gresIs(node, want string) {
	s.t.Helper()
	expect.EventuallyEqual(s.t, node+"'s Gres", func() string {
		shown, _ := s.try("", inLogin+"sinfo --noheader --partition=all --format=%G --nodes="+node)
		return asDeclared(shown)
	}, want)
}

// submitFor returns a job that runs until the file /tmp/end-ID exists on its node. It fails unless it has the node's first GPU.
func (s site) submitFor(node, gres string) job {
	s.t.Helper()
	return job{site: s, id: s.kubectl(inLogin+"sbatch --parsable --no-requeue --chdir=/tmp --partition=all --nodelist="+node+" --gres="+gres+" --wrap",
		`test "$CUDA_VISIBLE_DEVICES" = 0 && `+jobScript)}
}

func (j job) is(want string) {
	j.t.Helper()
	var state string
	expect.EventuallyEqual(j.t, "the job "+j.id+" is "+want+", or has failed", func() bool {
		state, _ = j.try("", inLogin+"squeue --noheader --states=all --format=%T/%r --jobs="+j.id)
		return state == want || strings.Contains(state, "FAIL")
	}, true)
	expect.Equal(j.t, "the job "+j.id, state, want)
	if j.t.Failed() {
		j.t.FailNow()
	}
}

func (j job) endOn(node string) {
	j.t.Helper()
	j.kubectl("exec " + node + " --container=main -- touch /tmp/end-" + j.id)
	j.is("COMPLETED/None")
}

// takeTurns is for a node with one GPU of two shards, and two CPUs. Each job that waits has a free CPU, and so waits for the GPU.
func (s site) takeTurns(node string) {
	first, second := s.submitFor(node, "shard:1"), s.submitFor(node, "shard:1")
	first.is("RUNNING/None")
	second.is("RUNNING/None")
	first.endOn(node)
	whole := s.submitFor(node, "gpu:h100:1")
	whole.is("PENDING/Resources")
	second.endOn(node)

	whole.is("RUNNING/None")
	third := s.submitFor(node, "shard:1")
	third.is("PENDING/Resources")
	whole.endOn(node)
	third.is("RUNNING/None")
	third.endOn(node)
}

func (s site) shareAGPU() {
	const pipe = "/mps/nvidia.com/gpu/pipe"
	s.startBareWorkerWith("sharded", "slurm.shards: '2'",
		fmt.Sprintf("%s, %s, env: [{name: CUDA_MPS_PIPE_DIRECTORY, value: %s}], resources: {%s}, args: [--conf, CPUs=2]", runSlurmd, mountGPU, pipe, claimOfTemplate),
		fakeGPU+"\n"+s.claimTemplate("one", oneGPU))
	defer s.kubectl("delete pod --wait=false sharded")
	s.nodeIs("sharded", "idle/none")
	s.gresIs("sharded", "gpu:h100:1,shard:2")
	s.takeTurns("sharded")

	const run = inLogin + "srun --nodelist=sharded --gres=shard:1 "
	expect.Equal(s.t, "a step's variable", s.kubectl(run+"--export=NONE /usr/bin/printenv CUDA_MPS_PIPE_DIRECTORY"), pipe)
	expect.Equal(s.t, "a step's own variable", s.kubectl(run+"--export=ALL,CUDA_MPS_PIPE_DIRECTORY=/own printenv CUDA_MPS_PIPE_DIRECTORY"), "/own")
	job{site: s, id: s.kubectl(inLogin+"sbatch --parsable --chdir=/tmp --nodelist=sharded --gres=shard:1 --wrap", "test $CUDA_MPS_PIPE_DIRECTORY = "+pipe)}.is("COMPLETED/None")
}

func (s site) shareAClaim() {
	s.apply("apiVersion: resource.k8s.io/v1\nkind: ResourceClaim\nmetadata: {name: shared}\nspec: {devices: {requests: [" + oneGPU + "]}}")
	for _, worker := range []struct{ name, gres string }{{"early", "gpu:h100:1"}, {"late", "gpu:0"}} {
		s.startBareWorkerWith(worker.name, "", runSlurmd+", "+mountGPU+", resources: {"+claimOfTemplate+"}", fakeGPU+"\nresourceClaims: [{name: gpus, resourceClaimName: shared}]")
		s.nodeIs(worker.name, "idle/none")
		s.gresIs(worker.name, worker.gres)
	}
	s.logs("late", "main", api.GPUsTakenAnnotation)
	expect.Contains(s.t, s.kubectl("get pod late --output=jsonpath={.metadata.annotations}"), "the worker early has declared the GPUs of the ResourceClaim shared")
	s.kubectl("delete pod --wait=false early late")
}

func (s site) wakeForAClaim() {
	claims := s.claimTemplate("hopper",
		`{name: a, exactly: {deviceClassName: gpu.nvidia.com, selectors: [{cel: {expression: "device.attributes['gpu.nvidia.com'].productName == 'NVIDIA H100 80GB HBM3'"}}]}}`)
	s.apply(strings.NewReplacer("limits: {cpu: 1,", claimOfTemplate+", limits: {cpu: 2,", "volumes:", claims+", volumes:").Replace(s.elasticYAML("claiming", "slurm.shards: '2',", "")))
	asleep := s.podIs("claiming-0", api.StateAsleep)
	s.gresIs("claiming-0", "gpu:h100:1,shard:2")
	s.eventually("idle~/elastic,elastic-claiming,h100,nvidia", "sinfo --noheader --partition=claiming --format=%t/%f")
	s.takeTurns("claiming-0")

	// slurmctld then has the node from its saved state, and from its own gres.conf.
	s.replaced(asleep, api.StateAsleep)
	s.kubectl("delete pod controller-0")
	s.podWhere("controller-0", kube.IsReady)
	later := s.submitFor("claiming-0", "shard:2")
	later.is("RUNNING/None")
	later.endOn("claiming-0")
}

func (s site) wakeWithMore() {
	claims := s.claimTemplate("two-or-one", "{name: a, firstAvailable: [{name: two, deviceClassName: gpu.nvidia.com, count: 2}, {name: one, deviceClassName: gpu.nvidia.com}]}")
	s.apply(strings.NewReplacer("limits: {cpu: 1,", claimOfTemplate+", limits: {cpu: 2,", "volumes:", claims+", volumes:",
		"volumeMounts: [", "volumeMounts: [{name: gpu, mountPath: /dev/nvidia2}, ").Replace(s.elasticYAML("greedy", "slurm.shards: '2',", "")))
	s.gresIs("greedy-0", "gpu:1,shard:2")
	first, second := s.submitFor("greedy-0", "shard:1"), s.submitFor("greedy-0", "shard:1")
	first.is("RUNNING/None")
	second.is("RUNNING/None")
	first.endOn("greedy-0")
	second.endOn("greedy-0")
}
