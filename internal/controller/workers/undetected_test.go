package workers

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/gres"
	"github.com/slurmgate/slurmgate/internal/placement"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/test/apiserver"
	"github.com/slurmgate/slurmgate/test/expect"
)

// wakeForEdge wakes a worker that needs a Node at the edge, and reports which Nodes it then fits.
func (g *rig) wakeForEdge() (fits func(name string, labels map[string]string) bool) {
	required := placement.FromSelector(edgeLabels, "")
	g.addPod("w-1", func(pod *corev1.Pod) {
		pod.Spec.NodeName, pod.Spec.SchedulingGates, pod.Status = "", []corev1.PodSchedulingGate{{Name: api.SleepGate}}, corev1.PodStatus{}
		pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: api.ElasticVariable}}
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{
				{MatchExpressions: []corev1.NodeSelectorRequirement{required[0].NodeSelectorRequirement, required[1].NodeSelectorRequirement}},
				{MatchExpressions: placement.Undetected(required)},
			},
		}}}
	})
	g.staysAt("idle asleep")
	record := g.Node("w-1")
	expect.Contains(g.t, g.Changes(), "Feature=edge,")
	record.State = cloud | slurm.Idle | slurm.PoweringUp
	g.Put("w-1", record)
	expect.EventuallyEqual(g.t, "the gates", func() int { return len(g.pod("w-1").Spec.SchedulingGates) }, 0)
	return func(name string, labels map[string]string) bool {
		matches, err := nodeaffinity.GetRequiredNodeAffinity(g.pod("w-1")).Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}})
		expect.NoError(g.t, err)
		return matches
	}
}

var edgeLabels = map[string]string{"slurmgate.io/detected": "true", "slurmgate.io/locality": "edge"}

func testUndetectedNodes(t *testing.T, server *apiserver.Server) {
	g := newRig(t, server, 1, "")
	g.start()
	fits := g.wakeForEdge()
	expect.Equal(t, "it fits a template", fits("template", nil), true)
	expect.Equal(t, "it fits a Node that had no labels", fits(g.machine("w-0"), nil), false)
	expect.Equal(t, "it fits that Node once it has them", fits(g.machine("w-0"), edgeLabels), true)
}

func testUnknownNodes(t *testing.T, server *apiserver.Server) {
	g := newRig(t, server, 1, "")
	g.bindRole(account)
	g.startReplica()
	fits := g.wakeForEdge()
	expect.Equal(t, "it fits a Node without labels", fits("any", nil), false)
	expect.Equal(t, "it fits a Node with them", fits("any", edgeLabels), true)
}

func testMisplaced(t *testing.T, server *apiserver.Server) {
	g := newRig(t, server, 0, "")
	add := func(name string, fit api.Fit, change func(*corev1.Pod)) {
		g.addPod(name, func(pod *corev1.Pod) {
			pod.Status = corev1.PodStatus{Phase: corev1.PodPending}
			pod.Annotations = map[string]string{api.FitAnnotation: string(fit), gres.ProblemAnnotation: "it has a t4"}
		}, change)
	}
	add("w-0", api.RuledOut, func(*corev1.Pod) {})
	add("w-1", api.FitUnknown, func(*corev1.Pod) {})
	add("w-2", api.RuledOut, func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodRunning })
	add("w-3", api.RuledOut, func(pod *corev1.Pod) { pod.OwnerReferences = nil })
	g.start()
	expect.Eventually(t, "w-0 Warning WrongHardware: w-0 leaves the Node "+g.machine("w-0")+": it has a t4", g.events)
	g.waitForPasses(5)
	deleted := slices.DeleteFunc([]string{"w-0", "w-1", "w-2", "w-3"}, func(name string) bool { return g.pod(name).DeletionTimestamp == nil })
	expect.Equal(t, "the deleted Pods", strings.Join(deleted, " "), "w-0")
}
