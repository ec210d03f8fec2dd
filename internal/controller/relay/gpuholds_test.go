package relay

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/test/expect"
)

// withLimit puts a Pod on the GPU Node, where it keeps its GPU limit.
func withLimit(pod *corev1.Pod) {
	takeGPUs(pod)
	pod.Spec.NodeName = pod.Namespace
}

func privileged(pod *corev1.Pod) {
	withLimit(pod)
	main := &pod.Spec.Containers[1]
	main.SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
	delete(main.Resources.Limits, "nvidia.com/gpu")
}

// sharing has a Pod use a request of the claim "shared", or all of it.
func sharing(request string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		withClaim(pod)
		pod.Spec.Containers[1].Resources.Claims[0].Request, pod.Spec.ResourceClaims[0].ResourceClaimName = request, new("shared")
	}
}

func asleep(pod *corev1.Pod) {
	pod.Spec.NodeName, pod.Spec.SchedulingGates = "", []corev1.PodSchedulingGate{{Name: api.SleepGate}}
	pod.Spec.Containers[1].Env = append(pod.Spec.Containers[1].Env, corev1.EnvVar{Name: api.ElasticVariable})
}

// deleteWithin leaves the Pod terminating unless the grace period is zero, since no kubelet ends it.
func (n namespace) deleteWithin(name string, grace int64) {
	expect.NoError(n.t, n.Clientset.CoreV1().Pods(n.name).Delete(n.t.Context(), name, metav1.DeleteOptions{GracePeriodSeconds: &grace}))
}

const gpusAnnotation = "slurmgate.io/gpus"

func testPrivilegedWorkers(t *testing.T, n namespace) {
	n.addGPUNode()
	const workers = 8
	for i := range workers {
		n.addPod(fmt.Sprint("p", i), privileged)
	}
	first := n.start(Options{})
	var holders []string
	for i := range workers {
		name := fmt.Sprint("p", i)
		expect.EventuallyEqual(t, name+" has facts", func() bool { return n.annotation(name, gpusAnnotation) != "" }, true)
		if n.annotation(name, gpusAnnotation) != "none" {
			holders = append(holders, name)
		} else {
			expect.Equal(t, "its node", n.annotation(name, "slurmgate.io/node-conf"), "Feature=unlabelled Gres=gpu:0 CPUs=2 RealMemory=907")
			expect.Contains(t, n.annotation(name, api.GPUsTakenAnnotation), "give this worker a GPU limit")
		}
	}
	expect.Equal(t, "the workers that declare the GPUs", len(holders), 1)

	// Another relay knows only what the Pods show.
	first.stop()
	n.start(Options{})
	n.addPod("limited", withLimit)
	n.waitForAnnotation("limited", gres.ProblemAnnotation, "the worker "+holders[0]+" is privileged and has no GPU limit, so it has declared all GPUs of the Node "+n.name+"; give it a GPU limit")
	n.deleteWithin(holders[0], 0)
	n.waitForAnnotation("limited", gpusAnnotation, "nvidia:h100:1")
	n.addPod("late", privileged)
	n.waitForAnnotation("late", gpusAnnotation, "none")
	n.addPod("limited-too", withLimit)
	n.waitForAnnotation("limited-too", gpusAnnotation, "nvidia:h100:1")
}

func testForgedHold(t *testing.T, n namespace) {
	n.addGPUNode()
	n.addPod("forger", withLimit)
	forger, err := n.Clientset.CoreV1().Pods(n.name).Get(t.Context(), "forger", metav1.GetOptions{})
	expect.NoError(t, err)
	n.patchPod("forger", fmt.Sprintf(`{"metadata":{"annotations":{%q:%q,%q:"nvidia:h100:all"}}}`, gres.UIDAnnotation, forger.UID, gpusAnnotation))
	n.patchPod("forger", `{"status":{"phase":"Running"}}`, "status")
	n.addPod("p", withLimit)
	n.start(Options{})
	n.waitForAnnotation("p", gpusAnnotation, "nvidia:h100:1")
}

func testSharedClaim(t *testing.T, n namespace) {
	n.addGPUNode()
	n.Apply(t, `{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: shared, namespace: `+n.name+`}, spec: {devices: {requests: [
  {name: a, exactly: {deviceClassName: gpu.nvidia.com}}, {name: b, exactly: {deviceClassName: gpu.nvidia.com}}]}}}`)
	_, err := n.Clientset.ResourceV1().ResourceClaims(n.name).Patch(t.Context(), "shared", types.MergePatchType, []byte(`{"status": {
  "allocation": {"devices": {"results": [{"request": "a", "driver": "gpu.nvidia.com", "pool": "pool", "device": "gpu-0"}, {"request": "b", "driver": "gpu.nvidia.com", "pool": "pool", "device": "gpu-1"}]}},
  "reservedFor": [{"resource": "podgroups", "name": "all", "uid": "1"}]}}`), metav1.PatchOptions{}, "status")
	expect.NoError(t, err)
	n.start(Options{})
	for _, worker := range []struct{ name, request, gpus string }{{"a", "a", "nvidia:h100:1"}, {"b", "b", "nvidia:1g.10gb:1"}, {"whole", "", "none"}, {"a-too", "a", "none"}} {
		n.addPod(worker.name, sharing(worker.request))
		n.waitForAnnotation(worker.name, gpusAnnotation, worker.gpus)
	}
	const reason = "the worker a has declared the GPUs of the ResourceClaim shared; give each worker its own from a ResourceClaimTemplate"
	expect.Equal(t, "the reason", n.annotation("a-too", api.GPUsTakenAnnotation), reason)

	n.deleteWithin("a", 3600)
	n.addPod("successor", sharing("a"))
	n.waitForAnnotation("successor", gres.ProblemAnnotation, reason)
	n.deleteWithin("a", 0)
	n.waitForAnnotation("successor", gpusAnnotation, "nvidia:h100:1")
	expect.Equal(t, "the GPUs of the worker that has started without them", n.annotation("a-too", gpusAnnotation), "none")
}

func testSleepers(t *testing.T, n namespace) {
	clock := clocktesting.NewFakeClock(time.Now())
	n.start(Options{Clock: clock})
	n.addPod("p", sharing(""), asleep)
	n.waitForProblem(clock, "the ResourceClaim shared does not exist")
	n.addClaim("shared")
	n.waitForProblem(clock, "the DeviceClass gpu.nvidia.com does not exist")
	n.Apply(t, "{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpu.nvidia.com}, spec: {}}")
	expect.EventuallyEqual(t, "what it asks for", func() string {
		clock.Step(lastRetry)
		return n.annotation("p", gres.RequestedAnnotation)
	}, `[{"vendor":"nvidia","count":1}]`)
	expect.Equal(t, "its problem", n.annotation("p", gres.ProblemAnnotation), "")
	expect.Equal(t, "the Pod that its facts are for", n.annotation("p", gres.UIDAnnotation), "")

	n.addPod("second", sharing(""), asleep)
	n.waitForAnnotation("second", gres.RequestedAnnotation, "[]")
	expect.Contains(t, n.annotation("second", api.GPUsTakenAnnotation), "the worker p has declared")

	n.addPod("typo", withClaim, asleep, func(pod *corev1.Pod) {
		pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: new("typo")}}
	})
	n.waitForAnnotation("typo", gres.ProblemAnnotation, "no ResourceClaim has been made for gpu yet; check that its ResourceClaimTemplate exists")
}
