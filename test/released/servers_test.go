package released

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/slurmgate/slurmgate/test/apiserver"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/fakecherry"
	"github.com/slurmgate/slurmgate/test/program"
)

const system = "slurmgate-system"

// cluster has the shipped roles, a Slurm cluster's ConfigMap and a few Nodes.
type cluster struct {
	*apiserver.Server
	slurmgate string
}

func TestTheServersReadStoredDataAndServeTheirMetrics(t *testing.T) {
	t.Parallel()
	c := cluster{apiserver.New(t, apiserver.Options{NFD: true}), program.Build(t, "slurmgate")}
	c.ApplyFiles(t, "manifests/base/namespace.yaml", "manifests/base/relay.yaml", "manifests/base/cluster-source-rbac.yaml")
	c.Apply(t, expect.ReadFile(t, "testdata/slurm-conf.yaml"))
	for name, labels := range map[string]string{
		"node01": "", "gpu07": "", "edge-1": "", "zoned": "topology.kubernetes.io/zone: b",
		"h100": "slurmgate.io/detected: 'true', slurmgate.io/gpu.vendor: nvidia, slurmgate.io/gpu.model: h100",
	} {
		c.Apply(t, fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {%s}}}", name, labels))
	}
	t.Run("webhook", c.testWebhook)
	t.Run("cluster source", c.testClusterSource)
	t.Run("pools", c.testPools)
}

func (c cluster) kubeconfig(t *testing.T, account string) string {
	return "--kubeconfig=" + apiserver.Kubeconfig(t, c.ServiceAccount(system, account))
}

func (c cluster) testWebhook(t *testing.T) {
	certificate, key, err := cert.GenerateSelfSignedCertKey("localhost", nil, nil)
	expect.NoError(t, err)
	dir := t.TempDir()
	expect.WriteFile(t, dir+"/tls.crt", string(certificate))
	expect.WriteFile(t, dir+"/tls.key", string(key))
	startAndCheckMetrics(t, "webhook", nil, c.slurmgate, "serve", "webhook", "--bind-address=127.0.0.1:0", "--cert-dir="+dir,
		"--config=testdata/config.yaml", "--leader-elect=false", c.kubeconfig(t, "slurmgate-webhook"))

	c.Apply(t, expect.ReadFile(t, "testdata/scheduled-pod.yaml"))
	eventuallyHasLines(t, "testdata/scheduled-pod-facts.txt", func() string {
		pod, err := c.Clientset.CoreV1().Pods("slurm").Get(t.Context(), "worker", metav1.GetOptions{})
		expect.NoError(t, err)
		return lines("", pod.Annotations)
	})
}

func (c cluster) testClusterSource(t *testing.T) {
	expect.NoError(t, c.Client.Create(t.Context(), &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: system, Name: "slurmgate-nodes"},
		Data:       map[string]string{"config": expect.ReadFile(t, "testdata/node-config.yaml")},
	}))
	startAndCheckMetrics(t, "cluster-source", nil, c.slurmgate, "serve", "cluster-source", "--namespace="+system,
		"--slurm-conf=slurm/slurm-conf", c.kubeconfig(t, "slurmgate-cluster-source"))

	eventuallyHasLines(t, "testdata/node-features.txt", func() string {
		var features nfd.NodeFeatureList
		expect.NoError(t, c.Client.List(t.Context(), &features))
		var text strings.Builder
		for _, feature := range features.Items {
			node := feature.Labels[nfd.NodeFeatureObjNodeNameLabel]
			text.WriteString(lines(node+" label ", feature.Spec.Labels))
			for name, attributes := range feature.Spec.Features.Attributes {
				text.WriteString(lines(node+" attribute "+name+" ", attributes.Elements))
			}
		}
		return text.String()
	})
}

func (c cluster) testPools(t *testing.T) {
	cherry := httptest.NewServer(fakecherry.New())
	t.Cleanup(cherry.Close)
	env := []string{"CHERRY_AUTH_TOKEN=" + fakecherry.Token, "BOOTSTRAP_TOKEN_ID=abc123", "BOOTSTRAP_TOKEN_SECRET=0123456789abcdef"}
	startAndCheckMetrics(t, "pools", env, c.slurmgate, "serve", "pools", "--bind-address=127.0.0.1:0", "--api-url="+cherry.URL+"/v1/",
		"--cloud-config=testdata/pools/cloud-config", "--nodes=0:4:a100", "--namespace="+system, "--kubeconfig="+apiserver.Kubeconfig(t, c.Config))
}

func TestTheNodeSourceServesItsMetrics(t *testing.T) {
	t.Parallel()
	startAndCheckMetrics(t, "source", nil, program.Build(t, "slurmgate-source"), "watch", "--root="+machineRoot(t, "dgx-h100"), "--features-dir="+t.TempDir())
}

// startAndCheckMetrics starts a server, and waits until it serves each series of the release, with the same type.
func startAndCheckMetrics(t *testing.T, name string, env []string, path string, args ...string) {
	t.Helper()
	// No other package uses this loopback address, so the port stays free until the server takes it.
	listener, err := net.Listen("tcp", "127.0.63.7:0")
	expect.NoError(t, err)
	address := listener.Addr().String()
	expect.NoError(t, listener.Close())
	start(t, env, path, append(args, "--metrics-bind-address="+address, "--health-probe-bind-address=127.0.0.1:0")...)

	values := regexp.MustCompile(`(?m)^([^#].*) \S+$`)
	eventuallyHasLines(t, "testdata/metrics-"+name+".txt", func() string {
		response, err := http.Get("http://" + address + "/metrics")
		if err != nil {
			return "" // It is not listening yet.
		}
		defer response.Body.Close()
		page, err := io.ReadAll(response.Body)
		expect.NoError(t, err)
		return values.ReplaceAllString(string(page), "$1")
	})
}

func lines(prefix string, pairs map[string]string) string {
	var text strings.Builder
	for key, value := range pairs {
		fmt.Fprintf(&text, "%s%s=%s\n", prefix, key, value)
	}
	return text.String()
}
