package e2e

import (
	"bufio"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/cert"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/cli/doctor"
	"github.com/slurmgate/slurmgate/internal/pools/config"
	pb "github.com/slurmgate/slurmgate/internal/pools/externalgrpc"
	"github.com/slurmgate/slurmgate/test/autoscaler"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/fakecherry"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

// pools is a client of the chart's server of pools, beside which runs the stand-in for Cherry.
type pools struct {
	namespace
	pb.CloudProviderClient
	manifests, cherry string
}

const withStandIn = `{"spec": {"template": {"spec": {"volumes": [{"name": "cherry", "hostPath": {"path": %q}}], "initContainers": [{
	"name": "cherry", "image": %q, "command": ["/cherry"], "restartPolicy": "Always",
	"securityContext": {"runAsUser": 65534}, "volumeMounts": [{"name": "cherry", "mountPath": "/cherry"}]}]}}}}`

// installPools installs the example's pools, as the manual says.
func installPools(t *testing.T) pools {
	a, program := pools{namespace: system(t)}, box.Dir()+"/cherry"
	expect.NoError(t, exec.CommandContext(t.Context(), "go", "build", "-o", program, "../fakecherry/serve").Run())
	a.kubectl("create secret generic slurmgate-pools --from-file=manifests/examples/pools --from-literal=authtoken=" + fakecherry.Token +
		" --from-literal=token-id=abc123 --from-literal=token-secret=0123456789abcdef")
	namespace{t, "node-feature-discovery"}.kubectl("patch daemonset nfd-worker --patch", `{"spec":{"template":{"spec":{"tolerations":[{"operator":"Exists"}]}}}}`)
	var err error
	a.manifests, err = box.Helm(t.Context(), "template", "manifests/chart", "--namespace="+a.name, "--show-only=templates/pools/*",
		"--set=pools.enabled=true,pools.nodes={0:2:a100},pools.labelTimeout=1s,pools.apiURL=http://127.0.0.1:8090/v1/")
	expect.NoError(t, err)
	_, err = box.KubectlInput(t.Context(), strings.Replace(a.manifests, "replicas: 1", "replicas: 0", 1), "apply", "--filename=-")
	expect.NoError(t, err)
	a.kubectl("patch deployment slurmgate-pools --patch", fmt.Sprintf(withStandIn, program, sandbox.BusyboxImage))
	a.kubectl("wait certificates --all --for=condition=Ready --timeout=5m")
	a.kubectl("scale deployment slurmgate-pools --replicas=1")
	a.kubectl("rollout status deployment slurmgate-pools --timeout=5m")

	secret, err := box.Client.CoreV1().Secrets(a.name).Get(t.Context(), "slurmgate-pools-client-tls", metav1.GetOptions{})
	expect.NoError(t, err)
	pair, pairErr := tls.X509KeyPair(secret.Data["tls.crt"], secret.Data["tls.key"])
	trusted, caErr := cert.NewPoolFromBytes(secret.Data["ca.crt"])
	conn, err := grpc.NewClient(a.forward("8086"), grpc.WithTransportCredentials(credentials.NewTLS(
		&tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: trusted, ServerName: "slurmgate-pools." + a.name + ".svc"})))
	expect.NoError(t, errors.Join(pairErr, caErr, err))
	t.Cleanup(func() { _ = conn.Close() })
	a.CloudProviderClient, a.cherry = pb.NewCloudProviderClient(conn), a.forward("8090")
	return a
}

// forward returns an address on the loopback for one of the Pod's ports.
func (a pools) forward(port string) string {
	command := box.Command(a.t.Context(), "port-forward", "--namespace="+a.name, "--address=127.0.0.1", "deployment/slurmgate-pools", ":"+port)
	output, err := command.StdoutPipe()
	expect.NoError(a.t, errors.Join(err, command.Start()))
	a.t.Cleanup(func() { _ = command.Wait() })
	line, err := bufio.NewReader(output).ReadString('\n')
	expect.NoError(a.t, err)
	return strings.Fields(line)[2]
}

// servers waits until Cherry has servers in these states.
func (a pools) servers(states string) (all []fakecherry.Server) {
	a.t.Helper()
	a.until(func() error {
		request, err := http.NewRequestWithContext(a.t.Context(), http.MethodGet, "http://"+a.cherry+"/servers", nil)
		expect.NoError(a.t, err)
		reply, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		var got []string
		err = json.NewDecoder(reply.Body).Decode(&all)
		for _, server := range all {
			got = append(got, server.State)
		}
		return errors.Join(err, unless(strings.Join(got, " ") == states, fmt.Sprint("the servers are ", got)))
	})
	return all
}

func TestAPoolGrowsFromZeroForAWorkerAndShrinksAgain(t *testing.T) {
	n, ctx := newNamespace(t), t.Context()
	s := newSite(t, "pooled", mainSuite, sandbox.CPUNode)
	// A line of the user's own has no type, so the node gets none.
	s.files = "  gres.conf: NodeName=a100-[0-9] Name=gpu File=/dev/nvidia[0-7]\n"
	s.start(0, gpuPartition)
	// The node config stands in for the device plugin, too.
	system(t).setConfig("slurmgate-nodes", "config: 'slurmgate.io/gpu.model=a100: {partitions: [pooled], resources: {nvidia.com/gpu: 2}}'")
	a, pool := installPools(t), &pb.GroupQuery{Id: "a100"}
	n.slurmHost("ctl", mainSuite)
	n.startController("ctl", controllerConfig("SlurmctldHost=ctl\n"))
	bare := podYAML("worker", worker+", slurm.gpu: a100, slurm.gpu-memory: '80', slurm.cuda: '12.2', slurm.partition: pooled",
		printFacts+", resources: {limits: {nvidia.com/gpu: 1}}", "restartPolicy: Never")
	n.apply(bare)
	n.explains("worker", "Unschedulable")

	// A job wakes an elastic worker, which needs the same server.
	s.startElastic("a100", "slurm.gpu: a100,", "nvidia.com/gpu: 1")
	job := s.startGPUJob("a100")
	s.explains("a100-0", "Unschedulable", "it waits for the pool a100")
	s.shows("a100-0 +- +waking")

	pending, template := n.podIn(corev1.PodPending, "worker"), &corev1.Node{}
	n.until(func() error {
		answer, err := a.NodeGroupTemplateNodeInfo(ctx, pool)
		template.Reset()
		expect.NoError(t, errors.Join(err, template.Unmarshal(answer.GetNodeBytes())))
		fits, err := nodeaffinity.GetRequiredNodeAffinity(pending).Match(template)
		return errors.Join(err, unless(fits, fmt.Sprint("the worker does not fit ", template.Labels)))
	})
	expect.Equal(t, "the template's GPUs", template.Status.Allocatable.Name("nvidia.com/gpu", "").Value(), 2)
	n.explains("worker", "Unschedulable", "it waits for the pool a100: it fits and has 0 of at most 2 servers")
	// Only the job orders the server, and the other worker comes when that is done.
	n.kubectl("delete pod worker")
	scale := scaler{autoscaler.NewClusterAutoscaler(box.Client, autoscaler.Pool{Server: a, Name: pool.Id})}
	scale.pass(t, time.Minute)
	s.hasEvent("a100-0", "TriggeredScaleUp", "a100 0->1")
	server := a.servers("active")[0]
	n.apply(bare)
	n.explains("worker", "Unschedulable", "it waits for the pool a100: a server is deployed, and has had no Node")

	// It joins as its cloud-init says, but before its driver is loaded. The test stands in for Cherry's cloud controller.
	driver := box.MachineRoot(sandbox.SpareNode) + "/sys/module/nvidia/version"
	version, id := expect.ReadFile(t, driver), fmt.Sprint("cherryservers://", server.ID)
	flags := regexp.MustCompile(`--node-labels=\S+ --register-with-taints=[^']+`).Find(server.Order.UserData)
	expect.NoError(t, errors.Join(os.Remove(driver), box.Join(ctx, string(flags), "--provider-id="+id)))
	expect.Eventually(t, "promises: slurmgate.io/cuda.code=12040 is missing; slurmgate.io/cuda.version=12.4 is missing\n", func() string {
		return namespace{t, "default"}.kubectl("get events --field-selector=reason=LabelsDiffer") + "\n"
	})
	taints := func() string {
		return a.kubectl("get node " + sandbox.SpareNode + " --output=jsonpath={.spec.taints[*].key}")
	}
	expect.Contains(t, taints(), config.StartupTaint)
	expect.Equal(t, "the worker's node", n.podIn(corev1.PodPending, "worker").Spec.NodeName, "")
	n.explains("worker", "Unschedulable", "the node "+sandbox.SpareNode+" joined", "keeps its startup taint", "cuda.code=12040 is missing")
	a.doctorFindsOfPools("pools-nodes")
	a.isConfined()
	scale.pass(t, time.Minute)
	a.servers("active")

	expect.NoError(t, os.WriteFile(driver, []byte(version), 0o644))
	job.running()
	expect.Equal(t, "the worker's node", n.podIn(corev1.PodSucceeded, "worker").Spec.NodeName, sandbox.SpareNode)
	expect.Contains(t, n.log("worker", "main"), "Gres=gpu:a100:1")
	expect.Equal(t, "taints", taints(), "")
	a.doctorFindsOfPools()

	scale.keepsNode(t, "a100-0 is not safe to evict")
	job.complete()
	s.eventually("COMPLETED/a100-0/0", "squeue --noheader --states=all --Format=State:/,NodeList:/,RestartCnt: --jobs="+job.id)
	s.podIs("a100-0", api.StateAsleep)
	scale.keepsNode(t, "")
	scale.pass(t, autoscaler.UnneededTime+2*autoscaler.ScanInterval)
	a.servers("terminating")
	s.stop()
	a.servesTheManualsMetrics()

	_, err := box.KubectlInput(ctx, a.manifests, "delete", "--filename=-", "--cascade=foreground")
	expect.NoError(t, errors.Join(err, box.Leave(ctx)))
	a.kubectl("delete configmap slurmgate-nodes slurmgate-pools-orders")
	n.kubectl("delete pod ctl --wait=false")
	doctorFinds(t)
	waitForFixtureLabels(t)
}

// doctorFindsOfPools waits until all checks of the pools have run, and only these fail.
func (a pools) doctorFindsOfPools(checks ...string) {
	a.t.Helper()
	a.until(func() error {
		// A real autoscaler calls every ten seconds.
		_, callErr := a.Refresh(a.t.Context(), &pb.Empty{})
		output, _ := a.slurmgate("doctor -o json")
		var results []doctor.Result
		err := json.Unmarshal([]byte(output), &results)
		var failed []string
		for _, result := range results {
			if result.Status == doctor.Failed && strings.HasPrefix(result.Check, "pools-") {
				failed = append(failed, result.Check)
			}
		}
		return errors.Join(callErr, err, unless(slices.Equal(failed, checks) && strings.Contains(output, `"pools-nodes"`), output))
	})
}

func (a pools) isConfined() {
	client, err := box.ClientAs("system:serviceaccount:" + a.name + ":slurmgate-pools")
	expect.NoError(a.t, err)
	for _, patch := range []string{
		`{"spec":{"taints":[{"key":"a","effect":"NoSchedule"}]}}`, `{"spec":{"unschedulable":true}}`,
		`{"metadata":{"labels":{"a":"b"}}}`, `{"metadata":{"annotations":{"a":"b"}}}`,
	} {
		_, err := client.CoreV1().Nodes().Patch(a.t.Context(), sandbox.CPUNode, types.MergePatchType, []byte(patch), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
		expect.ErrorContains(a.t, err, "but remove their startup taint")
	}
	_, err = client.CoreV1().ConfigMaps(a.name).Create(a.t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "other"}}, metav1.CreateOptions{})
	expect.ErrorContains(a.t, err, "no ConfigMap but")
	_, err = client.CoreV1().Secrets(a.name).List(a.t.Context(), metav1.ListOptions{})
	expect.ErrorContains(a.t, err, "forbidden")
}

func (a pools) servesTheManualsMetrics() {
	pod := a.kubectl("get pods --selector=app.kubernetes.io/name=slurmgate-pools --output=jsonpath={.items[0].metadata.name}")
	expect.EventuallyMetric(a.t, func() string { return a.metrics(pod) }, `slurmgate_pools_deletions_total{pool="a100",result="accepted"}`, 1)
	served := a.metrics(pod)
	expect.Metric(a.t, served, `slurmgate_pools_orders_total{pool="a100",result="accepted"}`, 1)
	expect.Contains(a.t, served, regexp.MustCompile(`slurmgate_pools_\w+`).FindAllString(expect.ReadFile(a.t, "../../docs/reference/metrics.md")+expect.ReadFile(a.t, "../../manifests/chart/alerts.yaml"), -1)...)
}
