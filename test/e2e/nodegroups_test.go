package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/test/autoscaler"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

// scaler drives the stand-in for an autoscaler, whose only machine is the sandbox's spare Node.
type scaler struct {
	*autoscaler.Autoscaler
}

func (a scaler) pass(t *testing.T, d time.Duration) {
	t.Helper()
	expect.NoError(t, a.Run(t.Context(), d))
}

// keepsNode waits until the autoscaler keeps the Node for a reason. It must still do so when it would have removed an unneeded one.
func (a scaler) keepsNode(t *testing.T, why string) {
	t.Helper()
	a.scansUntil(t, func() error { return unless(a.Keeps(sandbox.SpareNode) == why, a.Keeps(sandbox.SpareNode)) })
	if why != "" {
		a.pass(t, autoscaler.UnneededTime+time.Minute)
		expect.Equal(t, "why the Node stays", a.Keeps(sandbox.SpareNode), why)
	}
}

func (a scaler) scansUntil(t *testing.T, check func() error) {
	t.Helper()
	expect.NoError(t, box.Until(t.Context(), func() error {
		return errors.Join(a.Run(t.Context(), autoscaler.ScanInterval), check())
	}))
}

// cloudSite has a cloud's own node group, which is empty and knows nothing of slurmgate's labels.
type cloudSite struct {
	site
	scaler
	group *autoscaler.CloudGroup
}

// beforeNFD is a label that keeps nfd-worker off a Node.
const beforeNFD = "example.com/before-nfd"

func TestACloudsOwnNodeGroupGrowsFromZeroAndShrinksAgain(t *testing.T) {
	s := newSite(t, "cloud", mainSuite, sandbox.CPUNode)
	s.start(0, gpuPartition)
	nfd := namespace{t, "node-feature-discovery"}
	nfd.kubectl("patch daemonset nfd-worker --patch", `{"spec":{"updateStrategy":{"type":"OnDelete","rollingUpdate":null},"template":{"spec":{"affinity":{"nodeAffinity":{
		"requiredDuringSchedulingIgnoredDuringExecution":{"nodeSelectorTerms":[{"matchExpressions":[{"key":"`+beforeNFD+`","operator":"DoesNotExist"}]}]}}}}}}}`)
	group := &autoscaler.CloudGroup{Name: "gpus", Max: 2, Resources: corev1.ResourceList{
		"cpu": resource.MustParse("2"), "memory": resource.MustParse("4Gi"), "nvidia.com/gpu": resource.MustParse("2"),
	}}
	with := func(run func(cloudSite)) func(site) {
		return func(s site) { run(cloudSite{s, scaler{autoscaler.NewClusterAutoscaler(box.Client, group)}, group}) }
	}
	s.take(
		step{"a job orders a machine, and only the worker that fits it starts", with(cloudSite.growForAJob)},
		step{"preset labels start no worker, and only jobs keep the Node", with(cloudSite.keepForJobs)},
	)
	s.stop()
	nfd.kubectl("patch daemonset nfd-worker --patch", `{"spec":{"updateStrategy":{"type":"RollingUpdate"},"template":{"spec":{"affinity":null}}}}`)
	system(t).kubectl("delete configmap slurmgate-nodes") // The site has left its GPUs there.
	waitForFixtureLabels(t)
}

// join lets the group's machine join without NFD. The test stands in for the device plugin.
func (c cloudSite) join(labels string) {
	expect.NoError(c.t, box.Join(c.t.Context(), "--node-labels="+labels+beforeNFD+"=true,"+autoscaler.GroupLabel+"="+c.group.Name))
	c.until(func() error {
		_, err := c.try("", "patch node "+sandbox.SpareNode+" --subresource=status --patch", `{"status":{"capacity":{"nvidia.com/gpu":"2"}}}`)
		return err
	})
}

func (c cloudSite) startNFD() { c.kubectl("label node " + sandbox.SpareNode + " " + beforeNFD + "-") }

func (c cloudSite) givesMachineBack() {
	c.keepsNode(c.t, "")
	c.pass(c.t, autoscaler.UnneededTime)
	c.scansUntil(c.t, func() error { return unless(c.group.Target == 0, "the Node stays: "+c.Keeps(sandbox.SpareNode)) })
	expect.NoError(c.t, box.Leave(c.t.Context()))
	c.group.Removed = nil
}

// gpuPartition lets the workers of the StatefulSet a100 sleep soon.
const gpuPartition = "NodeSet=a100s Feature=elastic-a100\n    PartitionName=a100 Nodes=a100s SuspendTime=3"

// startGPUJob waits until the only worker of a StatefulSet is woken for the job, and needs a machine.
func (s site) startGPUJob(model string) job {
	s.eventually("idle~", "sinfo --noheader --partition=all --format=%t --nodes="+model+"-0")
	j := job{site: s, name: model}
	j.id = s.kubectl(inLogin+"sbatch --parsable --gres=gpu:1 --chdir=/tmp --job-name="+model+" --constraint="+model+" --wrap",
		`test "$CUDA_VISIBLE_DEVICES" = 0 && srun sh -c '`+jobScript+"'")
	s.explains(model+"-0", "Unschedulable")
	return j
}

func (c cloudSite) growForAJob() {
	for _, model := range []string{"a100", "l4"} {
		c.startElastic(model, "slurm.gpu: "+model+",", "nvidia.com/gpu: 1")
		c.podIs(model+"-0", api.StateAsleep)
	}
	c.pass(c.t, time.Minute)
	expect.Equal(c.t, "the machines for sleeping workers", c.group.Target, 0)
	right, wrong := c.startGPUJob("a100"), c.startGPUJob("l4")
	c.pass(c.t, time.Minute)
	expect.Equal(c.t, "the machines", c.group.Target, 1)
	c.hasEvent("a100-0", "TriggeredScaleUp", "gpus 0->1")

	c.join("")
	c.explains("a100-0", "WaitingForLabels", "NFD has not labelled the Node yet")
	c.explains("l4-0", "WaitingForLabels")
	c.pass(c.t, time.Minute)
	expect.Equal(c.t, "the machines while NFD is late", c.group.Target, 1)

	c.startNFD()
	right.running()
	expect.Contains(c.t, c.log("a100-0", "main"), "Gres=gpu:a100:1", "cuda-12")
	c.hasEvent("l4-0", "WrongHardware", "the Node has slurmgate.io/gpu.model=a100")
	c.explains("l4-0", "Unschedulable")
	c.eventually("CONFIGURING", "squeue --noheader --format=%T --jobs="+wrong.id)
	c.keepsNode(c.t, "a100-0 is not safe to evict")
	expect.Equal(c.t, "the machines, now that the group's hardware is known", c.group.Target, 1)
	c.hasEvent("l4-0", "NotTriggerScaleUp", "didn't match")
	c.eventually("PENDING", "squeue --noheader --format=%T --jobs="+wrong.id)
	c.explains("l4-0", api.WakeFailed, "its pool cannot grow : cluster-autoscaler: ")

	c.kubectl(inLogin + "scancel " + wrong.id)
	c.kubectl("delete statefulset l4")
	right.complete()
	c.podIs("a100-0", api.StateAsleep)
	c.givesMachineBack()
}

// workerYAML returns a workload with one worker, which is not elastic. spec is the inside of a flow mapping.
func (s site) workerYAML(kind, name, annotations, spec string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: %s}, spec: {selector: {matchLabels: {app: %[2]s}},
  template: {metadata: {labels: {app: %[2]s}, annotations: {%s}}, spec: {%s,
  containers: [{name: main, image: "%s", %s, resources: {requests: {cpu: 10m, memory: 64Mi}, limits: {cpu: 1, memory: 1Gi}}}]}}}}`,
		kind, name, bareWorker(s.auth)+annotations, spec, s.suite.Image(), runSlurmd)
}

func (c cloudSite) keepForJobs() {
	c.group.Target = 1
	c.join("slurmgate.io/detected=true,slurmgate.io/gpu.model=l4,")
	c.apply(c.workerYAML("StatefulSet", "promised", "slurm.gpu: l4", "enableServiceLinks: false"))
	c.apply(c.workerYAML("DaemonSet", "daemon", "", "nodeSelector: {"+autoscaler.GroupLabel+": "+c.group.Name+"}"))
	c.explains("promised-0", "WaitingForLabels", "NFD has not confirmed them yet")
	// This worker fits the other Nodes too, so it can be moved.
	c.kubectl("cordon " + strings.Join(sandbox.Nodes, " "))
	c.apply(c.workerYAML("StatefulSet", "movable", "", "enableServiceLinks: false"))
	c.explains("movable-0", "WaitingForLabels")
	c.kubectl("uncordon " + strings.Join(sandbox.Nodes, " "))

	c.startNFD()
	c.hasEvent("promised-0", "WrongHardware", "the Node has slurmgate.io/gpu.model=a100")
	c.explains("promised-0", "Unschedulable")
	c.kubectl("delete statefulset promised")
	daemon := c.kubectl("get pods --selector=app=daemon --output=jsonpath={.items[0].metadata.name}")
	c.podIs(daemon, api.StateIdle)
	movable := c.podIs("movable-0", api.StateIdle)
	expect.Equal(c.t, "the worker's Node", movable.Spec.NodeName, sandbox.SpareNode)
	c.keepsNode(c.t, "")

	j := c.startBatchJob(daemon)
	c.until(func() error {
		return unless(c.kubectl("get node "+sandbox.SpareNode+` --output=jsonpath={.metadata.annotations.slurmgate\.io/scale-down-disabled-for}`) == c.name, "the Node is not pinned")
	})
	c.keepsNode(c.t, "the Node has cluster-autoscaler.kubernetes.io/scale-down-disabled")
	karpenter := scaler{autoscaler.NewKarpenter(box.Client, c.group)}
	karpenter.pass(c.t, time.Minute)
	expect.Equal(c.t, "why Karpenter keeps the Node", karpenter.Keeps(sandbox.SpareNode), daemon+" must not be disrupted")
	j.complete()

	c.givesMachineBack()
	c.replaced(movable, api.StateIdle)
}
