package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/machines"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

// labelsOf returns a Node's slurmgate labels, as the source prints them.
func labelsOf(t *testing.T, name string) string {
	t.Helper()
	node, err := box.Client.CoreV1().Nodes().Get(t.Context(), name, metav1.GetOptions{})
	expect.NoError(t, err)
	var lines []string
	for key, value := range node.Labels {
		if strings.HasPrefix(key, "slurmgate.io/") {
			lines = append(lines, key+"="+value+"\n")
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

// waitForLabels waits until a Node has these labels and no others of slurmgate's.
func waitForLabels(t *testing.T, node, labels string) {
	t.Helper()
	expect.Eventually(t, "{"+labels+"}", func() string { return "{" + labelsOf(t, node) + "}" })
}

func waitForFixtureLabels(t *testing.T) {
	t.Helper()
	for _, node := range sandbox.Nodes {
		want, err := machines.Extract(node, t.TempDir())
		expect.NoError(t, err)
		waitForLabels(t, node, want)
	}
}

func TestNFDLabelsTheNodesFromOurSource(t *testing.T) {
	system(t).kubectl("delete configmap slurmgate-nodes --ignore-not-found") // An earlier Slurm cluster has left its GPUs there.
	waitForFixtureLabels(t)
	expect.Equal(t, "the H100 nodes", system(t).kubectl("get nodes -l slurmgate.io/gpu.model=h100 -o name"), "node/"+sandbox.H100Node)
}

func TestLabelsFollowADriverUpgrade(t *testing.T) {
	version := box.MachineRoot(sandbox.H100Node) + "/sys/module/nvidia/version"
	for _, step := range [][2]string{{"580.82.07", "13.0"}, {expect.ReadFile(t, version), "12.4"}} {
		expect.NoError(t, os.WriteFile(version, []byte(step[0]), 0o644))
		start := time.Now()
		expect.Eventually(t, "cuda.version="+step[1], func() string { return labelsOf(t, sandbox.H100Node) })
		t.Logf("the Node had the label after %v", time.Since(start).Round(100*time.Millisecond))
	}
}

func TestTheFeatureFileOutlivesTheSource(t *testing.T) {
	n := system(t)
	n.kubectl("patch daemonset slurmgate-source --patch", `{"spec":{"template":{"spec":{"nodeSelector":{"stopped":"yes"}}}}}`)
	n.kubectl("wait --for=delete pods --selector=app.kubernetes.io/name=slurmgate-source --timeout=5m")
	expect.Contains(t, expect.ReadFile(t, box.NFDDir(sandbox.H100Node)+"/features.d/slurmgate"), "# +expiry-time=", "gpu.model=h100")
	doctorFinds(t, "node-labels")
	n.kubectl("rollout undo daemonset slurmgate-source")
	n.kubectl("rollout status daemonset slurmgate-source --timeout=5m")
}

func TestAnnotationsSteerRealPods(t *testing.T) {
	t.Parallel()
	n := newNamespace(t)
	const nowhere = ""
	cases := []struct{ annotations, node string }{
		{"slurm.gpu: H100", sandbox.H100Node},
		{"slurm.gpu: 'a100, Jetson Orin'", sandbox.JetsonNode},
		{"slurm.gpu: 'false'", sandbox.CPUNode},
		{"slurm.gpu: nvidia, slurm.locality: edge", sandbox.JetsonNode},
		{"slurm.min-gpus: '8'", sandbox.H100Node},
		{"slurm.min-gpus: '9'", nowhere},
		{"slurm.gpu-memory: 80Gi", sandbox.H100Node},
		{"slurm.gpu-memory: '81'", nowhere},
		{"slurm.cuda: '12.4'", sandbox.H100Node},
		{"slurm.cuda: '12.5'", nowhere},
		{"slurm.storage: 'ssd,hdd'", sandbox.CPUNode},
		{"slurm.storage: 'nvme,hdd'", nowhere},
		{"slurm.storage: lustre", sandbox.H100Node},
		{"slurm.storage: nfs", sandbox.CPUNode},
		{"slurm.storage: ceph", nowhere},
		{"slurm.network: infiniband", sandbox.H100Node},
		{"slurm.network: roce", sandbox.CPUNode},
		{"slurm.network: 'infiniband,roce'", nowhere},
		{"slurm.locality: 'cloud,edge'", sandbox.JetsonNode},
		{"slurm.locality: edge, slurm.storage: nvme, slurm.prefer: storage", sandbox.JetsonNode},
		{"slurm.locality: edge, slurm.prefer: locality", sandbox.JetsonNode},
	}
	var manifests []string
	for i, c := range cases {
		manifests = append(manifests, podYAML(fmt.Sprint("p", i), "slurm.role: accounting, "+c.annotations, "command: ['true']", "restartPolicy: Never"))
	}
	n.apply(strings.Join(manifests, "---\n"))
	for i, c := range cases {
		// The first condition that a Pod gets is the scheduler's verdict.
		pod := n.podWhere(fmt.Sprint("p", i), func(pod *corev1.Pod) bool { return len(pod.Status.Conditions) > 0 })
		expect.Equal(t, c.annotations, pod.Spec.NodeName, c.node)
	}
}
