package relay

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/test/expect"
)

func ofDaemonSet(pod *corev1.Pod) {
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "d", UID: "d", Controller: new(true)}}
}

func TestWhichWorkersNeedTheirNodePinned(t *testing.T) {
	deleted := func(tolerations ...corev1.Toleration) func(*corev1.Pod) {
		return func(pod *corev1.Pod) { pod.DeletionTimestamp, pod.Spec.Tolerations = new(metav1.Now()), tolerations }
	}
	for name, c := range map[string]struct {
		change func(*corev1.Pod)
		want   [len(pins)]bool
	}{
		"a StatefulSet's":            {change: func(*corev1.Pod) {}},
		"a DaemonSet's":              {ofDaemonSet, [...]bool{true, false}},
		"an idle one":                {change: func(pod *corev1.Pod) { ofDaemonSet(pod); pod.Annotations = nil }},
		"one at its gate":            {change: func(pod *corev1.Pod) { ofDaemonSet(pod); pod.Status.Phase = corev1.PodPending }},
		"a login Pod":                {change: func(pod *corev1.Pod) { ofDaemonSet(pod); pod.Labels["slurmgate.io/role"] = "login" }},
		"an expendable one":          {func(pod *corev1.Pod) { pod.Spec.Priority = new(int32(-11)) }, [...]bool{true, false}},
		"a draining one":             {change: deleted(corev1.Toleration{Key: "gpu", Operator: corev1.TolerationOpExists})},
		"a draining, tolerating one": {deleted(corev1.Toleration{Operator: corev1.TolerationOpExists}), [...]bool{false, true}},
	} {
		t.Run(name, func(t *testing.T) {
			pod := newPod(t)
			pod.Annotations, pod.Status.Phase = maps.Clone(api.EvictionMarks), corev1.PodRunning
			c.change(pod)
			expect.Equal(t, "the pins", condensePod(pod).needs, c.want)
		})
	}
}

// Every relay looks after all Nodes, so this test has an API server of its own.
func TestABusyDaemonSetWorkersNodeIsPinned(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	a, b := newNamespace(t, s, "a"), newNamespace(t, s, "b")
	const disabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	s.Apply(t, "{apiVersion: v1, kind: Node, metadata: {name: admins, annotations: {"+disabled+": 'true'}}}")
	s.Apply(t, "{apiVersion: v1, kind: Node, metadata: {name: left-over, annotations: {"+disabled+": 'true', "+pins[0].pinners+": a}}}")
	addWorker := func(n namespace, node string) {
		n.addPod(node, ofDaemonSet, func(pod *corev1.Pod) { pod.Spec.NodeName, pod.Annotations = node, maps.Clone(api.EvictionMarks) })
		n.patchPod(node, `{"status":{"phase":"Running"}}`, "status")
	}
	waitFor := func(node, want string) {
		t.Helper()
		expect.EventuallyEqual(t, "the annotations of "+node, func() string {
			got, err := s.Clientset.CoreV1().Nodes().Get(t.Context(), node, metav1.GetOptions{})
			expect.NoError(t, err)
			return strings.TrimSpace(got.Annotations[disabled] + " " + got.Annotations[pins[0].pinners])
		}, want)
	}
	const idle = `{"metadata":{"annotations":{"` + api.SafeToEvict + `":null}}}`
	relay := start(t, s.ServiceAccount(system, account), Options{Namespaces: []string{"a", "b"}})
	waitFor("left-over", "")
	addWorker(a, "admins")
	addWorker(a, "n1")
	addWorker(b, "n1")
	waitFor("n1", "true a,b")
	a.patchPod("admins", idle)
	a.patchPod("n1", idle)
	waitFor("n1", "true b")
	waitFor("admins", "true")
	relay.stop()

	t.Log("A relay that cannot read a namespace keeps its pin.")
	s.Apply(t, "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: blind}, roleRef: {kind: ClusterRole, name: slurmgate-relay-nodes}, subjects: [{kind: User, name: blind}]}")
	grant := func(namespace string) {
		s.Apply(t, "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: blind, namespace: "+namespace+"}, roleRef: {kind: ClusterRole, name: slurmgate-relay}, subjects: [{kind: User, name: blind}]}")
	}
	grant("a")
	start(t, s.User("blind"), Options{Namespaces: []string{"a", "b"}})
	b.patchPod("n1", idle)
	a.patchPod("n1", `{"metadata":{"annotations":{"`+api.SafeToEvict+`":"false"}}}`)
	waitFor("n1", "true a,b")
	grant("b")
	waitFor("n1", "true a")
	expect.NoError(t, s.Clientset.CoreV1().Pods("a").Delete(t.Context(), "n1", *metav1.NewDeleteOptions(0)))
	waitFor("n1", "")

	nodes := kubernetes.NewForConfigOrDie(s.ServiceAccount(system, account)).CoreV1().Nodes()
	for _, patch := range []string{`{"spec":{"unschedulable":true}}`, `{"spec":{"taints":[{"key":"a","effect":"NoSchedule"}]}}`, `{"metadata":{"labels":{"a":"b"}}}`, `{"metadata":{"annotations":{"a":"b"}}}`} {
		expect.Eventually(t, "may change nothing of a Node but", func() string {
			_, err := nodes.Patch(t.Context(), "n1", types.MergePatchType, []byte(patch), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
			return fmt.Sprint(err)
		})
	}
}
