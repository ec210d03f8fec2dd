package relay

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/yaml"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/test/expect"
)

const (
	needsH100  = "slurmgate.io/detected=true,slurmgate.io/cuda.code>12039,slurmgate.io/gpu.model in (h100,h200)"
	confirmed  = "annotations: {nfd.node.kubernetes.io/feature-labels: 'cpu-x,slurmgate.io/detected'}, "
	hasH100    = "labels: {slurmgate.io/detected: 'true', slurmgate.io/gpu.model: h100, slurmgate.io/cuda.code: '12040'}"
	hasT4      = "labels: {slurmgate.io/detected: 'true', slurmgate.io/gpu.model: t4}"
	lacksCUDA  = "labels: {slurmgate.io/detected: 'true', slurmgate.io/gpu.model: h100}"
	young, old = time.Minute, settleTime
)

func TestAPodStartsOnlyOnANodeThatIsKnownToFit(t *testing.T) {
	for name, c := range map[string]struct {
		node, selector string
		age            time.Duration
		withoutNFD     bool
		want           api.Fit
		why            string
	}{
		"the right hardware":          {node: confirmed + hasH100, selector: needsH100, age: young},
		"no labels yet":               {selector: needsH100, age: young, want: api.FitUnknown, why: "NFD has not labelled"},
		"no labels ever":              {selector: needsH100, age: old, want: api.FitUnknown, why: "tolerate its taints"},
		"no labels, and no needs":     {age: young},
		"another model":               {node: confirmed + hasT4, selector: needsH100, age: young, want: api.RuledOut, why: "the Node has slurmgate.io/gpu.model=t4"},
		"a GPU that is not wanted":    {node: confirmed + hasT4, selector: "!slurmgate.io/gpu.model", age: young, want: api.RuledOut},
		"a driver that is late":       {node: confirmed + lacksCUDA, selector: needsH100, age: young, want: api.FitUnknown, why: "cuda.code>12039"},
		"a driver that never comes":   {node: confirmed + lacksCUDA, selector: needsH100, age: old, want: api.RuledOut},
		"preset labels":               {node: hasH100, selector: needsH100, age: young, want: api.FitUnknown, why: "NFD has not confirmed"},
		"preset labels, and no needs": {node: hasH100, age: young, want: api.FitUnknown},
		"labels that NFD never sees":  {node: hasH100, selector: needsH100, age: old},
		"a cluster without NFD":       {node: hasH100, selector: needsH100, age: young, withoutNFD: true},
		"a named instance of NFD":     {node: "annotations: {a.nfd.node.kubernetes.io/feature-labels: slurmgate.io/detected}, " + hasH100, selector: needsH100, age: young},
		"NFD before the node source":  {node: "annotations: {nfd.node.kubernetes.io/feature-labels: cpu-x}, " + hasH100, selector: needsH100, age: young, want: api.FitUnknown},
	} {
		t.Run(name, func(t *testing.T) {
			var node corev1.Node
			expect.NoError(t, yaml.UnmarshalStrict([]byte("metadata: {creationTimestamp: '2030-01-01T00:00:00Z', "+c.node+"}"), &node))
			got := labellingOf(&node).judge(c.selector, !c.withoutNFD, node.CreationTimestamp.Add(c.age))
			expect.Equal(t, "the fit", got.fit, c.want)
			expect.Contains(t, got.why, c.why)
		})
	}
}

func testFit(t *testing.T, n namespace) {
	clock := clocktesting.NewFakeClock(time.Now())
	label := func(metadata string) { n.Apply(t, "{apiVersion: v1, kind: Node, metadata: {name: new, "+metadata+"}}") }
	label("")
	n.start(Options{Clock: clock})
	n.addPod("p", func(pod *corev1.Pod) { pod.Spec.NodeName, pod.Annotations[api.PlacementAnnotation] = "new", needsH100 })
	n.waitForAnnotation("p", api.FitAnnotation, string(api.FitUnknown))
	label(confirmed + hasT4)
	n.waitForAnnotation("p", api.FitAnnotation, string(api.RuledOut))
	expect.Contains(t, n.annotation("p", gres.ProblemAnnotation), "gpu.model=t4")
	expect.Equal(t, "whom the facts are for", n.annotation("p", gres.UIDAnnotation), "")

	label(confirmed + hasH100)
	n.waitForAnnotation("p", api.FitAnnotation, string(api.Fits))
	expect.Contains(t, n.annotation("p", "slurmgate.io/features"), "h100")
	expect.Equal(t, "the problem", n.annotation("p", gres.ProblemAnnotation), "")
}
