package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/featuresource"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/machines"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

func install(t *testing.T, installation sandbox.Installation) {
	t.Helper()
	expect.NoError(t, box.Install(t.Context(), installation))
	system(t).kubectl("rollout status daemonset slurmgate-source --timeout=5m")
}

// printed returns what the source prints for a host.
func printed(ctx context.Context, args ...string) string {
	var stdout strings.Builder
	featuresource.Main(ctx, args, &stdout, os.Stderr)
	return stdout.String()
}

func TestNFDTakesEveryLabelOfEveryMachine(t *testing.T) {
	// A subdomain for each machine lets one node carry them all.
	var lines []string
	for _, machine := range machines.Names() {
		root := t.TempDir()
		_, err := machines.Extract(machine, root)
		expect.NoError(t, err)
		for _, line := range strings.Fields(printed(t.Context(), "--root", root, "--skippy")) {
			lines = append(lines, machine+"."+line)
		}
	}
	file := box.NFDDir(sandbox.JetsonNode) + "/features.d/every-machine"
	expect.NoError(t, os.WriteFile(file, []byte(strings.Join(lines, "\n")), 0o644))
	defer os.Remove(file)
	system(t).until(func() error {
		node, err := box.Client.CoreV1().Nodes().Get(t.Context(), sandbox.JetsonNode, metav1.GetOptions{})
		if err != nil {
			return err
		}
		for _, line := range lines {
			key, want, _ := strings.Cut(line, "=")
			if got, ok := node.Labels[key]; !ok || got != want {
				// NFD may have looked at the file before it was whole.
				return errors.Join(errors.New("the Node lacks "+line), os.Chmod(file, 0o644))
			}
		}
		return nil
	})
	t.Logf("%d labels of %d machines", len(lines), len(machines.Names()))
}

// TestTheSourceFromInstallToUninstall runs the DaemonSet in each of its forms.
func TestTheSourceFromInstallToUninstall(t *testing.T) {
	n, nfd := system(t), box.NFDDir(sandbox.H100Node)
	// A Slurm cluster of another test leaves one, which adds labels.
	n.kubectl("delete configmap slurmgate-nodes --ignore-not-found")

	// Unpatched, it reads this machine's own /sys and /proc, as a user without privileges.
	install(t, sandbox.Installation{RealHost: true})
	waitForLabels(t, sandbox.H100Node, printed(t.Context()))
	pod := n.kubectl("get pods --selector=app.kubernetes.io/name=slurmgate-source --field-selector=spec.nodeName=" + sandbox.H100Node + " --output=jsonpath={.items[0].metadata.name}")
	proxy := "get --raw=/api/v1/namespaces/" + n.name + "/pods/" + pod
	expect.Eventually(t, "slurmgate_source_last_success_timestamp_seconds 1.", func() string {
		metrics, err := n.try("", proxy+":8080/proxy/metrics")
		return fmt.Sprint(metrics, err, n.log(pod, "source"))
	})
	expect.Equal(t, "health", n.kubectl(proxy+":8081/proxy/healthz"), "ok")

	// This NFD runs no hooks, so the test runs the installed one, on a fixture of an old worker.
	install(t, sandbox.Installation{Component: "hook"})
	worker := t.TempDir()
	want, err := machines.Extract("nfd-worker", worker)
	expect.NoError(t, err)
	got, err := exec.CommandContext(t.Context(), nfd+"/source.d/slurmgate", "--root", worker).Output()
	expect.NoError(t, err)
	expect.Equal(t, "the hook's output", string(got), want)

	uninstallSource(t)
	noTraceOnNodes(t)

	install(t, sandbox.Installation{})
	waitForFixtureLabels(t)
}
