package relay

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/test/expect"
)

const waitingPod = `
metadata: {name: p, labels: {slurmgate.io/role: worker}, annotations: {slurmgate.io/gres: "gpu:0", secret: x}}
spec:
  nodeName: n1
  resources: {limits: {cpu: 8, memory: 1Gi}}
  initContainers: [{name: init-slurm, image: gate, volumeMounts: [{name: config, mountPath: /etc/slurm}]}]
  containers:
    - {name: proxy, image: proxy, resources: {limits: {cpu: 1}}}
    - name: main
      image: slurm
      resources: {limits: {cpu: 2, nvidia.com/gpu: 1, example.com/dongle: 1}}
      env: [{name: A, value: x}, {name: G, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['slurmgate.io/gres']"}}}]
  volumes:
    - {name: all, projected: {sources: [{configMap: {name: a}}, {configMap: {name: b}}, {configMap: {name: kube-root-ca.crt}}, {secret: {name: s}}]}}
    - {name: config, configMap: {name: b}}
status: {initContainerStatuses: [{name: init-slurm, state: {terminated: {exitCode: 1}}}]}`

func newPod(t *testing.T) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{}
	expect.NoError(t, yaml.UnmarshalStrict([]byte(waitingPod), pod))
	return pod
}

func factsOf(pod *slurmPod, node *corev1.Node) gres.Facts {
	return gres.HostOf(node, nil).Facts(pod.container, gres.Claimed{})
}

// takeGPUs gives the Slurm container the variable of run-slurmd.
func takeGPUs(pod *corev1.Pod) {
	main := &pod.Spec.Containers[1]
	main.Env = append(main.Env, corev1.EnvVar{Name: gres.GPUsVariable.Name, ValueFrom: &corev1.EnvVarSource{FieldRef: gres.AnnotationField(gres.GPUsVariable.Annotation)}})
}

func TestCondensingKeepsOnlyWhatIsRead(t *testing.T) {
	pod := condensePod(newPod(t))
	expect.Equal(t, "it waits", pod.isWaiting(), true)
	expect.Equal(t, "ConfigMaps", fmt.Sprint(pod.configMaps), "[b a]")
	expect.Equal(t, "those with its configuration", fmt.Sprint(pod.config), "[b]")
	expect.Equal(t, "the container's CPUs and the Pod's memory", factsOf(pod, &corev1.Node{}).NodeConf, "Feature=unlabelled Gres=gpu:1 CPUs=2 RealMemory=907 Sockets=1 CoresPerSocket=2 ThreadsPerCore=1024")
	expect.Equal(t, "annotations", len(pod.Annotations), 0)
}

func TestWhatIsKeptOfAPodIsBounded(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		count, length := rapid.IntRange(0, 3000).Draw(r, "count"), rapid.IntRange(0, 5000).Draw(r, "length")
		pod, filler := newPod(t), strings.Repeat("9", length)
		limits, projected := pod.Spec.Containers[1].Resources.Limits, pod.Spec.Volumes[0].Projected
		projected.Sources = nil
		for i := range count {
			name := corev1.LocalObjectReference{Name: fmt.Sprint("a", i, filler[:length*(i%2)])}
			projected.Sources = append(projected.Sources, corev1.VolumeProjection{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: name}})
			limits[corev1.ResourceName(fmt.Sprint("nvidia.com/mig-", i, "g.10gb"))] = resource.MustParse("1")
			pod.Spec.Containers[1].Resources.Claims = append(pod.Spec.Containers[1].Resources.Claims, corev1.ResourceClaim{Name: fmt.Sprint("claim-", i)})
		}
		limits[corev1.ResourceMemory], pod.Annotations[nudgeAnnotation] = resource.MustParse("1"+filler), filler

		kept := condensePod(pod)
		size := len(kept.nudge) + 16*cap(kept.configMaps) + len(strings.Join(kept.configMaps, ""))
		size += len(fmt.Sprint(*kept.container))
		if size > 8<<10 {
			r.Fatalf("%d bytes are kept", size)
		}
		if !slices.Contains(kept.configMaps, "b") {
			r.Fatalf("the gate's ConfigMap is not in %v", kept.configMaps)
		}
	})
}

func TestFactsAreWrittenOnlyWhenTheyDiffer(t *testing.T) {
	pod, node := newPod(t), &corev1.Node{}
	fresh := func() map[string]string {
		kept := condensePod(pod)
		return kept.newFacts(factsOf(kept, node))
	}
	for _, change := range []func(){
		func() {},
		func() { node.Labels = map[string]string{"slurmgate.io/locality": "edge"} },
		func() { pod.UID = "a clone" },
		func() { pod.Annotations["slurmgate.io/gres"] = "gpu:9" },
	} {
		change()
		expect.Equal(t, "annotations to write", len(fresh()), 4)
		maps.Copy(pod.Annotations, fresh())
		expect.Equal(t, "annotations to write again", len(fresh()), 0)
	}
	takeGPUs(pod)
	expect.Equal(t, "the GPUs of a Pod that takes them", fresh()["slurmgate.io/gpus"], "nvidia::1")
	maps.Copy(pod.Annotations, fresh())
	expect.Equal(t, "annotations to write again", len(fresh()), 0)

	pod.Spec.Containers = nil
	expect.Equal(t, "a Pod without the variables takes facts", condensePod(pod).container != nil, false)
}

func TestAPodThatIsNotWaitingIsIgnored(t *testing.T) {
	for name, change := range map[string]func(*corev1.Pod){
		"unbound": func(pod *corev1.Pod) { pod.Spec.NodeName = "" },
		"open":    func(pod *corev1.Pod) { pod.Status.InitContainerStatuses[0].State.Terminated.ExitCode = 0 },
		"deleted": func(pod *corev1.Pod) { pod.DeletionTimestamp = &pod.CreationTimestamp },
		"no gate": func(pod *corev1.Pod) { pod.Spec.InitContainers[0].Name = "other" },
	} {
		t.Run(name, func(t *testing.T) {
			pod := newPod(t)
			change(pod)
			expect.Equal(t, "it waits", condensePod(pod).isWaiting(), false)
			expect.Equal(t, "ConfigMaps", len(condensePod(pod).configMaps), 0)
		})
	}
}
