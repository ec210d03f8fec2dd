package relay

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/test/expect"
)

// addGPUNode adds a Node that is named like the namespace, with a ResourceSlice of two GPUs.
func (n namespace) addGPUNode() {
	n.Apply(n.t, strings.ReplaceAll(`apiVersion: v1
kind: Node
metadata: {name: NAME, labels: {slurmgate.io/gpu.vendor: nvidia, slurmgate.io/gpu.model: h100}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: NAME}
spec:
  driver: gpu.nvidia.com
  nodeName: NAME
  pool: {name: pool, generation: 1, resourceSliceCount: 1}
  devices:
    - {name: gpu-0, attributes: {type: {string: gpu}, productName: {string: NVIDIA H100 80GB HBM3}}}
    - {name: gpu-1, attributes: {type: {string: mig}, productName: {string: NVIDIA H100 80GB HBM3}, profile: {string: 1g.10gb}}}`, "NAME", n.name))
}

// withClaim puts a Pod on the GPU Node, with a claim of its own name in place of its GPU limit.
func withClaim(pod *corev1.Pod) {
	takeGPUs(pod)
	main := &pod.Spec.Containers[1].Resources
	delete(main.Limits, "nvidia.com/gpu")
	main.Claims = []corev1.ResourceClaim{{Name: "gpu"}}
	pod.Spec.NodeName, pod.Spec.ResourceClaims = pod.Namespace, []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: &pod.Name}}
}

func (n namespace) addClaim(name string) {
	n.Apply(n.t, fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: %s, namespace: %s},
  spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.nvidia.com}}]}}}`, name, n.name))
}

// allocate does what the scheduler would for a Pod and its claim.
func (n namespace) allocate(name, device string) {
	pod, err := n.Clientset.CoreV1().Pods(n.name).Get(n.t.Context(), name, metav1.GetOptions{})
	expect.NoError(n.t, err)
	_, err = n.Clientset.ResourceV1().ResourceClaims(n.name).Patch(n.t.Context(), name, types.MergePatchType, fmt.Appendf(nil, `{"status": {
  "allocation": {"devices": {"results": [{"request": "gpu", "driver": "gpu.nvidia.com", "pool": "pool", "device": %q}]}},
  "reservedFor": [{"resource": "pods", "name": %q, "uid": %q}]}}`, device, name, pod.UID), metav1.PatchOptions{}, "status")
	expect.NoError(n.t, err)
}

// waitForProblem lets time pass until the relay says why the Pod p has no facts.
func (n namespace) waitForProblem(clock *clocktesting.FakeClock, want string) {
	n.t.Helper()
	expect.Eventually(n.t, want, func() string {
		clock.Step(lastRetry)
		return n.annotation("p", gres.ProblemAnnotation)
	})
	expect.Equal(n.t, "the Pod that its facts are for", n.annotation("p", gres.UIDAnnotation), "")
}

func (n namespace) waitForGPUs(clock *clocktesting.FakeClock, pod, want string) {
	n.t.Helper()
	expect.EventuallyEqual(n.t, pod+"'s GPUs", func() string {
		clock.Step(lastRetry)
		return n.annotation(pod, gres.GPUsVariable.Annotation)
	}, want)
	got, err := n.Clientset.CoreV1().Pods(n.name).Get(n.t.Context(), pod, metav1.GetOptions{})
	expect.NoError(n.t, err)
	expect.Equal(n.t, "it has a problem", metav1.HasAnnotation(got.ObjectMeta, gres.ProblemAnnotation), false)
}

// churn changes a Pod so that the relay must answer, and waits for that.
func (n namespace) churn(pod, key string) {
	n.t.Helper()
	before := n.annotation(pod, key)
	for range 3 {
		n.patchPod(pod, fmt.Sprintf(`{"metadata":{"annotations":{%q:"changed"}}}`, key))
		n.waitForAnnotation(pod, key, before)
	}
}

func testClaims(t *testing.T, n namespace) {
	n.addGPUNode()
	for pod, device := range map[string]string{"card": "gpu-0", "slice": "gpu-1"} {
		n.addPod(pod, withClaim)
		n.addClaim(pod)
		n.allocate(pod, device)
	}
	n.addPod("plain")
	r := n.start(Options{})
	n.waitForAnnotation("card", "slurmgate.io/node-conf", "Feature=nvidia,h100 Gres=gpu:h100:1 CPUs=2 RealMemory=907 Sockets=1 CoresPerSocket=2 ThreadsPerCore=1024")
	n.waitForAnnotation("slice", "slurmgate.io/gpus", "nvidia:1g.10gb:1")
	n.waitForFacts("plain")
	expect.Equal(t, "the GPUs of a Pod that does not take them", n.annotation("plain", "slurmgate.io/gpus"), "")
	n.churn("card", gresAnnotation)
	expect.Equal(t, "requests: a claim and the slices, for two Pods", r.claimReads.Load(), 4)
}

func testLateClaim(t *testing.T, n namespace) {
	clock := clocktesting.NewFakeClock(time.Now())
	r := n.start(Options{Clock: clock})
	n.addGPUNode()
	n.addPod("p", withClaim)
	n.waitForAnnotation("p", gres.ProblemAnnotation, "the ResourceClaim p does not exist")
	n.churn("p", gres.ProblemAnnotation)
	expect.Equal(t, "requests while no time passes", r.claimReads.Load(), 1)

	n.addClaim("p")
	n.waitForProblem(clock, "is not allocated for this Pod")
	n.allocate("p", "gpu-0")
	n.waitForGPUs(clock, "p", "nvidia:h100:1")
}

func testForbiddenClaims(t *testing.T, n namespace) {
	grant := func(rules string) {
		n.Apply(t, `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: no-claims}, rules: [
  {apiGroups: [""], resources: [pods, configmaps, nodes], verbs: [list, watch]}, {apiGroups: [""], resources: [pods/status], verbs: [patch]}, `+rules+`]}`)
	}
	grant("")
	n.Apply(t, "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: no-claims}, roleRef: {kind: ClusterRole, name: no-claims}, subjects: [{kind: User, name: no-claims}]}")
	clock := clocktesting.NewFakeClock(time.Now())
	r := start(t, n.User("no-claims"), Options{Namespaces: []string{n.name}, Clock: clock})
	n.addGPUNode()
	n.addPod("p", withClaim)

	n.addClaim("p")
	n.allocate("p", "gpu-0")
	n.waitForProblem(clock, "may not get resourceclaims; apply this release's ClusterRole slurmgate-relay")
	expect.Contains(t, r.log.String(), "its facts are not known", "may not get resourceclaims")
	const claims = "{apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get]}, "
	grant(claims)
	n.waitForProblem(clock, "may not list resourceslices")
	grant(claims + "{apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list]}")
	n.waitForGPUs(clock, "p", "nvidia:h100:1")
}

// The relay's requests go to a version that does not exist, so the reply is the API server's own.
func testNoClaimsAPI(t *testing.T, n namespace) {
	config := n.ServiceAccount(system, account)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			request.URL.Path = strings.Replace(request.URL.Path, "/resource.k8s.io/v1/", "/resource.k8s.io/v0/", 1)
			return next.RoundTrip(request)
		})
	})
	clock := clocktesting.NewFakeClock(time.Now())
	start(t, config, Options{Namespaces: []string{n.name}, Clock: clock})
	n.addGPUNode()
	n.Apply(t, "{apiVersion: v1, kind: Node, metadata: {name: plugin, labels: {slurmgate.io/gpu.vendor: nvidia}}, status: {capacity: {nvidia.com/gpu: 8}}}")
	n.addPod("p", withClaim)
	n.addPod("no-gpus-there", withClaim, func(pod *corev1.Pod) { pod.Spec.NodeName = "n1" })
	n.addPod("a-plugin-has-them", withClaim, func(pod *corev1.Pod) { pod.Spec.NodeName = "plugin" })
	n.addPod("has-a-limit", withClaim, func(pod *corev1.Pod) {
		pod.Spec.Containers[1].Resources.Limits = newPod(t).Spec.Containers[1].Resources.Limits
	})
	for pod, want := range map[string]string{"no-gpus-there": "none", "a-plugin-has-them": "none", "has-a-limit": "nvidia:h100:1"} {
		n.waitForGPUs(clock, pod, want)
	}
	n.addPod("plain")
	n.waitForFacts("plain")
	n.waitForProblem(clock, "the cluster does not serve resource.k8s.io/v1")
}
