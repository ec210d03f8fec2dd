package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

func uninstallSource(t *testing.T) {
	t.Helper()
	output, code := system(t).slurmgate("uninstall-source")
	expect.Equal(t, "uninstall-source", fmt.Sprint(code, output), "0")
}

func noTraceOnNodes(t *testing.T) {
	t.Helper()
	waitForMarks(t, "slurmgate.io/", "")
	for _, node := range sandbox.Nodes {
		left, err := fs.Glob(os.DirFS(box.NFDDir(node)), "*/*")
		expect.NoError(t, err)
		expect.Equal(t, "files on "+node, strings.Join(left, " "), "")
	}
}

func noTrace(t *testing.T) {
	t.Helper()
	noTraceOnNodes(t)
	const kinds = "mutatingwebhookconfigurations,validatingwebhookconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings," +
		"clusterroles,clusterrolebindings,roles,rolebindings,serviceaccounts,nodefeatures,nodefeaturerules,deployments,daemonsets,jobs"
	system(t).until(func() error {
		left := regexp.MustCompile(`\S*/slurmgate\S*`).FindAllString(system(t).kubectl("get --all-namespaces --output=name "+kinds), -1)
		return unless(len(left) == 0, fmt.Sprint("these are left: ", left))
	})
}

// TestSurvivesAnUpgradeBetweenInstallAndUninstall swaps the kustomize base for the chart, in another namespace.
func TestSurvivesAnUpgradeBetweenInstallAndUninstall(t *testing.T) {
	uninstallSource(t)
	system(t).kubectl("delete --kustomize=manifests/base --wait=false")
	noTrace(t)
	doctorFinds(t, "installation")

	inside, outside, own := newNamespace(t), newNamespace(t), namespace{t, "chart"}
	helm := func(args string) {
		t.Helper()
		_, err := box.Helm(t.Context(), strings.Fields(args+" --namespace="+own.name)...)
		expect.NoError(t, err)
	}
	inside.apply(podYAML("older", worker, "", "nodeSelector: {nowhere: x}"))
	helm("install slurmgate manifests/chart --create-namespace --wait --set image.registry=localhost --set source.hostRoot=" + sandbox.FixtureRoot + " --set namespaces={" + inside.name + "}")
	own.setConfig("slurmgate-nodes", "config: 'cpu-server: {resources: {seats: 1}}'")
	waitForMarks(t, "seats", "cpu-server slurmgate.io/seats:1")
	doctorFinds(t)
	inside.explains("older", "NotInjected")
	outside.apply(podYAML("p", worker, "", "nodeSelector: {nowhere: x}"))
	outside.explains("p", "NotInjected", "limited to namespaces other than")
	answer, _ := outside.try("", "auth can-i list pods --as=system:serviceaccount:chart:slurmgate-webhook")
	expect.Equal(t, "the relay may look outside", strings.TrimSpace(answer), "no")

	inside.kubectl("delete rolebinding slurmgate-relay")
	own.kubectl("delete validatingadmissionpolicybinding slurmgate-relay")
	doctorFinds(t, "relay", "relay-policy")
	inside.apply(podYAML("facts", "slurm.role: accounting", printFacts, "restartPolicy: Never"))
	inside.explains("facts", "RelayDown", "the relay's account may not watch pods")

	// An upgrade puts both back, and replaces every Pod.
	for round := range expect.Soak(1, 4) {
		inside.unharmed(func() {
			helm(fmt.Sprintf("upgrade slurmgate manifests/chart --wait --reuse-values --set-string webhook.podAnnotations.round=%d,source.podAnnotations.round=%[1]d,clusterSource.podAnnotations.round=%[1]d", round))
			own.until(func() error {
				rounds := own.kubectl("get pods " + webhookPods + " --output=jsonpath={.items[*].metadata.annotations.round},{.items[*].spec.serviceAccountName}")
				return unless(rounds == fmt.Sprintf("%d %[1]d,slurmgate-webhook slurmgate-webhook", round), "old replicas are left: "+rounds)
			})
		})
	}
	inside.podIn(corev1.PodSucceeded, "facts")
	doctorFinds(t)

	helm("uninstall slurmgate")
	noTrace(t)
	waitForMarks(t, "seats", "")

	own.kubectl("delete namespace " + own.name + " --wait=false")
	own.until(func() error { return box.Install(t.Context(), sandbox.Installation{}) })
	doctorFinds(t)
	waitForFixtureLabels(t)
}

func TestAllButTheNodeSourceIsRestricted(t *testing.T) {
	t.Parallel()
	n := newNamespace(t, "pod-security.kubernetes.io/warn=restricted")
	chart, err := box.Helm(t.Context(), "template", "manifests/chart", "--namespace="+n.name, "--set=pools.enabled=true,pools.nodes={0:1:a}")
	expect.NoError(t, err)
	var verdicts []string
	for document := range strings.SplitSeq(chart, "\n---\n") {
		if kind := regexp.MustCompile(`(?m)^kind: (Deployment|DaemonSet|Job)$`).FindStringSubmatch(document); kind != nil {
			_, err := n.try(document, "create --dry-run=server --warnings-as-errors --filename=-")
			verdicts = append(verdicts, fmt.Sprint(kind[1], " ", err == nil))
		}
	}
	expect.Equal(t, "which pass", strings.Join(verdicts, ", "), "DaemonSet false, Deployment true, Deployment true, Deployment true, Job true")
}

func TestNoAccountMayReadSecretsOrWriteUnconfined(t *testing.T) {
	t.Parallel()
	for _, account := range []string{"webhook", "cluster-source", "source"} {
		for _, request := range []string{"get secrets", "list secrets", "watch secrets", "patch nodes", "patch pods", "create pods", "update configmaps"} {
			answer, _ := system(t).try("", "auth can-i "+request+" --as=system:serviceaccount:slurmgate-system:slurmgate-"+account)
			// Policies confine the relay to the accepted copies, and to the autoscalers' annotations.
			expect.Equal(t, account+" may "+request, strings.TrimSpace(answer) != "no", account == "webhook" && (request == "update configmaps" || request == "patch nodes"))
		}
	}
}

// workersMetrics begins the names that a worker controller serves. TestMaintenance checks those.
const workersMetrics = "slurmgate_workers_"

// poolsMetrics begins the names that the node pools serve. Their own test checks those.
const poolsMetrics = "slurmgate_pools_"

func documentedMetrics(t *testing.T) []string {
	text := expect.ReadFile(t, "../../manifests/chart/alerts.yaml") + expect.ReadFile(t, "../../docs/reference/metrics.md")
	return regexp.MustCompile(`slurmgate_\w+`).FindAllString(text, -1)
}

func TestTheAlertsAndTheManualNameMetricsThatAreServed(t *testing.T) {
	t.Parallel()
	n := system(t)
	// Some appear only once a leader has done its first round.
	n.until(func() error {
		served := ""
		for _, pod := range strings.Fields(n.kubectl("get pods --output=jsonpath={.items[*].metadata.name}")) {
			served += n.metrics(pod)
		}
		missing := slices.DeleteFunc(documentedMetrics(t), func(name string) bool {
			return strings.HasPrefix(name, workersMetrics) || strings.HasPrefix(name, poolsMetrics) || strings.Contains(served, "\n"+name)
		})
		return unless(len(missing) == 0, fmt.Sprint("these are not served: ", missing))
	})
}
