package explain

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/fake"
	"sigs.k8s.io/yaml"

	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/hardware"
	"github.com/slurmgate/slurmgate/internal/pools/report"
	"github.com/slurmgate/slurmgate/test/expect"
)

func decode[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	expect.NoError(t, yaml.UnmarshalStrict([]byte(text), value))
	return value
}

func TestWhatRulesAPoolOutIsNamed(t *testing.T) {
	template := decode[corev1.Node](t, `
metadata: {name: template, labels: {pool: a, slurmgate.io/cuda.code: "12040", slurmgate.io/cuda.version: "12.4"}}
spec: {taints: [{key: gpu, value: "yes", effect: NoSchedule}, {key: soft, effect: PreferNoSchedule}]}
status: {allocatable: {cpu: 8, memory: 1Gi}}`)
	request, _ := annotations.Parse(map[string]string{"slurm.role": "worker", "slurm.cuda": "13"}, hardware.Builtin())
	const (
		tolerant = "tolerations: [{key: gpu, operator: Exists}]\n"
		poolA    = "{key: pool, operator: In, values: [a]}"
		notA     = "{key: pool, operator: NotIn, values: [a]}"
	)
	terms := func(text string) string {
		return tolerant + "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + text + "]}}}"
	}
	for name, c := range map[string]struct{ spec, want string }{
		"all of a node":    {tolerant + "containers: [{resources: {requests: {cpu: 8, memory: 1Gi, nvidia.com/gpu: 0}}}]", ""},
		"a taint":          {"tolerations: [{key: gpu, value: 'no'}]", "the taint gpu=yes:NoSchedule, which the Pod does not tolerate"},
		"a selector":       {tolerant + "nodeSelector: {pool: b}", "the nodeSelector pool=b (its nodes have pool=a)"},
		"an annotation":    {terms("{matchExpressions: [{key: slurmgate.io/cuda.code, operator: Gt, values: ['12999']}]}"), `slurm.cuda: "13" (its nodes have slurmgate.io/cuda.version=12.4)`},
		"either term":      {terms("{matchExpressions: [" + notA + "]}, {matchExpressions: [" + poolA + "]}"), ""},
		"the closest term": {terms("{matchExpressions: [" + notA + ", " + notA + "]}, {matchExpressions: [" + poolA + ", " + notA + "]}"), "the node affinity pool notin (a) (its nodes have pool=a)"},
		"a node's name":    {terms("{matchFields: [{key: metadata.name, operator: In, values: [x]}]}"), "the node affinity, which names a node"},
		"a missing GPU":    {tolerant + "containers: [{resources: {requests: {nvidia.com/gpu: 1}}}]", "the request nvidia.com/gpu=1 (its nodes have 0)"},
		"a sidecar's share": {
			tolerant + "containers: [{resources: {requests: {cpu: 8}}}]\ninitContainers: [{restartPolicy: Always, resources: {requests: {cpu: 10m}}}]",
			"the request cpu=8010m (its nodes have 8)",
		},
		"the Pod's own requests": {tolerant + "resources: {requests: {memory: 2Gi}}", "the request memory=2Gi (its nodes have 1Gi)"},
	} {
		t.Run(name, func(t *testing.T) {
			pod := &corev1.Pod{Spec: *decode[corev1.PodSpec](t, c.spec)}
			expect.Equal(t, "the reasons", strings.Join(misfits(pod, request.Placement, template), "; "), c.want)
		})
	}
}

func TestAPodWaitsForTheMostPromisingPoolUnlessItIsGated(t *testing.T) {
	node := &corev1.Node{}
	e := &Explainer{Namespace: "lab", Client: fake.NewSimpleClientset(), pools: &nodePools{
		catalog: hardware.Builtin(), backOffs: map[string]string{"sold-out": "none left"},
		report: &report.Report{Updated: time.Now(), Listed: time.Now(), Pools: []report.Pool{
			{Name: "full", Max: 1, Target: 1, Template: node}, {Name: "sold-out", Max: 1, Template: node}, {Name: "growing", Max: 1, Target: 1, Ordered: 1, Template: node},
		}},
	}}
	for reason, want := range map[string]string{
		corev1.PodReasonUnschedulable:   "it waits for the pool growing: an order is under way; the pool has 1 of at most 1 servers, with 1 on order",
		corev1.PodReasonSchedulingGated: "as it was",
	} {
		t.Run(reason, func(t *testing.T) {
			pod := &corev1.Pod{Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: reason}}}}
			expect.Equal(t, "the message", e.withPools(t.Context(), pod, Finding{Message: "as it was"}).Message, want)
		})
	}
}
