package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

const clusterSource = "slurmgate-cluster-source"

// marked returns those labels and resources of all Nodes whose names hold a text, like
// "{dgx-h100 a/b=c, dgx-h100 a/r:2}". A space in front of the text is the start of a label's name.
func marked(t *testing.T, text string) string {
	t.Helper()
	nodes, err := box.Client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
	expect.NoError(t, err)
	var marks []string
	for _, node := range nodes.Items {
		for key, value := range node.Labels {
			if strings.Contains(" "+key, text) {
				marks = append(marks, node.Name+" "+key+"="+value)
			}
		}
		for name, amount := range node.Status.Capacity {
			if strings.Contains(string(name), text) {
				marks = append(marks, fmt.Sprint(node.Name, " ", name, ":", amount.Value()))
			}
		}
	}
	slices.Sort(marks)
	return "{" + strings.Join(marks, ", ") + "}"
}

// waitForMarks returns how long it took.
func waitForMarks(t *testing.T, text, want string) time.Duration {
	t.Helper()
	start := time.Now()
	expect.Eventually(t, "{"+want+"}", func() string { return marked(t, text) })
	return time.Since(start).Round(100 * time.Millisecond)
}

// metrics returns what a Pod serves; nothing if it does not answer.
func (n namespace) metrics(pod string) string {
	metrics, _ := n.try("", "get --raw=/api/v1/namespaces/"+n.name+"/pods/"+pod+":8080/proxy/metrics")
	return metrics
}

// metric returns the first sample whose name, after slurmgate_, and labels begin with a text; -1 if there is none.
func (n namespace) metric(pod, name string) float64 {
	match := regexp.MustCompile(`(?m)^slurmgate_` + regexp.QuoteMeta(name) + `\S* (\S+)$`).FindStringSubmatch(n.metrics(pod))
	if match == nil {
		return -1
	}
	value, err := strconv.ParseFloat(match[1], 64)
	expect.NoError(n.t, err)
	return value
}

// leader waits for a leader other than before. Its identity begins with its Pod's name.
func leader(t *testing.T, before string) (identity, pod string) {
	t.Helper()
	system(t).until(func() error {
		if identity = system(t).kubectl("get lease " + clusterSource + " --output=jsonpath={.spec.holderIdentity}"); identity == "" || identity == before {
			return fmt.Errorf("the leader is %q", identity)
		}
		return nil
	})
	pod, _, _ = strings.Cut(identity, "_")
	return identity, pod
}

func TestTheNodeConfigFromFirstEditToUninstall(t *testing.T) {
	n := system(t)
	defer install(t, sandbox.Installation{})
	edit := func(text string) { n.setConfig("slurmgate-nodes", fmt.Sprintf("config: %q", text)) }
	const (
		named     = "cpu-server:\n  resources:\n    site-seats: 24\n  labels:\n    site-cuda: 10.0\n  locality: cloud\n  partitions: [site-batch]\n"
		good      = named + "slurmgate.io/gpu.model=h100: {labels: {site-fast: yes}}\n"
		onCPU     = "cpu-server partition.slurmgate.io/site-batch=true, cpu-server slurmgate.io/site-cuda=10.0, cpu-server slurmgate.io/site-seats:24"
		published = onCPU + ", dgx-h100 slurmgate.io/site-fast=yes"
	)
	edit(good)
	t.Log("an edit took", waitForMarks(t, "site-", published))
	waitForMarks(t, "workload-manager", "cpu-server slurmgate.io/workload-manager=slurm, dgx-h100 slurmgate.io/workload-manager=slurm")
	expect.Contains(t, labelsOf(t, sandbox.CPUNode), "locality=cloud")
	user := newNamespace(t)
	user.apply(podYAML("p", "slurm.role: accounting, slurm.partition: site-batch", "command: ['true'], resources: {limits: {slurmgate.io/site-seats: 24}}", "restartPolicy: Never"))
	expect.Equal(t, "the node", user.podIn(corev1.PodSucceeded, "p").Spec.NodeName, sandbox.CPUNode)

	edit(strings.Replace(good, "24", "many", 1))
	expect.Eventually(t, `line 3: "many" cannot be the amount`, func() string {
		return n.kubectl("get events --field-selector=involvedObject.name=slurmgate-nodes,reason=InvalidConfig")
	})

	doctorFinds(t, "cluster-inputs")

	// The next leader has never seen a good config. It must remove nothing, and still restore the resources.
	const objects = "get nodefeatures --output=jsonpath={.items[*].metadata.uid}"
	before := n.kubectl(objects)
	identity, pod := leader(t, "")
	user.kill(pod)
	_, pod = leader(t, identity)
	expect.Eventually(t, "true", func() string { return fmt.Sprint(n.metric(pod, `cluster_source_stale_seconds{source="config"`) > 0) })
	// This is a kubelet's own write, which it makes at some restarts only.
	const zero = `{"slurmgate.io/site-seats":"0"}`
	n.kubectl("patch node "+sandbox.CPUNode+" --subresource=status --patch", `{"status":{"capacity":`+zero+`,"allocatable":`+zero+`}}`)
	t.Log("the resource was back after", waitForMarks(t, "site-", published))
	expect.Equal(t, "the objects", n.kubectl(objects), before)

	edit(named)
	t.Log("a removal took", waitForMarks(t, "site-", onCPU))
	expect.Equal(t, "staleness", n.metric(pod, `cluster_source_stale_seconds{source="config"`), 0)

	// The namespace stays, as it does under Helm.
	n.kubectl("delete deployment,clusterrole " + clusterSource)
	doctorFinds(t, "cluster-source")
	waitForMarks(t, "site-", "")
	waitForFixtureLabels(t)
	expect.Eventually(t, "{}", func() string { return "{" + n.kubectl("get nodefeatures,nodefeaturerules --output=name") + "}" })
	n.kubectl("delete configmap slurmgate-nodes")
}

func TestStoragePodsAndSkippysLabels(t *testing.T) {
	listed, unlisted := newNamespace(t), newNamespace(t)
	listed.kubectl("create rolebinding storage --clusterrole=slurmgate-storage-reader --serviceaccount=slurmgate-system:" + clusterSource)
	const key = "locality.skippy.io/type"
	locality := func(cpu, h100, jetson string) {
		t.Helper()
		waitForMarks(t, key, fmt.Sprintf("cpu-server %s=%s, dgx-h100 %[1]s=%[3]s, jetson-orin %[1]s=%[4]s", key, cpu, h100, jetson))
	}
	listed.kubectl("label node " + sandbox.H100Node + " " + key + "=cloud")
	addArgs(t, clusterSource, "--skippy", "--storage-namespaces="+listed.name)
	locality("edge", "cloud", "edge")
	listed.kubectl("label node --overwrite " + sandbox.JetsonNode + " " + key + "=fog")
	expect.Eventually(t, "fog", func() string {
		return system(t).kubectl("get nodefeature slurmgate-skippy." + sandbox.JetsonNode + " --output=yaml")
	})

	const readyOnDemand = "command: [sleep, inf], readinessProbe: {exec: {command: [cat, /tmp/ready]}, periodSeconds: 1, failureThreshold: 1}"
	unlisted.apply(podYAML("minio", "", "command: [sleep, inf]", "nodeName: "+sandbox.CPUNode))
	listed.apply(podYAML("other", "", "command: [sleep, inf]", "nodeName: "+sandbox.H100Node))
	listed.apply(podYAML("minio", "", readyOnDemand, "nodeName: "+sandbox.JetsonNode))
	unlisted.podIn(corev1.PodRunning, "minio")
	listed.podIn(corev1.PodRunning, "other")
	listed.podIn(corev1.PodRunning, "minio")
	expect.Equal(t, "before it is ready", marked(t, "storage.object"), "{}")
	listed.shell("minio", "touch /tmp/ready")
	waitForMarks(t, "storage.object", "jetson-orin slurmgate.io/storage.object=true")
	waitForMarks(t, "storage-node", "jetson-orin data.skippy.io/storage-node=")
	// A Pod that waits for the label may be bound before its kubelet has seen the label, and is then rejected.
	listed.apply(podYAML("user", "slurm.role: accounting, slurm.storage: object", "command: ['true']", "restartPolicy: Never"))
	expect.Equal(t, "the node", listed.podIn(corev1.PodSucceeded, "user").Spec.NodeName, sandbox.JetsonNode)
	listed.shell("minio", "rm /tmp/ready")
	waitForMarks(t, "storage.object", "")
	// NFD has written that Node twice since it was labelled by hand.
	locality("edge", "cloud", "fog")

	// A source that is no longer asked for takes its labels along.
	install(t, sandbox.Installation{})
	waitForMarks(t, key, "dgx-h100 "+key+"=cloud")
}
