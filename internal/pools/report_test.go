package pools_test

import (
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/slurmgate/slurmgate/internal/cli/doctor"
	"github.com/slurmgate/slurmgate/internal/cli/explain"
	"github.com/slurmgate/slurmgate/internal/pools/config"
	"github.com/slurmgate/slurmgate/internal/pools/report"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/test/apiserver"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/fakecherry"
	"github.com/slurmgate/slurmgate/test/slurmpods"
)

// observed is a provider that runs with the chart's roles, and a pending Pod that only the pool gpu fits.
type observed struct {
	*rig
	server *apiserver.Server
	users  slurmpods.Namespace
	pod    *corev1.Pod
}

// registration tells the commands that slurmgate is in the namespace default. It has no rules, so nothing is sent to it.
const registration = `apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: slurmgate}
webhooks: [{name: pods.slurmgate.io, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: default, name: none}}}]`

func (o observed) applyChart() {
	helm, err := exec.CommandContext(o.Context(), "../../scripts/tool", "helm").Output()
	expect.NoError(o, err)
	manifests, err := exec.CommandContext(o.Context(), strings.TrimSpace(string(helm)), "template", "../../manifests/chart", "--namespace=default",
		"--set=pools.enabled=true,pools.nodes={0:3:gpu}", "--show-only=templates/pools/rbac.yaml", "--show-only=templates/pools/server.yaml").Output()
	expect.NoError(o, err)
	o.server.Apply(o.T, string(manifests))
}

// explains waits for the pools' states, like "gpu:Ordered spare:RuledOut", and for each of the texts.
func (o observed) explains(client kubernetes.Interface, states string, texts ...string) {
	o.Helper()
	get := func() string {
		findings, err := (&explain.Explainer{Client: client, Namespace: o.users.Name}).Explain(o.Context(), o.target())
		expect.NoError(o, err)
		f, got := findings[0], []string{}
		expect.Equal(o, "the reason", f.Reason, explain.Unschedulable)
		for _, pool := range f.Pools {
			got = append(got, pool.Name+":"+string(pool.State))
		}
		text := fmt.Sprintf("%v\n%s\n%s\nfix: %s", got, f.Message, strings.Join(f.Details, "\n"), f.Fix)
		o.holdsNoSecret(text)
		return text
	}
	for _, text := range append([]string{"[" + states + "]\n"}, texts...) {
		expect.Eventually(o, text, get)
	}
}

func (o observed) target() explain.Target {
	target, err := explain.ParseTarget([]string{o.pod.Name})
	expect.NoError(o, err)
	return target
}

// poolsChecks returns a line for each of doctor's checks of the pools.
func (o observed) poolsChecks() (lines string) {
	results, err := doctor.Examine(o.Context(), o.server.Clientset, doctor.Options{Namespace: o.users.Name})
	expect.NoError(o, err)
	for _, r := range results {
		if strings.HasPrefix(r.Check, "pools") {
			lines += fmt.Sprintf("%s %s: %s\n", r.Check, r.Status, r.Message)
			expect.Equal(o, r.Check+" has a fix", r.Fix != "", r.Status != doctor.OK)
		}
	}
	o.holdsNoSecret(lines)
	return lines
}

func (o observed) doctorSays(texts ...string) {
	o.Helper()
	for _, text := range texts {
		expect.Eventually(o, text, o.poolsChecks)
	}
}

func (o observed) autoscalerStatus(written time.Time, scaleUp string) {
	status := fmt.Sprintf("time: %s\nautoscalerStatus: Running\nnodeGroups:\n- name: gpu\n  scaleUp: %s\n", written.UTC(), scaleUp)
	o.server.Apply(o.T, fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {namespace: kube-system, name: cluster-autoscaler-status}\ndata: {status: %q}", status))
}

// removeAll does what the autoscaler does with failed instances.
func (o observed) removeAll() {
	for _, instance := range o.instances("gpu") {
		expect.NoError(o, o.remove(instance.GetId()))
	}
}

func pending(pod *corev1.Pod) {
	pod.Annotations["slurm.gpu"] = "a100"
	pod.Spec.NodeName, pod.Spec.NodeSelector = "", map[string]string{"slurmgate.io/gpu.model": "a100", "partition.slurmgate.io/ampere": "true"}
	pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("1")}
	pod.Status = corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: "no nodes available"},
	}}
}

func labelled(key, value string) slurmpods.Change {
	return func(pod *corev1.Pod) { pod.Namespace, pod.Labels = "default", map[string]string{key: value} }
}

func TestExplainAndDoctorFollowAPool(t *testing.T) {
	o := observed{rig: newRig(t, "gpu=a100\ncuda=12.4\nos=plan9").withPartitions(), server: apiserver.New(t, apiserver.Options{})}
	o.server.Apply(t, registration)
	o.users = slurmpods.NewNamespace(t, o.server)
	o.pod = o.users.Pod("worker", slurm.Worker, pending)
	admin := o.server.Clientset

	t.Log("Without pools, neither says a word of them.")
	expect.Equal(t, "doctor's checks", o.poolsChecks(), "")
	findings, err := (&explain.Explainer{Client: admin, Namespace: o.users.Name}).Explain(t.Context(), o.target())
	expect.NoError(t, err)
	expect.Equal(t, "a mention of pools", strings.Contains(fmt.Sprint(findings), "pool"), false)

	t.Log("The server is installed, and does not run.")
	o.applyChart()
	o.explains(admin, "", "has not reported yet", "fix: slurmgate doctor")
	crashed := o.users.Pod("pools", slurm.Worker, labelled("app.kubernetes.io/name", "slurmgate-pools"), slurmpods.Crashing("starting\n401 Unauthorized\n"),
		func(pod *corev1.Pod) { pod.Status.Conditions = nil })
	o.doctorSays("pools-access ok", "pools-server failed: no Pod of slurmgate-pools is ready, so no pool grows or shrinks; it ended with: 401 Unauthorized\n")

	t.Log("It runs, and no autoscaler does.")
	expect.NoError(t, o.server.Client.Delete(t.Context(), crashed))
	o.users.Pod("pools-2", slurm.Worker, labelled("app.kubernetes.io/name", "slurmgate-pools"))
	o.cluster, o.options.MetricsAddress = o.server.ServiceAccount("default", "slurmgate-pools"), expect.FreeAddress()
	o.start()
	o.explains(admin, "gpu:CanGrow spare:RuledOut", "it waits for the pool gpu: it fits and has 0 of at most 3 servers, but none is on order; the autoscaler has not called",
		`the pool spare: ruled out by the nodeSelector partition.slurmgate.io/ampere=true (its nodes have no label partition.slurmgate.io/ampere), and by slurm.gpu: "a100"`)
	o.doctorSays("pools-server ok: it serves gpu (0 of at most 3), spare (0 of at most 20)", "pools-autoscaler failed", "pools-api ok", "pools-orders ok", "pools-nodes ok",
		"pools-config warning", "does not list the pool's os plan9")
	template := o.template("gpu")
	o.doctorSays("pools-autoscaler ok")
	published, err := report.Read(t.Context(), admin.CoreV1().ConfigMaps("default"))
	expect.NoError(t, err)
	expect.Equal(t, "the published template", published.Pools[0].Template.String(), template.String())

	o.testTolerations()
	o.testTenant()
	o.testFailures()
	o.testGrowth(template)
	o.testOutages()
}

func (o observed) testTolerations() {
	o.users.Pod("nfd", slurm.Worker, labelled("app", "nfd-worker"))
	o.doctorSays("pools-tolerations failed: nfd-worker does not tolerate the taint " + config.StartupTaint)
	o.users.Pod("nfd-2", slurm.Worker, labelled("app", "nfd-worker"), func(pod *corev1.Pod) {
		pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	})
	o.doctorSays("pools-tolerations ok")
}

func (o observed) testTenant() {
	user := o.users.Reader([]string{"events"})
	tenant := kubernetes.NewForConfigOrDie(user)
	for i, message := range []string{"pod triggered scale-up", "pod didn't trigger scale-up: 1 not ready for scale-up"} {
		expect.NoError(o, o.server.Client.Create(o.Context(), &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Namespace: o.users.Name, GenerateName: "e-"}, Source: corev1.EventSource{Component: "cluster-autoscaler"}, Message: message,
			InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: o.users.Name, Name: o.pod.Name, UID: o.pod.UID},
			LastTimestamp:  metav1.NewTime(time.Now().Add(time.Duration(i) * time.Second)),
		}))
	}
	o.explains(tenant, "", "were not checked (that needs the ClusterRole slurmgate-pools-reader)", "is forbidden", "ago: pod didn't trigger scale-up: 1 not ready")
	o.server.Apply(o.T, `apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: tenant}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: slurmgate-pools-reader}
subjects: [{kind: User, name: `+user.Impersonate.UserName+`}]`)
	o.explains(tenant, "gpu:CanGrow spare:RuledOut", `cannot list resource "nodes"`)
}

func (o observed) testFailures() {
	admin := o.server.Clientset
	o.Next(http.MethodPost, fakecherry.Refuse(http.StatusBadRequest, "The plan is out of stock; your password is "+fakecherry.Password))
	expect.NoError(o, o.grow(1))
	o.explains(admin, "gpu:OrderFailed spare:RuledOut", "it waits for the pool gpu: an order failed", "out of stock")
	o.removeAll()
	o.explains(admin, "gpu:BackOff spare:RuledOut", "has probably backed off", "the autoscaler's own status was not readable")
	o.doctorSays("pools-orders warning: these pools failed to grow: gpu (an order failed")

	o.autoscalerStatus(time.Now(), "{status: Backoff, backoffInfo: {errorCode: OutOfStock, errorMessage: none left}}")
	o.explains(admin, "gpu:BackOff spare:RuledOut", "the autoscaler has backed off: none left")
	o.doctorSays("gpu (the autoscaler has backed off: none left)")
	o.autoscalerStatus(time.Now().Add(-time.Hour), "{status: NoActivity}")
	o.explains(admin, "gpu:BackOff spare:RuledOut", "cluster-autoscaler-status is out of date")
	o.autoscalerStatus(time.Now(), "{status: NoActivity}")
	o.explains(admin, "gpu:CanGrow spare:RuledOut", "none is on order; an order failed")

	expect.NoError(o, o.grow(1))
	o.explains(admin, "gpu:Ordered spare:RuledOut", "an order is under way")
	o.cloudHas("provisioning")
	o.each(func(server *fakecherry.Server) { server.Status = "failed deployment" })
	o.explains(admin, "gpu:OrderFailed spare:RuledOut", "could not deploy the server")
	o.idles()
	expect.Metric(o, o.metrics(), `slurmgate_pools_orders_total{pool="gpu",result="failed"}`, 1)
	o.removeAll()
	o.cloudHas("terminating")
}

func (o observed) metrics() string {
	request, err := http.NewRequestWithContext(o.Context(), http.MethodGet, "http://"+o.options.MetricsAddress+"/metrics", nil)
	expect.NoError(o, err)
	reply, err := http.DefaultClient.Do(request)
	expect.NoError(o, err)
	defer reply.Body.Close()
	page, err := io.ReadAll(reply.Body)
	expect.NoError(o, err)
	return string(page)
}

func (o observed) waits(step string) bool {
	return expect.MetricValue(o, o.metrics(), `slurmgate_pools_waiting_seconds{pool="gpu",step="`+step+`"}`) > 0
}

func (o observed) testGrowth(template *corev1.Node) {
	admin := o.server.Clientset
	var nodes []*corev1.Node
	for i := range 3 {
		nodes = append(nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("new-", i)}, Spec: corev1.NodeSpec{ProviderID: providerID(o.Add(tags("lab", "gpu")))}})
	}
	o.explains(admin, "gpu:Joining spare:RuledOut", "a server is deployed, and has had no Node", "fix: wait for it to join")
	expect.Equal(o, "the waits", fmt.Sprint(o.waits("join"), o.waits("labels")), "true false")

	nodes[0].Spec.Taints = []corev1.Taint{{Key: config.StartupTaint, Effect: corev1.TaintEffectNoSchedule}}
	for _, node := range slices.Backward(nodes) {
		expect.NoError(o, o.server.Client.Create(o.Context(), node))
	}
	o.explains(admin, "gpu:StartupTaint spare:RuledOut", "the node new-0 joined", "keeps its startup taint", "slurmgate.io/cuda.code=12040 is missing")
	o.doctorSays("pools-nodes failed: the node new-0 joined")
	expect.Equal(o, "the waits", fmt.Sprint(o.waits("join"), o.waits("labels")), "false true")

	nodes[0].Labels = template.Labels
	expect.NoError(o, o.server.Client.Update(o.Context(), nodes[0]))
	o.explains(admin, "gpu:AtMaximum spare:RuledOut", "no node pool can add a node for it", "the pool gpu: it fits, but is at its maximum size of 3", "fix: raise the maximum of gpu")
	o.doctorSays("pools-nodes ok")
	expect.Equal(o, "the waits", fmt.Sprint(o.waits("join"), o.waits("labels")), "false false")
	expect.Contains(o, o.metrics(), regexp.MustCompile(`slurmgate_pools_\w+`).FindAllString(expect.ReadFile(o, "../../manifests/chart/alerts.yaml"), -1)...)
}

// testOutages ages the server's last report, for what takes minutes.
func (o observed) testOutages() {
	admin := o.server.Clientset
	o.Next(http.MethodGet, slices.Repeat([]fakecherry.Failure{fakecherry.Refuse(http.StatusUnauthorized, "Bad key "+fakecherry.Token)}, 100_000)...)
	o.doctorSays("pools-api warning", "401 Unauthorized")
	o.stop()
	configMaps, hourAgo := admin.CoreV1().ConfigMaps("default"), time.Now().Add(-time.Hour)
	last, err := report.Read(o.Context(), configMaps)
	expect.NoError(o, err)
	last.Listed, last.Called, last.Pools[0].Joining, last.Pools[0].JoiningSince = hourAgo, hourAgo, 1, hourAgo
	expect.NoError(o, report.Write(o.Context(), configMaps, *last))
	o.doctorSays("pools-api failed: Cherry has not listed the servers for 6", "pools-autoscaler failed: the autoscaler has not called for 6", "pools-nodes failed: these pools pay for a server that has no Node: gpu")
	o.explains(admin, "gpu:Joining spare:RuledOut", "Cherry has not listed the servers", "fix: read cloud-init's log")

	last.Updated = hourAgo
	expect.NoError(o, report.Write(o.Context(), configMaps, *last))
	o.doctorSays("pools-server warning: it is ready, but the node pools' server has not reported for 6")
	o.explains(admin, "", "has not reported for 6")
	for content, want := range map[string]string{`{"version": 2}`: "use a newer slurmgate", `{"pools": [{}]}`: "has no template", "{": "unexpected end of JSON"} {
		o.server.Apply(o.T, fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {namespace: default, name: %s}\ndata: {status.json: %q}", report.ConfigMap, content))
		o.doctorSays(want)
		o.explains(admin, "", want)
	}
	expect.NoError(o, configMaps.Delete(o.Context(), report.ConfigMap, metav1.DeleteOptions{}))
	o.doctorSays("pools-server warning: it is ready, but there is no ConfigMap slurmgate-pools-status")
	expect.NoError(o, admin.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings().Delete(o.Context(), "slurmgate-pools", metav1.DeleteOptions{}))
	o.doctorSays("could change any Node")
	expect.NoError(o, admin.RbacV1().ClusterRoleBindings().Delete(o.Context(), "slurmgate-pools", metav1.DeleteOptions{}))
	o.doctorSays("pools-access failed: the account slurmgate-pools may not watch nodes")
}
