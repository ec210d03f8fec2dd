package workers

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/slurmtest"
	"github.com/slurmgate/slurmgate/test/apiserver"
	"github.com/slurmgate/slurmgate/test/expect"
)

func TestWithAnAPIServer(t *testing.T) {
	server := newServer(t)
	for name, test := range map[string]func(*testing.T, *apiserver.Server){
		"a Pod shows its worker's state":                        testStates,
		"a busy Pod is marked, and gets its own marks back":     testBusyMarks,
		"the webhook's marks are lifted while a worker is idle": testMarksFromTheStart,
		"short jobs make few writes, and rest makes none":       testWrites,
		"a Node that is leaving drains its workers":             testCordons,
		"a rollout keeps its order and its budget":              testRollout,
		"a rollout deletes a Pod before it writes to it":        testDeletionComesFirst,
		"a rollout halts, and goes on":                          testHalt,
		"the records of workers that are gone are removed":      testCleanUp,
		"only one of two replicas acts":                         testReplicas,
		"a missing binding is named, and waited for":            testBindings,
		"the policy confines the controller alone":              testPolicy,
		"nothing changes while Slurm is unreachable":            testUnreachable,
		"a Pod wakes for new Nodes, not for unlabelled ones":    testUndetectedNodes,
		"without the Nodes, a Pod wakes only for labelled ones": testUnknownNodes,
		"a Pod on the wrong hardware is replaced":               testMisplaced,
		"a drain that follows a Pod gives an Event":             testDrainFollowsPod,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, server)
		})
	}
}

const cordoned = "IDLE+DRAIN+DYNAMIC_NORM: " + string(lifecycle.NodeCordoned)

func testStates(t *testing.T, server *apiserver.Server) {
	g := newRig(t, server, 0, "")
	slurmd := g.addPod("w-0")
	g.start()
	check := func(state, condition, event string) {
		t.Helper()
		g.waitFor(state)
		expect.Equal(t, "the condition", g.condition("w-0"), condition)
		expect.Eventually(t, event, g.events)
	}
	check("starting", "False Starting Slurm has no record from this Pod's slurmd", "")
	g.Register("w-0", slurmd)
	check("idle", "True Idle", "w-0 Normal Registered: w-0 takes jobs")
	g.waitForOwner("w-0")
	expect.Equal(t, "the owner", lifecycle.OwnerIn(g.Node("w-0").Comment), ownerOf(g.pod("w-0")))

	g.PutJob(slurmtest.Job{ID: "7", Nodes: []string{"w-0"}, End: now})
	check("busy", "True Busy", "")
	expect.EventuallyEqual(t, "the report", func() string { return g.pod("w-0").Annotations[api.ReportAnnotation] },
		`{"cluster":"test","node":"w-0","jobs":1,"jobIDs":["7"],"until":"2027-01-15T08:00:00Z"}`)
	g.admin("NodeName=w-0", "State=DRAIN", "Reason=fan")
	check("draining", "False Draining fan", "w-0 Normal Draining: w-0 is draining: fan")
	g.EndJob("7")
	check("drained", "False Drained fan", "w-0 Normal Drained: w-0 is drained: fan")
	// Soperator #399: a condition of draining stayed.
	g.admin("NodeName=w-0", "State=RESUME")
	check("idle", "True Idle", "w-0 Normal Resumed: w-0 takes jobs again")
	g.TimeOut("w-0")
	check("down", "False Down Not responding", "w-0 Warning Down: w-0 is down: Not responding")
	slurmd.Invalid = "Low CPUs"
	g.Register("w-0", slurmd)
	check("invalid", "False Invalid Low CPUs", "w-0 Warning Invalid: w-0 is invalid: Low CPUs")
	var reasons []string
	for _, kind := range api.Conditions {
		reasons = append(reasons, conditionOf(g.pod("w-0"), kind).Reason)
	}
	expect.Equal(t, "the conditions' reasons", strings.Join(reasons, ","), "Invalid,SlurmdFault,Invalid,,,,")
	expect.Equal(t, "the Pod's conditions, with the kubelet's", len(g.pod("w-0").Status.Conditions), 5)
}

// Soperator #2962: rollouts of Nodes evicted busy workers.
func testBusyMarks(t *testing.T, server *apiserver.Server) {
	g := newRig(t, server, 1, "")
	g.patch(g.pod("w-0"), `{"metadata":{"annotations":{"a":"b","controller.kubernetes.io/pod-deletion-cost":"-5"}}}`)
	g.start()
	g.waitFor("idle")
	own := g.pod("w-0").Annotations
	g.run("w-0")
	g.waitFor("busy")
	marks := g.pod("w-0").Annotations
	expect.Equal(t, "the marks", marks["cluster-autoscaler.kubernetes.io/safe-to-evict"]+" "+marks["karpenter.sh/do-not-disrupt"]+" "+marks[corev1.PodDeletionCost], "false true 1000000")
	g.EndJob("w-0")
	g.waitFor("idle")
	if got := g.pod("w-0").Annotations; !maps.Equal(got, own) {
		t.Errorf("the annotations are %v, want %v", got, own)
	}
}

func testMarksFromTheStart(t *testing.T, server *apiserver.Server) {
	const evict, disrupt = "cluster-autoscaler.kubernetes.io/safe-to-evict", "karpenter.sh/do-not-disrupt"
	g := newRig(t, server, 0, "")
	slurmd := g.addPod("w-0", func(pod *corev1.Pod) {
		maps.Copy(pod.Annotations, map[string]string{evict: "true", disrupt: "true", api.ReplacedAnnotation: `{"` + evict + `":"true"}`})
	})
	marks := func() string { return g.pod("w-0").Annotations[evict] + "/" + g.pod("w-0").Annotations[disrupt] }
	g.start()
	g.staysAt("starting")
	expect.Equal(t, "the marks while it starts", marks(), "true/true")
	g.run("w-0")
	g.Register("w-0", slurmd)
	g.waitFor("busy")
	expect.Equal(t, "the marks while it is busy", marks(), "false/true")
	g.EndJob("w-0")
	g.waitFor("idle")
	expect.Equal(t, "the marks while it is idle", marks(), "true/")
}

func testWrites(t *testing.T, server *apiserver.Server) {
	g := newRig(t, server, 1, "")
	r := g.start()
	g.staysAt("idle")
	g.waitForOwner("w-0")
	g.Changes()
	before, start := r.writes.Load(), g.clock.Now()
	for i := range 40 {
		g.Schedule(fmt.Sprint(i), "w-0")
		g.waitForPasses(1)
		g.EndJob(fmt.Sprint(i))
		g.waitForPasses(1)
	}
	// Each write of "idle" is followed by one of "busy". Either may be sent again while the cache is behind.
	if writes, most := r.writes.Load()-before, 4*(routineBurst+1+int64(g.clock.Since(start)/routineInterval)); writes > most {
		t.Errorf("40 jobs made %d writes, want at most %d", writes, most)
	}
	g.clock.skip(routineBurst * routineInterval)
	g.staysAt("idle")
	before = r.writes.Load()
	g.clock.skip(time.Hour)
	g.waitForPasses(20)
	expect.Equal(t, "the writes at rest", r.writes.Load()-before, 0)
	expect.Equal(t, "the changes to Slurm", g.Changes(), "")
	expect.EventuallyEqual(t, "the Events", g.events, "w-0 Normal Registered: w-0 takes jobs")
}

func testCordons(t *testing.T, server *apiserver.Server) {
	g := newRig(t, server, 3, "")
	g.admin("NodeName=w-1", "State=DRAIN", "Reason=fan")
	g.setNode("w-2", `{"taints":[{"key":"DeletionCandidateOfClusterAutoscaler","effect":"PreferNoSchedule"}]}`)
	g.start()
	specs := []string{`{"unschedulable":true}`}
	for _, key := range []string{"ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption", "remediator.kubernetes.azure.com/unschedulable"} {
		specs = append(specs, `{"taints":[{"key":"`+key+`","effect":"NoSchedule"}]}`)
	}
	for _, spec := range specs {
		t.Log(spec)
		g.setNode("w-1", spec)
		g.setNode("w-0", spec)
		g.waitForRecord("w-0", cordoned)
		g.waitFor("drained drained idle")
		g.setNode("w-1", `{"unschedulable":false,"taints":null}`)
		g.setNode("w-0", `{"unschedulable":false,"taints":null}`)
		g.staysAt("idle drained idle")
		expect.Equal(t, "the admin's drain", g.Describe("w-1"), "IDLE+DRAIN+DYNAMIC_NORM: fan")
	}
}

// Slinky #249: a rollout stuck, with a node drained and no replacement.
func testRollout(t *testing.T, server *apiserver.Server) {
	g := newRig(t, server, 4, "2")
	for i, name := range []string{"w-1", "w-2", "w-3"} {
		g.PutJob(slurmtest.Job{ID: name, Nodes: []string{name}, End: now.Add(time.Duration(i) * time.Hour)})
	}
	r := g.start()
	g.staysAt("idle busy busy busy")
	g.setRevision("2")
	g.staysAt("deleted draining busy busy")
	g.removePod("w-0")
	slurmd := g.addPod("w-0")
	g.staysAt("starting draining busy busy")
	g.Register("w-0", slurmd)
	g.staysAt("idle draining draining busy")

	r.stop()
	g.EndJob("w-2")
	g.startReplica()
	g.staysAt("idle draining deleted busy")
	g.replace("w-2")
	g.staysAt("idle draining idle draining")
	g.EndJob("w-1")
	g.EndJob("w-3")
	g.waitFor("idle deleted idle deleted")
	g.replace("w-1")
	g.replace("w-3")
	g.staysAt("idle idle idle idle")
	expect.Eventually(t, "w-3 Normal Updating", g.events)
	expect.Equal(t, "the lost jobs", g.Lost(), "")
}

func testDeletionComesFirst(t *testing.T, server *apiserver.Server) {
	g := newRig(t, server, 1, "1")
	g.run("w-0")
	g.start()
	g.waitForOwner("w-0")
	g.setRevision("2")
	g.staysAt("draining")
	pods := kubernetes.NewForConfigOrDie(server.ServiceAccount(g.namespace, account)).CoreV1().Pods(g.namespace)
	changes, err := pods.Watch(t.Context(), metav1.ListOptions{ResourceVersion: g.pod("w-0").ResourceVersion})
	expect.NoError(t, err)
	defer changes.Stop()
	g.EndJob("w-0")
	for change := range changes.ResultChan() {
		// A pass can read the job before its end and the node after, and so write news of a Pod that is still draining.
		if pod := change.Object.(*corev1.Pod); pod.DeletionTimestamp != nil || stateOf(pod) != api.StateDraining {
			expect.Equal(t, "the state at the deletion", stateOf(pod), api.StateDraining)
			return
		}
	}
	t.Error("the Pod was not deleted")
}

func (g *rig) replace(name string) {
	g.removePod(name)
	g.Register(name, g.addPod(name))
}

func testHalt(t *testing.T, server *apiserver.Server) {
	g := newRig(t, server, 3, "2")
	g.run("w-0")
	g.run("w-1")
	g.start()
	g.staysAt("busy busy idle")
	g.setRevision("bad")
	g.waitFor("busy draining deleted")
	g.removePod("w-2")
	slurmd := g.addPod("w-2")
	slurmd.Invalid = "Low CPUs"
	g.Register("w-2", slurmd)
	g.staysAt("busy busy invalid")
	expect.Eventually(t, "w Warning RolloutHalted: 2 Pods stay outdated, because the new Pod w-2 fails (Invalid): Low CPUs", g.events)

	g.setRevision("fixed")
	g.waitFor("busy draining deleted")
	expect.Eventually(t, "w Normal RolloutResumed", g.events)
	// The Pod has no agent, so it is for the controller to lift what Slurm said of the Pod before it.
	g.replace("w-2")
	g.staysAt("draining draining idle")
}

func testCleanUp(t *testing.T, server *apiserver.Server) {
	g := newRig(t, server, 3, "")
	g.Register("metal", slurmtest.Slurmd{Address: "192.0.2.1"})
	g.TimeOut("metal")
	metal := g.Node("metal")
	// slurm-bridge #43: a job that required a deleted node died at the next reconfigure.
	g.PutJob(slurmtest.Job{ID: "7", State: slurm.JobPending, Required: "w-[1,9]"})
	g.start()
	for _, name := range []string{"w-0", "w-1", "w-2"} {
		g.waitForOwner(name)
		g.removePod(name)
		g.waitForRecord(name, "IDLE+DRAIN+DYNAMIC_NORM: "+string(lifecycle.PodGone))
	}
	g.patch(g.set, `{"spec":{"replicas":1}}`)
	g.waitForRecord("w-2", "no record")
	g.waitForPasses(5)
	expect.Contains(t, g.Describe("w-1"), string(lifecycle.PodGone))
	g.EndJob("7")
	g.waitForRecord("w-1", "no record")
	g.Register("w-0", g.addPod("w-0"))
	g.waitFor("idle")
	expect.Equal(t, "the bare-metal node", g.Node("metal"), metal)
	expect.Equal(t, "the records deleted", strings.Count(g.Changes(), "delete"), 2)
}

func testReplicas(t *testing.T, server *apiserver.Server) {
	g := newRig(t, server, 1, "")
	first := g.start()
	g.waitFor("idle")
	second := g.startReplica()
	expect.EventuallyEqual(t, "the second has found the Lease taken", func() bool { return second.leaseReads.Load() > 1 }, true)
	g.setNode("w-0", `{"unschedulable":true}`)
	g.staysAt("drained")
	expect.Equal(t, "what the second did", second.asked.Load()+second.writes.Load(), 0)
	first.stop()
	g.setNode("w-0", `{"unschedulable":false}`)
	g.waitFor("idle")
}

func testBindings(t *testing.T, server *apiserver.Server) {
	g := newRig(t, server, 2, "")
	g.setNode("w-0", `{"unschedulable":true}`)
	g.admin("NodeName=w-1", "State=DRAIN", "Reason="+string(lifecycle.NodeCordoned))
	r := g.startReplica()
	expect.Eventually(t, fmt.Sprintf("may not watch pods; bind its role: kubectl -n %[1]s create rolebinding slurmgate-workers.slurmctld "+
		"--clusterrole=slurmgate-workers --serviceaccount=%[1]s:slurmctld", g.namespace), r.log.String)
	g.bindRole(account)
	expect.Eventually(t, fmt.Sprintf("may not watch nodes; bind its role: kubectl create clusterrolebinding slurmgate-workers-nodes.%[1]s.slurmctld "+
		"--clusterrole=slurmgate-workers-nodes --serviceaccount=%[1]s:slurmctld", g.namespace), r.log.String)
	g.staysAt("idle drained")
	g.bindNodesRole()
	g.waitFor("drained idle")
	expect.Equal(t, "the messages", strings.Count(r.log.String(), "may not watch nodes"), 1)
}

func testPolicy(t *testing.T, server *apiserver.Server) {
	g := newRig(t, server, 1, "")
	g.addPod("login", func(pod *corev1.Pod) { pod.Labels = map[string]string{"slurmgate.io/role": "login"} })
	g.addPod("plain", func(pod *corev1.Pod) { pod.Labels = nil })
	for role, verbs := range map[string][]string{"deployer": {"create"}, "reaper": {"delete", "patch"}} {
		g.create(&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: role}, Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods", "pods/status"}, Verbs: verbs}}})
		g.bind(role, role)
	}
	g.bindRole("deployer")
	g.bindRole(account)
	for _, name := range []string{"deployer", "reaper", account} {
		g.waitForRole(name)
	}
	const state = `{"metadata":{"labels":{"slurmgate.io/state":"idle"}}}`
	expect.NoError(t, g.tryPatch(account, "w-0", state))
	expect.NoError(t, g.tryDelete(account, "w-0"))
	for _, pod := range []string{"login", "plain"} {
		expect.ErrorContains(t, g.tryPatch(account, pod, state), "only Slurm workers")
		expect.ErrorContains(t, g.tryDelete(account, pod), "only Slurm workers")
	}
	for name, patch := range map[string]string{
		"a new label":       `{"metadata":{"labels":{"a":"b"}}}`,
		"a removed label":   `{"metadata":{"labels":{"controller-revision-hash":null}}}`,
		"all labels":        `{"metadata":{"labels":null}}`,
		"an annotation":     `{"metadata":{"annotations":{"slurmgate.io/gres":"gpu:8"}}}`,
		"a finalizer":       `{"metadata":{"finalizers":["example.com/a"]}}`,
		"another condition": `{"status":{"conditions":[{"type":"Ready","status":"False"}]}}`,
		"the phase":         `{"status":{"phase":"Failed"}}`,
		"the address":       `{"status":{"podIP":"10.9.9.9","podIPs":[{"$patch":"replace"},{"ip":"10.9.9.9"}]}}`,
		"a container":       `{"status":{"containerStatuses":[{"name":"slurm","restartCount":9}]}}`,
	} {
		t.Run(name, func(t *testing.T) {
			expect.ErrorContains(t, g.tryPatch(account, "w-0", patch), "only its own label, annotations and condition")
		})
	}
	g.addPod("sleeper", func(pod *corev1.Pod) {
		pod.Spec.NodeName, pod.Spec.SchedulingGates = "", []corev1.PodSchedulingGate{{Name: api.SleepGate}, {Name: "own"}}
	})
	patchSpec := func(spec string) error {
		own, err := client.New(server.ServiceAccount(g.namespace, account), client.Options{})
		expect.NoError(t, err)
		return own.Patch(t.Context(), g.pod("sleeper"), client.RawPatch(types.StrategicMergePatchType, []byte(`{"spec":`+spec+`}`)), client.DryRunAll)
	}
	expect.NoError(t, patchSpec(`{"schedulingGates":[{"$patch":"delete","name":"slurmgate.io/asleep"}]}`))
	for _, spec := range []string{`{"schedulingGates":null}`, `{"containers":[{"name":"slurm","image":"other"}]}`, `{"nodeSelector":{"a":"b"}}`} {
		expect.ErrorContains(t, patchSpec(spec), "only the scheduling gates")
	}
	for _, other := range []string{"deployer", "reaper"} {
		expect.EventuallyEqual(t, other+" deletes a login Pod", func() error { return g.tryDelete(other, "login") }, nil)
		expect.NoError(t, g.tryPatch(other, "login", `{"metadata":{"labels":{"a":"b"}}}`))
	}
}

// Slinky #79: a failed look-up counted as drained.
func testUnreachable(t *testing.T, server *apiserver.Server) {
	g := newRig(t, server, 1, "1")
	g.run("w-0")
	g.SetUnreachable(true)
	r := g.start()
	expect.Eventually(t, "Unable to contact slurm controller", r.log.String)
	g.SetUnreachable(false)
	g.waitForOwner("w-0")
	g.setRevision("2")
	g.staysAt("draining")

	g.SetUnreachable(true)
	g.waitForPasses(1)
	g.EndJob("w-0")
	g.clock.skip(unknownAfter)
	expect.EventuallyEqual(t, "the condition", func() string { return g.condition("w-0") }, "Unknown SlurmUnreachable slurmctld does not answer")
	g.staysAt("draining")
	expect.Equal(t, "the mark", g.pod("w-0").Annotations["karpenter.sh/do-not-disrupt"], "true")
	g.SetUnreachable(false)
	g.waitFor("deleted")
	expect.Eventually(t, "all is well again", r.log.String)
}

// Soperator #1316: a drain outlived the faulty machine.
func testDrainFollowsPod(t *testing.T, server *apiserver.Server) {
	g := newRig(t, server, 2, "")
	g.start()
	for _, name := range []string{"w-0", "w-1"} {
		g.waitForOwner(name)
		g.admin("NodeName="+name, "State=DRAIN", "Reason=bad DIMM")
	}
	g.replace("w-1")
	g.waitForOwner("w-1")
	g.removePod("w-0")
	g.Register("w-0", g.addPod("w-0", func(pod *corev1.Pod) { pod.Spec.NodeName = "elsewhere" }))
	expect.Eventually(t, fmt.Sprintf(`w-0 Warning DrainFollowedPod: w-0 was drained on the Node %[1]s for "bad DIMM", and is still drained on elsewhere. `+
		"If that was about the machine, cordon %[1]s and resume w-0", g.machine("w-0")), g.events)
	g.staysAt("drained drained")
	expect.Equal(t, "such Events", strings.Count(g.events(), "DrainFollowedPod"), 1)
	g.admin("NodeName=w-0", "State=RESUME")
	expect.EventuallyEqual(t, "the owner", func() lifecycle.Owner { return lifecycle.OwnerIn(g.Node("w-0").Comment) }, ownerOf(g.pod("w-0")))
}
