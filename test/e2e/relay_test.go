package e2e

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

const (
	printFacts = "command: [sh, -c, 'echo $SLURMGATE_FEATURES / $SLURMGATE_GRES / $SLURMGATE_NODE_CONF']"
	seen       = "slurmgate.io/config-seen"
	// h100PlainFeatures are those of a Pod without a GPU on the H100 node.
	h100PlainFeatures = "nvme,ssd,lustre,infiniband,on-prem"
)

func (n namespace) setConfig(name, data string) {
	n.t.Helper()
	n.apply("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + "}\ndata: {" + data + "}")
}

// nudged waits until the relay is done with a change after the one that left before, and returns what it left.
func (n namespace) nudged(pod, before string) string {
	n.t.Helper()
	return n.podWhere(pod, func(pod *corev1.Pod) bool {
		return pod.Annotations[seen] != before && !strings.Contains(pod.Annotations[seen], " ")
	}).Annotations[seen]
}

// TestAWaitingPodSeesEachChangeAndARunningOneIsLeftAlone runs alone, so that the times which it logs mean something.
func TestAWaitingPodSeesEachChangeAndARunningOneIsLeftAlone(t *testing.T) {
	n := newNamespace(t)
	n.setConfig("conf", `slurm.conf: "`+minimal+`"`)
	n.apply(podYAML("running", configured+", slurm.config: conf", "command: [sleep, inf]", ""))
	version := n.podIn(corev1.PodRunning, "running").Annotations[seen]
	n.kubectl("delete configmap conf " + api.AcceptedPrefix + "conf")

	n.apply(podYAML("waiting", configured+", slurm.config: conf", "command: ['true']", "restartPolicy: Never"))
	n.gateSays("waiting", "the file does not exist")
	last := n.nudged("waiting", "")
	expect.Contains(t, system(t).kubectl("get lease slurmgate-relay --output=jsonpath={.spec.holderIdentity}"), "slurmgate-webhook-")
	replica := replicas(t)[0]
	metric := func(name string) float64 { return system(t).metric(replica, name+`{role="controller"}`) }
	waiting := func() float64 { return metric("pods_waiting") }
	expect.EventuallyEqual(t, "waiting Pods", waiting, 1)
	started := metric("pod_start_seconds_count")
	for _, value := range []string{"one", "two", "three"} {
		n.setConfig("conf", "ready: "+value)
		changed := time.Now()
		n.gateSays("waiting", `reads "`+value+`"`)
		logged := timeOf(t, n.log("waiting", "init-slurm"), `(\S+ \S+) .* reads "`+value+`"`, "2006/01/02 15:04:05")
		t.Logf("the gate saw it %v after kubectl returned", logged.Sub(changed).Round(time.Millisecond))
		last = n.nudged("waiting", last)
	}
	expect.Equal(t, "the running Pod's annotation", n.podIn(corev1.PodRunning, "running").Annotations[seen], version)

	n.setConfig("conf", `slurm.conf: "`+minimal+`"`)
	expect.EventuallyEqual(t, "waiting Pods", waiting, 0)
	expect.EventuallyEqual(t, "started Pods", func() float64 { return metric("pod_start_seconds_count") }, started+1)
}

func TestACloneGetsItsOwnFacts(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	n.apply(podYAML("p", "slurm.role: accounting", printFacts+", resources: {requests: {cpu: 1m}, limits: {cpu: 1500m, memory: 100Mi}}",
		"restartPolicy: Never\nnodeName: "+sandbox.JetsonNode))
	original := n.podIn(corev1.PodSucceeded, "p")
	expect.Equal(t, "the facts", n.printed("p"), "edge / gpu:0 / Feature=edge Gres=gpu:0 CPUs=1 RealMemory=50")

	clone := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "clone", Labels: original.Labels, Annotations: original.Annotations}, Spec: original.Spec}
	clone.Spec.NodeName = sandbox.H100Node
	_, err := n.pods().Create(t.Context(), clone, metav1.CreateOptions{})
	expect.NoError(t, err)
	n.podIn(corev1.PodSucceeded, "clone")
	expect.Contains(t, n.log("clone", "main"), "Feature="+h100PlainFeatures+" ")
}

// Its facts have Gres=gpu:0, which must not need a slurm.conf that knows of GPUs.
func TestAWorkerWithoutGPUsOnAGPUNodeNeedsNoGresTypes(t *testing.T) {
	t.Parallel()
	forSuites(t, func(t *testing.T, suite sandbox.Suite) {
		n := newNamespace(t)
		n.apply(podYAML("p", "slurm.role: accounting, slurm.node-facts: 'true'", "image: "+suite.Image()+", command: [sleep, infinity]", "nodeName: "+sandbox.H100Node))
		n.podIn(corev1.PodRunning, "p")
		n.shell("p", "mkdir -p /state /run/munge; (umask 077; printf %064d 0 >/etc/munge/munge.key); munged --force")
		if suite != sandbox.Slurm2205 {
			n.shell("p", "echo CgroupPlugin=disabled >/etc/slurm/cgroup.conf")
		}
		n.startController("p", controllerConfig("SlurmctldHost=p\nSlurmdSpoolDir=/tmp/spool\nPartitionName=all Nodes=ALL\n"))
		expect.Contains(t, n.shell("p", `slurmd -D -Z --conf "$SLURMGATE_NODE_CONF" >/tmp/slurmd 2>&1 </dev/null & echo $SLURMGATE_NODE_CONF`), " Gres=gpu:0")
		expect.Eventually(t, "idle/"+h100PlainFeatures, func() string {
			return n.shell("p", "sinfo --noheader --partition=all --format=%t/%f; tail /tmp/slurmd")
		})
	})
}

func TestAWaitingPodsFactsFollowItsNode(t *testing.T) {
	n := newNamespace(t)
	n.apply(podYAML("p", worker, printFacts, "nodeName: "+sandbox.JetsonNode))
	for _, step := range [][2]string{{"=true", "edge,late"}, {"-", "edge"}} {
		n.kubectl("label node " + sandbox.JetsonNode + " slurmgate.io/feature.late" + step[0])
		n.podWhere("p", func(pod *corev1.Pod) bool {
			return strings.HasSuffix(pod.Annotations["slurmgate.io/features"], step[1])
		})
	}
	n.kubectl("delete pod p --wait=false")
}

func TestThePolicyConfinesTheRelaysAccount(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	const nowhere = "nodeSelector: {nowhere: x}"
	n.apply(podYAML("slurm", worker+", own: x", "", nowhere) + "---\n" + podYAML("other", "", "", nowhere) + "---\n" +
		podYAML("running", "slurm.role: accounting", "command: [sleep, inf]", ""))
	n.podIn(corev1.PodRunning, "running")
	const account, ours = "system:serviceaccount:slurmgate-system:slurmgate-webhook", `{"metadata":{"annotations":{"slurmgate.io/gres":"x"}}}`
	// kubectl patch would first get the Pod, which the relay may not.
	relay, err := box.ClientAs(account)
	expect.NoError(t, err)
	for _, c := range []struct{ pod, patch, want string }{
		{"slurm", ours, "no error"},
		{"other", ours, "only Slurm Pods that are pending"},
		{"running", ours, "only Slurm Pods that are pending"},
		{"slurm", `{"metadata":{"annotations":{"new":"x"}}}`, "only annotations under slurmgate.io/"},
		{"slurm", `{"metadata":{"annotations":{"own":"y"}}}`, "only annotations under slurmgate.io/"},
		{"slurm", `{"metadata":{"annotations":{"own":null}}}`, "only annotations under slurmgate.io/"},
		{"slurm", `{"metadata":{"labels":{"app":"other"}}}`, "nothing but annotations"},
		{"slurm", `{"metadata":{"finalizers":["a/b"]}}`, "nothing but annotations"},
		{"slurm", `{"status":{"podIP":"10.244.0.9"}}`, "nothing but annotations"},
	} {
		_, err := relay.CoreV1().Pods(n.name).Patch(t.Context(), c.pod, types.MergePatchType, []byte(c.patch), metav1.PatchOptions{}, "status")
		expect.Contains(t, errorText(err), c.want)
	}
}

// addArgs adds flags to one of slurmgate's Deployments.
func addArgs(t *testing.T, deployment string, args ...string) {
	t.Helper()
	var patch []map[string]string
	for _, arg := range args {
		patch = append(patch, map[string]string{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": arg})
	}
	encoded, err := json.Marshal(patch)
	expect.NoError(t, err)
	system(t).kubectl("patch deployment "+deployment+" --type=json --patch", string(encoded))
	system(t).kubectl("rollout status --timeout=5m deployment " + deployment)
}
