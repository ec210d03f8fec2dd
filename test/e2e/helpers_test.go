package e2e

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

// namespace is a test's place in the cluster.
type namespace struct {
	t    *testing.T
	name string
}

func system(t *testing.T) namespace { return namespace{t, "slurmgate-system"} }

var namespaces atomic.Int64

// newNamespace makes a namespace with labels like a=b.
func newNamespace(t *testing.T, labels ...string) namespace {
	t.Helper()
	n := namespace{t, fmt.Sprint("test-", namespaces.Add(1))}
	n.kubectl("create namespace " + n.name)
	for _, label := range labels {
		n.kubectl("label namespace " + n.name + " " + label)
	}
	n.awaitAccount()
	return n
}

// awaitAccount waits until a new namespace can take Pods.
func (n namespace) awaitAccount() {
	n.t.Helper()
	n.until(func() error {
		_, err := box.Client.CoreV1().ServiceAccounts(n.name).Get(n.t.Context(), "default", metav1.GetOptions{})
		return err
	})
}

// forSuites runs a test on each release of Slurm, in parallel.
func forSuites(t *testing.T, test func(*testing.T, sandbox.Suite)) {
	for _, suite := range suites {
		t.Run(string(suite), func(t *testing.T) {
			t.Parallel()
			test(t, suite)
		})
	}
}

func (n namespace) until(check func() error) {
	n.t.Helper()
	expect.NoError(n.t, box.Until(n.t.Context(), check))
}

// try runs kubectl. The words of command are split at spaces; those of more are not.
func (n namespace) try(input, command string, more ...string) (string, error) {
	return box.KubectlInput(n.t.Context(), input, append(strings.Fields("--namespace="+n.name+" "+command), more...)...)
}

func (n namespace) kubectl(command string, more ...string) string {
	n.t.Helper()
	output, err := n.try("", command, more...)
	expect.NoError(n.t, err)
	return output
}

func (n namespace) apply(manifest string) {
	n.t.Helper()
	_, err := n.try(manifest, "apply --filename=-")
	expect.NoError(n.t, err)
}

// shell runs a script in a Pod's only container.
func (n namespace) shell(pod, script string) string {
	n.t.Helper()
	output, err := n.try(script, "exec --stdin --container=main "+pod+" -- sh -es")
	expect.NoError(n.t, err)
	return output
}

func (n namespace) pods() typedcorev1.PodInterface { return box.Client.CoreV1().Pods(n.name) }

// podYAML returns a Pod. annotations and container are the insides of flow mappings; spec is lines.
func podYAML(name, annotations, container, spec string) string {
	if !strings.Contains(container, "image:") {
		container = "image: " + sandbox.BusyboxImage + ", " + container
	}
	return fmt.Sprintf(`apiVersion: v1
kind: Pod
metadata: {name: %s, labels: {app: %[1]s}, annotations: {%s}}
spec:
  terminationGracePeriodSeconds: 0
  containers: [{name: main, %s}]
  %s
`, name, annotations, container, strings.ReplaceAll(spec, "\n", "\n  "))
}

// dryRun returns a Pod as the API server would store it.
func (n namespace) dryRun(manifest string) (*corev1.Pod, error) {
	var pod corev1.Pod
	if err := yaml.UnmarshalStrict([]byte(manifest), &pod); err != nil {
		return nil, err
	}
	return n.pods().Create(n.t.Context(), &pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
}

// podWhere waits for a Pod to pass a check.
func (n namespace) podWhere(name string, check func(*corev1.Pod) bool) (pod *corev1.Pod) {
	n.t.Helper()
	err := box.Until(n.t.Context(), func() (err error) {
		if pod, err = n.pods().Get(n.t.Context(), name, metav1.GetOptions{}); err == nil && !check(pod) {
			return fmt.Errorf("%s is at %+v", name, pod.Status)
		}
		return err
	})
	if err != nil {
		n.t.Fatalf("%v; its gate says:\n%s", err, n.log(name, "init-slurm"))
	}
	return pod
}

func (n namespace) podIn(phase corev1.PodPhase, name string) *corev1.Pod {
	n.t.Helper()
	return n.podWhere(name, func(pod *corev1.Pod) bool { return pod.Status.Phase == phase })
}

// log returns a container's log, or why there is none.
func (n namespace) log(pod, container string) string {
	log, err := n.pods().GetLogs(pod, &corev1.PodLogOptions{Container: container}).DoRaw(n.t.Context())
	if err != nil {
		return err.Error()
	}
	return string(log)
}

// printed returns the log of the container main, without the warning of a Pod that has the role accounting and no slurmdbd.
func (n namespace) printed(pod string) string {
	return strings.TrimSpace(regexp.MustCompile(`[\d/]+ [\d:]+ warning: slurmdbd is not on the PATH.*\n`).ReplaceAllString(n.log(pod, "main"), ""))
}

func (n namespace) gateSays(pod, want string) {
	n.t.Helper()
	expect.Eventually(n.t, want, func() string { return n.log(pod, "init-slurm") })
}

// refreshVolumes makes the kubelet refresh a Pod's volumes now, and not within the next minute.
func (n namespace) refreshVolumes(pods string) {
	n.t.Helper()
	n.kubectl(fmt.Sprintf("annotate pod %s --overwrite refresh=%d", pods, namespaces.Add(1)))
}

// unless returns an error with the given text unless the condition holds. It is for until.
func unless(holds bool, otherwise string) error {
	if holds {
		return nil
	}
	return errors.New(otherwise)
}

// workloadYAML returns a workload of sleeping Pods. own and template are the insides of its two mappings of annotations.
func workloadYAML(kind, name, own, template string) string {
	group, policy, selector := "apps", "Always", "selector: {matchLabels: {app: "+name+"}}, "
	if strings.HasSuffix(kind, "Job") {
		group, policy, selector = "batch", "Never", ""
	}
	spec := fmt.Sprintf(`{%stemplate: {metadata: {labels: {app: %s}, annotations: {%s}},
  spec: {restartPolicy: %s, terminationGracePeriodSeconds: 0, containers: [{name: main, image: "%s", command: [sleep, inf]}]}}}`, selector, name, template, policy, sandbox.BusyboxImage)
	if kind == "CronJob" {
		spec = "{schedule: '@yearly', jobTemplate: {spec: " + spec + "}}"
	}
	return fmt.Sprintf("apiVersion: %s/v1\nkind: %s\nmetadata: {name: %s, annotations: {%s}}\nspec: %s\n", group, kind, name, own, spec)
}
