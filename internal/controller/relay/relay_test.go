package relay

import (
	"fmt"
	"maps"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/test/expect"
)

func TestANudgeIsRepeatedOnceAndThenRests(t *testing.T) {
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	const first = "a 2026-01-01T00:00:00Z"
	for _, c := range []struct {
		current string
		after   time.Duration
		want    string
	}{
		{"", 0, first + " 2s"},
		{"other", 0, first + " 2s"},
		{first, 500 * time.Millisecond, first + " 1.5s"},
		{first, 2 * time.Second, "a 0s"},
		{first, -time.Hour, "a 0s"},
		{"a", time.Hour, "a 0s"},
	} {
		value, again := nextNudge(c.current, "a", start.Add(c.after))
		expect.Equal(t, fmt.Sprint(c.current, " after ", c.after), fmt.Sprint(value, " ", again), c.want)
	}
}

const waitingPod = `
metadata: {name: p, annotations: {slurmgate.io/gres: "gpu:0", secret: x}}
spec:
  nodeName: n1
  resources: {limits: {cpu: 8, memory: 1Gi}}
  containers:
    - {name: proxy, resources: {limits: {cpu: 1}}}
    - name: main
      resources: {limits: {cpu: 2}}
      env: [{name: A, value: x}, {name: G, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['slurmgate.io/gres']"}}}]
  volumes:
    - {configMap: {name: b}}
    - {projected: {sources: [{configMap: {name: a}}, {configMap: {name: b}}, {configMap: {name: kube-root-ca.crt}}, {secret: {name: s}}]}}
status: {initContainerStatuses: [{name: init-slurm, state: {terminated: {exitCode: 1}}}]}`

func parse(t *testing.T) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{}
	expect.NoError(t, yaml.UnmarshalStrict([]byte(waitingPod), pod))
	return pod
}

func TestCondensingKeepsWhatIsReadAndNoAnnotation(t *testing.T) {
	pod := condensePod(parse(t))
	expect.Equal(t, "what is read", fmt.Sprint(pod.isWaiting(), pod.configMaps, pod.limits.Cpu(), pod.limits.Memory(), pod.Annotations), "true [a b] 2 1Gi map[]")
}

func TestFactsAreWrittenOnlyWhenTheyDiffer(t *testing.T) {
	pod, node := parse(t), &corev1.Node{}
	fresh := func() map[string]string { return condensePod(pod).newFacts(gres.HostOf(node)) }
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
	pod.Spec.Containers, pod.Annotations = nil, nil
	expect.Equal(t, "annotations for a Pod that takes none", len(fresh()), 0)
}

func TestAPodThatIsNotWaitingIsLeftAlone(t *testing.T) {
	for name, change := range map[string]func(*corev1.Pod){
		"unbound": func(pod *corev1.Pod) { pod.Spec.NodeName = "" },
		"open":    func(pod *corev1.Pod) { pod.Status.InitContainerStatuses[0].State.Terminated.ExitCode = 0 },
		"deleted": func(pod *corev1.Pod) { pod.DeletionTimestamp = &pod.CreationTimestamp },
	} {
		pod := parse(t)
		change(pod)
		expect.Equal(t, name, condensePod(pod).isWaiting(), false)
	}
}
