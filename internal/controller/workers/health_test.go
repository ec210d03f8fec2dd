package workers

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/slurmtest"
	"github.com/slurmgate/slurmgate/test/apiserver"
	"github.com/slurmgate/slurmgate/test/expect"
)

func TestHealth(t *testing.T) {
	server := newServer(t)
	for name, test := range map[string]func(*testing.T, *apiserver.Server){
		"a fault drains, ends no job, and is shown":         testFault,
		"a GPU's fault spares workers without GPUs":         testGPUFault,
		"a broken monitor drains no more than the cap":      testCap,
		"a flapping condition lets no job through":          testFlapping,
		"not knowing resumes nothing":                       testUnknownHealth,
		"an admin overrides a Node or a Pod":                testOverride,
		"recovery lifts nobody else's drain":                testRecoveryOwnership,
		"a notice is a reservation":                         testNotice,
		"a machine that is about to go warns each job once": testEnding,
		"Slurm's drains show as Slinky's condition":         testSlurmDrain,
		"scontrol reboot replaces the Pod":                  testReboot,
		"an elastic worker does not wake on a sick Node":    testAvoidance,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, server)
		})
	}
}

const sick = "IDLE+DRAIN+DYNAMIC_NORM: " + string(lifecycle.NodeUnhealthy) + " : "

// report sets a condition of some Pods' Nodes. Its time moves with each report, as some monitors' do.
func (g *rig) report(kind, status string, pods ...string) {
	g.t.Helper()
	patch := fmt.Sprintf(`{"status":{"conditions":[{"type":%q,"status":%q,"reason":"Why","message":"it broke","lastTransitionTime":%q}]}}`, kind, status, g.clock.Now().Format(time.RFC3339))
	for _, pod := range pods {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: g.machine(pod)}}
		expect.NoError(g.t, g.server.Client.Status().Patch(g.t.Context(), node, client.RawPatch(types.StrategicMergePatchType, []byte(patch))))
	}
}

func (g *rig) annotateFirstNode(key, value string) {
	g.patch(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: g.machine("w-0")}}, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, key, value))
}

func (g *rig) waitForReason(pod string, kind api.Condition, want string) condition {
	g.t.Helper()
	expect.EventuallyEqual(g.t, pod+"'s "+string(kind), func() string { return conditionOf(g.pod(pod), kind).Reason }, want)
	return conditionOf(g.pod(pod), kind)
}

func (g *rig) recover(pods ...string) {
	g.t.Helper()
	for _, pod := range pods {
		g.waitForReason(pod, api.Unhealthy, "Recovering")
	}
	g.clock.skip(api.RecoveryTime)
}

func testFault(t *testing.T, server *apiserver.Server) {
	g := newRig(t, server, 2, "")
	g.run("w-0")
	g.start()
	g.waitFor("busy idle")
	g.report("KernelDeadlock", "True", "w-0")
	g.waitFor("draining idle")
	expect.Equal(t, "the message", g.waitForReason("w-0", api.Unhealthy, "NodeFault").Message, "KernelDeadlock (Why): it broke")
	expect.Eventually(t, "w-0 Warning MachineUnhealthy: NodeFault on the Node "+g.machine("w-0"), g.events)
	g.waitForReason("w-0", api.Held, "Unhealthy")
	expect.Equal(t, "the condition for remediation tools", conditionOf(g.pod("w-0"), api.SlurmDrain).Status, "")
	g.EndJob("w-0")
	g.waitForRecord("w-0", sick+"KernelDeadlock (Why): it broke")
	g.report("KernelDeadlock", "False", "w-0")
	g.recover("w-0")
	g.waitFor("idle idle")
	g.waitForReason("w-0", api.Unhealthy, "")
	expect.Equal(t, "the jobs that were lost", g.Lost(), "")
}

func testGPUFault(t *testing.T, server *apiserver.Server) {
	g := newRig(t, server, 1, "")
	g.Register("w-1", g.addPod("w-1", func(pod *corev1.Pod) {
		pod.Spec.NodeName, pod.Spec.Containers[0].Resources.Limits = g.machine("w-0"), corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("1")}
	}))
	g.report("GpuMemWatch", "True", "w-0")
	g.maxUnhealthy = new(intstr.FromInt32(2))
	g.start()
	g.staysAt("idle drained")
}

// containers-roadmap #2555, eks-node-monitoring-agent #63 and Karpenter #2811: a broken monitor cost many machines.
// NVSentinel #1852: a tripped breaker blocked recovery. NVSentinel #450 and #121: old faults were acted on.
func testCap(t *testing.T, server *apiserver.Server) {
	all := strings.Fields("w-0 w-1 w-2 w-3 w-4 w-5")
	g := newRig(t, server, len(all), "")
	g.report("KernelReady", "False", all...)
	r := g.start()
	g.staysAt("drained drained idle idle idle idle")
	g.waitForReason("w-5", api.Unhealthy, "OverCap")

	g.report("KernelReady", "True", "w-0", "w-2", "w-3")
	g.waitForReason("w-3", api.Unhealthy, "")
	g.recover("w-0")
	g.staysAt("idle drained idle idle drained idle")

	r.stop()
	g.maxUnhealthy = new(intstr.FromString("50%"))
	g.startReplica()
	g.staysAt("idle drained idle idle drained drained")
}

// node-problem-detector #304: a restart cleared every condition for a moment.
// eks-node-monitoring-agent #39: two faults kept resetting lastTransitionTime.
func testFlapping(t *testing.T, server *apiserver.Server) {
	g := newRig(t, server, 1, "")
	r := g.start()
	g.report("DiskBadBlock", "True", "w-0")
	since := g.waitForReason("w-0", api.Unhealthy, "NodeFault").LastTransitionTime
	g.waitFor("drained")
	g.Changes()
	for range 3 {
		g.report("DiskBadBlock", "False", "w-0")
		g.waitForReason("w-0", api.Unhealthy, "Recovering")
		g.clock.skip(api.RecoveryTime * 3 / 4)
		g.waitForPasses(3)
		g.report("DiskBadBlock", "True", "w-0")
		expect.Equal(t, "since", g.waitForReason("w-0", api.Unhealthy, "NodeFault").LastTransitionTime, since)
	}
	r.stop()
	g.report("DiskBadBlock", "False", "w-0")
	g.startReplica()
	g.waitForReason("w-0", api.Unhealthy, "Recovering")
	expect.Equal(t, "the changes", g.Changes(), "")

	g.report("XfsShutdown", "True", "w-0")
	g.waitForRecord("w-0", sick+"XfsShutdown (Why): it broke")
}

func testUnknownHealth(t *testing.T, server *apiserver.Server) {
	g := newRig(t, server, 2, "")
	g.report("KernelDeadlock", "True", "w-0")
	g.report("KernelDeadlock", "Unknown", "w-1")
	g.start()
	g.waitFor("drained idle")
	g.report("KernelDeadlock", "Unknown", "w-0")
	g.recover("w-0")
	g.staysAt("drained idle")
	expect.NoError(t, server.Client.Delete(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: g.machine("w-0")}}))
	g.waitForPasses(5)
	g.recover("w-0")
	g.staysAt("drained idle")
}

// eks-node-monitoring-agent #275: an outage of 90 s stayed flagged for 8 days.
func testOverride(t *testing.T, server *apiserver.Server) {
	g := newRig(t, server, 2, "")
	g.maxUnhealthy = new(intstr.FromInt32(2))
	g.report("NetworkingReady", "False", "w-0", "w-1")
	g.start()
	g.waitFor("drained drained")
	g.annotateFirstNode(api.IgnoreHealthAnnotation, "NetworkingReady")
	g.staysAt("idle drained")
	g.patch(g.pod("w-1"), `{"metadata":{"annotations":{"`+annotations.Health+`":"False"}}}`)
	g.staysAt("idle idle")
	g.report("StorageReady", "False", "w-0", "w-1")
	g.staysAt("drained idle")
}

// NVSentinel #1424: recovery lifted somebody else's cordon.
func testRecoveryOwnership(t *testing.T, server *apiserver.Server) {
	g := newRig(t, server, 3, "")
	g.maxUnhealthy = new(intstr.FromInt32(2))
	g.admin("NodeName=w-0", "State=DRAIN", "Reason=before")
	g.report("KernelDeadlock", "True", "w-0", "w-1", "w-2")
	g.start()
	g.waitFor("drained drained drained")
	g.admin("NodeName=w-1", "State=DRAIN", "Reason=after")
	g.setNode("w-2", `{"unschedulable":true}`)
	g.report("KernelDeadlock", "False", "w-0", "w-1", "w-2")
	g.recover("w-2")
	g.waitForRecord("w-2", cordoned)
	expect.Equal(t, "the admin's drains", g.Node("w-0").Reason+" "+g.Node("w-1").Reason, "before after")
	expect.Equal(t, "a node was resumed", strings.Contains(g.Changes(), "RESUME"), false)
}

func testNotice(t *testing.T, server *apiserver.Server) {
	g := newRig(t, server, 2, "")
	start := time.Now().Add(time.Hour)
	reserved := func(at time.Time, want string) {
		t.Helper()
		expect.EventuallyEqual(t, "the reservation", func() string {
			return strings.Join(g.Reserved(fmt.Sprint("slurmgate-maintenance-", at.Unix(), "-w-0")), ",")
		}, want)
	}
	g.PutJob(slurmtest.Job{ID: "7", Nodes: []string{"w-0"}})
	g.PutJob(slurmtest.Job{ID: "8", Nodes: []string{"w-0"}, End: start.Add(-time.Second)})
	g.annotateFirstNode(api.MaintenanceAnnotation, start.Add(time.Hour).Format(time.RFC3339))
	r := g.start()
	reserved(start.Add(time.Hour), "w-0")
	g.annotateFirstNode(api.MaintenanceAnnotation, start.Format(time.RFC3339))
	reserved(start, "w-0")
	reserved(start.Add(time.Hour), "")
	g.waitForReason("w-0", api.Maintenance, "Scheduled")
	g.staysAt("busy idle")

	g.Changes()
	g.clock.skip(56 * time.Minute)
	expect.Eventually(t, "JobWarned: Job 7", g.events)
	g.waitForPasses(3)
	expect.Equal(t, "the changes", g.Changes(), "scancel --signal=URG --full 7")

	r.stop()
	g.annotateFirstNode(api.MaintenanceAnnotation, "tomorrow")
	g.startReplica()
	reserved(start, "")
	g.waitForReason("w-0", api.Maintenance, "Unreadable")
}

func testEnding(t *testing.T, server *apiserver.Server) {
	const spot = `{"taints":[{"key":"aws-node-termination-handler/spot-itn","effect":"NoSchedule"}]}`
	g := newRig(t, server, 3, "")
	g.PutJob(slurmtest.Job{ID: "7", Nodes: []string{"w-0", "w-1"}, Script: "#!/bin/sh\n#SBATCH --signal=B:USR1@60\n"})
	g.PutJob(slurmtest.Job{ID: "8", Nodes: []string{"w-2"}})
	g.admin("NodeName=w-2", "State=DRAIN", "Reason=fan")
	g.start()
	g.waitFor("busy busy draining")
	for _, pod := range []string{"w-0", "w-1", "w-2"} {
		g.setNode(pod, spot)
		g.waitForReason(pod, api.Maintenance, "Imminent")
	}
	g.staysAt("draining draining draining")
	changes := g.Changes()
	expect.Equal(t, "the signals in "+changes, fmt.Sprint(strings.Count(changes, "scancel --signal=USR1 --batch 7"), strings.Count(changes, "scancel")), "1 2")
	g.setNode("w-0", `{"taints":null}`)
	g.waitFor("busy draining draining")
	expect.Equal(t, "the jobs that were lost", g.Lost(), "")
}

func testSlurmDrain(t *testing.T, server *apiserver.Server) {
	g := newRig(t, server, 1, "")
	g.start()
	g.waitForOwner("w-0")
	for reason, code := range map[string]string{"[HC] GPU 3 is missing": "Admin", "Epilog error": "MachineFault"} {
		expect.NoError(t, g.Admin("root", "update", "NodeName=w-0", "State=DRAIN", "Reason="+reason))
		c := g.waitForReason("w-0", api.SlurmDrain, code)
		expect.Equal(t, "the condition", string(c.Status)+" "+c.Message, "True "+reason)
		expect.Eventually(t, "Warning DrainedInSlurm: "+code+" on the Node "+g.machine("w-0")+": "+reason, g.events)
		g.admin("NodeName=w-0", "State=RESUME")
		expect.Equal(t, "the condition", g.waitForReason("w-0", api.SlurmDrain, "").Status, corev1.ConditionFalse)
	}
	// The drain follows the name to another machine, which is not to blame.
	g.admin("NodeName=w-0", "State=DRAIN", "Reason=[HC] fan")
	g.removePod("w-0")
	g.Register("w-0", g.addPod("w-0", func(pod *corev1.Pod) { pod.Spec.NodeName = "other" }))
	g.waitForOwner("w-0")
	g.staysAt("drained")
	expect.Equal(t, "the condition", conditionOf(g.pod("w-0"), api.SlurmDrain).Status, "")
}

func testReboot(t *testing.T, server *apiserver.Server) {
	g := newRig(t, server, 1, "")
	g.start()
	reboot := func(asap bool, next slurm.NodeState, waiting, want string) {
		t.Helper()
		g.waitForOwner("w-0")
		g.run("w-0")
		g.Reboot("w-0", asap, next)
		g.staysAt(waiting)
		g.EndJob("w-0")
		g.IssueReboot("w-0")
		g.waitFor("deleted")
		g.removePod("w-0")
		g.Register("w-0", g.addPod("w-0"))
		g.waitForOwner("w-0")
		g.waitForRecord("w-0", want)
	}
	const idle = "IDLE+DYNAMIC_NORM"
	reboot(false, 0, "busy", idle)
	reboot(true, 0, "draining", idle)
	g.admin("NodeName=w-0", "State=DRAIN", "Reason=fan")
	reboot(true, 0, "draining", "IDLE+DRAIN+DYNAMIC_NORM: fan")
	reboot(true, slurm.Idle, "draining", idle)
	reboot(true, slurm.Down, "draining", "DOWN+DRAIN+DYNAMIC_NORM: reboot requested : reboot complete")
	expect.Equal(t, "the jobs that were lost", g.Lost(), "")
}

func testAvoidance(t *testing.T, server *apiserver.Server) {
	g := newRig(t, server, 1, "")
	g.maxUnhealthy = new(intstr.FromString("100%"))
	g.report("KernelDeadlock", "True", "w-0")
	g.addPod("w-1", func(pod *corev1.Pod) {
		pod.Spec.NodeName, pod.Spec.SchedulingGates, pod.Status = "", []corev1.PodSchedulingGate{{Name: api.SleepGate}}, corev1.PodStatus{}
		pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: api.ElasticVariable}}
	})
	g.start()
	g.staysAt("drained asleep")
	record := g.Node("w-1")
	record.State = cloud | slurm.Idle | slurm.PoweringUp
	g.Put("w-1", record)
	expect.EventuallyEqual(t, "the gates", func() int { return len(g.pod("w-1").Spec.SchedulingGates) }, 0)
	expect.Contains(t, encode(g.pod("w-1").Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution),
		`{"key":"metadata.name","operator":"NotIn","values":["`+g.machine("w-0")+`"]}`)
}

// The API server of the tests drops this field, whose feature gate is off before Kubernetes 1.36.
func TestAnUnhealthyDeviceDrainsOnlyItsWorker(t *testing.T) {
	w := newWorld(t, 2, "")
	w.pods["w-1"].Status.ContainerStatuses[0].AllocatedResourcesStatus = []corev1.ResourceStatus{{Name: "nvidia.com/gpu", Resources: []corev1.ResourceHealth{
		{ResourceID: "GPU-0", Health: corev1.ResourceHealthStatusHealthy}, {ResourceID: "GPU-1", Health: corev1.ResourceHealthStatusUnhealthy, Message: new("Xid 79")},
	}}}
	w.pods["w-0"].Status.ContainerStatuses[0].AllocatedResourcesStatus = []corev1.ResourceStatus{{Name: "claim:gpus", Resources: []corev1.ResourceHealth{
		{ResourceID: "GPU-2", Health: corev1.ResourceHealthStatusUnknown},
	}}}
	_, err := w.act(now, func() {})
	expect.NoError(t, err)
	expect.Equal(t, "the changes", w.Changes(), `update NodeName=w-1 State=DRAIN Reason="`+string(lifecycle.NodeUnhealthy)+` : nvidia.com/gpu (GPU-1): Xid 79"`)
}
