package relay

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/slurmgate/slurmgate/internal/kube/refresh"
	"github.com/slurmgate/slurmgate/test/expect"
)

const podsWaiting = "slurmgate_pods_waiting"

func TestOnARealAPIServer(t *testing.T) {
	s := newServer(t)
	for name, test := range map[string]func(*testing.T, namespace){
		"a-waiting-pod-gets-facts-and-nudges":               testFactsAndNudges,
		"a-pod-gets-no-facts-on-a-node-that-may-not-fit":    testFit,
		"a-pod-without-the-gate-is-ignored":                 testNoGate,
		"a-forbidden-namespace-holds-up-no-other":           testForbiddenNamespace,
		"writes-to-one-pod-are-rate-limited":                testRateLimit,
		"one-replica-writes-and-another-takes-over":         testTakeover,
		"claims-are-read-once-and-never-watched":            testClaims,
		"a-claim-that-is-not-ready-is-retried-with-backoff": testLateClaim,
		"without-the-right-to-read-claims-a-pod-is-told":    testForbiddenClaims,
		"without-the-claims-api-only-gpu-claims-wait":       testNoClaimsAPI,
		"one-privileged-worker-declares-a-nodes-gpus":       testPrivilegedWorkers,
		"a-forged-annotation-takes-no-gpus":                 testForgedHold,
		"one-worker-declares-a-shared-claim":                testSharedClaim,
		"a-sleeper-is-told-what-its-claims-ask-for":         testSleepers,
		"topology-follows-the-admins-labels":                testTopology,
		"a-copy-follows-its-source-and-outlasts-it":         testMirror,
		"a-kept-copy-is-left-until-reconfigure-is-off":      testKept,
		"a-fresh-install-gets-its-own-files":                testFreshInstall,
		"an-unused-copy-is-deleted-after-a-time":            testUnused,
		"a-refused-copy-is-reported-and-retried":            testRefusedCopy,
		"a-namespace-with-many-copies-takes-turns":          testBusyTenant,
		"the-policy-confines-the-relay-to-copies":           testCopiesPolicy,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newNamespace(t, s, name))
		})
	}
}

// start runs a replica for this namespace, with the shipped account.
func (n namespace) start(o Options) *replica {
	o.Namespaces = []string{n.name}
	return start(n.t, n.ServiceAccount(system, account), o)
}

func testFactsAndNudges(t *testing.T, n namespace) {
	clock := clocktesting.NewFakeClock(time.Now())
	r := n.start(Options{Clock: clock})
	n.addPod("p", func(pod *corev1.Pod) { pod.Spec.NodeName = "late" })
	digest := n.waitForNudge("p", "")
	clock.Step(refresh.RepeatAfter)
	n.waitForAnnotation("p", nudgeAnnotation, digest)

	n.Apply(t, "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: b, namespace: "+n.name+"}")
	n.waitForNudge("p", digest)
	for _, locality := range []string{"edge", "cloud"} {
		n.Apply(t, "apiVersion: v1\nkind: Node\nmetadata: {name: late, labels: {slurmgate.io/locality: "+locality+"}}")
		n.waitForAnnotation("p", "slurmgate.io/node-conf", "Feature="+locality+" Gres=gpu:1 CPUs=2 RealMemory=907 Sockets=1 CoresPerSocket=2 ThreadsPerCore=1024")
	}

	r.waitForMetric(podsWaiting, 1)
	n.patchPod("p", `{"status":{"initContainerStatuses":[{"name":"init-slurm","state":{"terminated":{"exitCode":0}}}]}}`, "status")
	r.waitForMetric(podsWaiting, 0)
	r.waitForMetric("slurmgate_pod_start_seconds", 1)
}

func testTopology(t *testing.T, n namespace) {
	n.start(Options{TopologyLabels: []string{"example.com/rack"}})
	n.addPod("p", func(pod *corev1.Pod) { pod.Spec.NodeName, pod.Annotations["slurm.topology"] = "racked", "true" })
	for labels, want := range map[string]string{"": "unlabelled", "example.com/rack: r7": "r7-"} {
		n.Apply(t, "apiVersion: v1\nkind: Node\nmetadata: {name: racked, labels: {"+labels+"}}")
		expect.Eventually(t, " Topology=default:root:"+want, func() string { return n.annotation("p", "slurmgate.io/node-conf") })
	}
}

func testNoGate(t *testing.T, n namespace) {
	r := n.start(Options{})
	n.addPod("labelled", func(pod *corev1.Pod) { pod.Spec.InitContainers = nil })
	n.addPod("injected")
	n.waitForFacts("injected")
	r.waitForMetric(podsWaiting, 1)
	expect.Equal(t, "the nudge", n.annotation("labelled", nudgeAnnotation), "")

	n.patchPod("injected", `{"status":{"phase":"Failed"}}`, "status")
	r.waitForMetric(podsWaiting, 0)
}

func testForbiddenNamespace(t *testing.T, n namespace) {
	bind := func(kind, namespace, role string) {
		n.Apply(t, fmt.Sprintf("apiVersion: rbac.authorization.k8s.io/v1\nkind: %s\nmetadata: {name: limited, namespace: %q}\n"+
			"roleRef: {kind: ClusterRole, name: %s}\nsubjects: [{kind: User, name: limited}]", kind, namespace, role))
	}
	bind("ClusterRoleBinding", "", "slurmgate-relay-nodes")
	bind("RoleBinding", n.name, "slurmgate-relay")
	r := start(t, n.User("limited"), Options{Namespaces: []string{"gone", n.name}})
	n.addPod("p")
	n.waitForFacts("p")
	expect.Eventually(t, "namespace=gone", r.log.String)
	expect.Contains(t, r.log.String(), "cannot serve this namespace", "--relay-namespaces")

	gone := newNamespace(t, n.Server, "gone")
	bind("RoleBinding", gone.name, "slurmgate-relay")
	gone.addPod("p")
	gone.waitForFacts("p")
}

func testRateLimit(t *testing.T, n namespace) {
	clock := clocktesting.NewFakeClock(time.Now())
	r := n.start(Options{Clock: clock})
	n.addPod("busy")
	overwrite := func() { n.patchPod("busy", `{"metadata":{"annotations":{"slurmgate.io/gres":"gpu:9"}}}`) }
	expect.EventuallyEqual(t, "the burst is used", func() bool {
		overwrite()
		return r.patches.Load() >= writeBurst
	}, true)
	for i := range 20 {
		overwrite()
		n.Apply(t, fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: b, namespace: %s}\ndata: {turn: '%d'}", n.name, i))
	}
	// The relay sees this Pod after those changes. Without a ConfigMap it takes one write.
	n.addPod("calm", func(pod *corev1.Pod) { pod.Spec.Volumes, pod.Spec.InitContainers[0].VolumeMounts = nil, nil })
	n.waitForFacts("calm")
	expect.Equal(t, "patches", r.patches.Load(), writeBurst+1)

	overwrite()
	clock.Step(writeBurst * writeInterval)
	n.waitForFacts("busy")
}

func testTakeover(t *testing.T, n namespace) {
	holder := func() string {
		lease, err := n.Clientset.CoordinationV1().Leases(system).Get(t.Context(), leaseName, metav1.GetOptions{})
		expect.NoError(t, err)
		return *lease.Spec.HolderIdentity
	}
	first := n.start(Options{LeaseNamespace: system})
	n.addPod("one")
	n.waitForFacts("one")
	second := n.start(Options{LeaseNamespace: system})
	second.waitForMetric(podsWaiting, 1)
	n.addPod("two")
	n.waitForFacts("two")
	second.waitForMetric(podsWaiting, 2)
	expect.Equal(t, "the standby's patches", second.patches.Load(), 0)

	// To the standby this looks like kill -9, and to the leader like an outage of the API server.
	first.offline.Store(true)
	n.addPod("three")
	n.waitForFacts("three")
	expect.Eventually(t, "Failed to renew lease", first.log.String)
	reads := first.leaseReads.Load()
	first.offline.Store(false)
	expect.EventuallyEqual(t, "it stands for election again", func() bool { return first.leaseReads.Load() >= reads+2 }, true)
	patches := first.patches.Load()
	n.addPod("four")
	n.waitForFacts("four")
	first.waitForMetric(podsWaiting, 4)
	expect.Equal(t, "the old leader's patches", first.patches.Load(), patches)

	leader := holder()
	second.stop()
	expect.Equal(t, "the stopped replica holds the Lease", holder() == leader, false)
	n.addPod("five")
	n.waitForFacts("five")
}
