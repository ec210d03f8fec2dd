package autoscaler_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/yaml"

	refusals "github.com/slurmgate/slurmgate/internal/autoscaler"
	"github.com/slurmgate/slurmgate/test/autoscaler"
	"github.com/slurmgate/slurmgate/test/expect"
)

const (
	scan = autoscaler.ScanInterval
	ca   = "cluster-autoscaler.kubernetes.io/"
)

type maker func(kubernetes.Interface, ...autoscaler.Group) *autoscaler.Autoscaler

var both = map[string]maker{"cluster-autoscaler": autoscaler.NewClusterAutoscaler, "karpenter": autoscaler.NewKarpenter}

// rig has one empty group, whose Nodes have 4 CPUs.
type rig struct {
	*autoscaler.Autoscaler
	t      *testing.T
	client *fake.Clientset
	group  *autoscaler.CloudGroup
}

func newRig(t *testing.T, start maker) rig {
	r := rig{t: t, client: fake.NewSimpleClientset(), group: &autoscaler.CloudGroup{Name: "g", Max: 3, Resources: corev1.ResourceList{"cpu": resource.MustParse("4"), "memory": resource.MustParse("4Gi")}}}
	r.Autoscaler = start(r.client, r.group)
	return r
}

func (r rig) run(d time.Duration) { expect.NoError(r.t, r.Run(r.t.Context(), d)) }

// addNode adds a Node that is Ready. Only the Node "member" is in the group.
func (r rig) addNode(name, manifest string) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}}}
	node.Status = corev1.NodeStatus{Allocatable: r.group.Resources, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}}}
	expect.NoError(r.t, yaml.UnmarshalStrict([]byte(manifest), node))
	if name == "member" {
		node.Labels[autoscaler.GroupLabel], r.group.Target = "g", 1
	}
	expect.NoError(r.t, r.client.Tracker().Add(node))
}

// addPod adds a Pod of a StatefulSet, which requests a CPU. Without a Node it is unschedulable.
func (r rig) addPod(name, node, manifest string) {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "n", Name: name, UID: types.UID(name), CreationTimestamp: metav1.Now(),
			OwnerReferences: []metav1.OwnerReference{{Kind: "StatefulSet", Controller: new(true)}},
		},
		Spec:   corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("1")}}}}},
		Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable}}},
	}
	expect.NoError(r.t, yaml.UnmarshalStrict([]byte(manifest), pod))
	expect.NoError(r.t, r.client.Tracker().Add(pod))
}

// told returns the reasons and counts of all Events, and what the worker controller would make of them.
func (r rig) told() (events, why string) {
	list, err := r.client.CoreV1().Events("n").List(r.t.Context(), metav1.ListOptions{})
	expect.NoError(r.t, err)
	counts := map[string]int32{}
	for _, event := range list.Items {
		counts[event.Reason] += event.Count
	}
	why, _ = refusals.Refusal(&corev1.Pod{}, list.Items)
	return strings.TrimPrefix(fmt.Sprint(counts), "map"), why
}

func (r rig) expectTold(events, why string) {
	r.t.Helper()
	gotEvents, gotWhy := r.told()
	expect.Equal(r.t, "the Events", gotEvents, events)
	expect.Equal(r.t, "the refusal", gotWhy, why)
}

func TestWhichPodsKeepANode(t *testing.T) {
	const (
		marks   = "annotations: {" + ca + "safe-to-evict: 'false', karpenter.sh/do-not-disrupt: 'true'}"
		daemon  = "ownerReferences: [{kind: DaemonSet, controller: true}]"
		scratch = "spec: {volumes: [{name: a, emptyDir: {}}, {name: b, emptyDir: {}}]}"
		unsafe  = "p is not safe to evict"
		marked  = "p must not be disrupted"
	)
	listed := func(names string) string {
		return "metadata: {annotations: {" + ca + "safe-to-evict-local-volumes: '" + names + "'}}\n" + scratch
	}
	for name, c := range map[string]struct{ pod, clusterAutoscaler, karpenter string }{
		"a plain Pod":            {},
		"a marked Pod":           {"metadata: {" + marks + "}", unsafe, marked},
		"a marked daemon":        {"metadata: {" + marks + ", " + daemon + "}", "", marked},
		"a marked, deleted Pod":  {"metadata: {" + marks + ", deletionTimestamp: '2100-01-01T00:00:00Z'}", unsafe, ""},
		"a marked, overdue Pod":  {"metadata: {" + marks + ", deletionTimestamp: '2000-01-01T00:00:00Z'}", "", ""},
		"a marked, ended Pod":    {"metadata: {" + marks + "}\nstatus: {phase: Failed}", "", ""},
		"a marked, low priority": {"metadata: {" + marks + "}\nspec: {priority: -11}", "", marked},
		"an emptyDir":            {scratch, "p has the local storage a", ""},
		"an emptyDir in memory":  {"spec: {volumes: [{name: a, emptyDir: {medium: Memory}}]}", "", ""},
		"a host path":            {"spec: {volumes: [{name: a, hostPath: {path: /a}}]}", "p has the local storage a", ""},
		"listed volumes":         {listed("a,b"), "", ""},
		"a space in the list":    {listed("a, b"), "p has the local storage b", ""},
		"safe in spite of all":   {"metadata: {annotations: {" + ca + "safe-to-evict: 'true'}, ownerReferences: []}\n" + scratch, "", ""},
		"no owner":               {"metadata: {ownerReferences: []}", "p is not replicated", ""},
		"a system Pod":           {"metadata: {namespace: kube-system}", "p is a system Pod", ""},
		"a spent budget":         {"metadata: {labels: {budget: spent}}", "p has no disruption budget left", "p has no disruption budget left"},
		"a large Pod":            {"spec: {containers: [{resources: {requests: {cpu: 3}}}]}", "75% of the Node is requested", ""},
		"nowhere else to go":     {"spec: {nodeSelector: {" + autoscaler.GroupLabel + ": g}}", "p fits on no other Node", "p fits on no other Node"},
	} {
		for kind, want := range map[string]string{"cluster-autoscaler": c.clusterAutoscaler, "karpenter": c.karpenter} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				r := newRig(t, both[kind])
				expect.NoError(t, r.client.Tracker().Add(&policyv1.PodDisruptionBudget{
					ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: "b"},
					Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"budget": "spent"}}},
				}))
				r.addNode("member", "")
				r.addNode("other", "")
				r.addPod("p", "member", c.pod)
				r.run(scan)
				expect.Equal(t, "why the Node stays", r.Keeps("member"), want)
			})
		}
	}
}

func TestAnAnnotationKeepsAnEmptyNode(t *testing.T) {
	for kind, key := range map[string]string{"cluster-autoscaler": ca + "scale-down-disabled", "karpenter": "karpenter.sh/do-not-disrupt"} {
		r := newRig(t, both[kind])
		r.addNode("member", "metadata: {annotations: {"+key+": 'true'}}")
		r.run(time.Hour)
		expect.Equal(t, "why "+kind+" keeps it", r.Keeps("member"), "the Node has "+key)
		expect.Equal(t, "the size", r.group.Target, 1)
	}
}

func TestClusterAutoscalerWaitsTenMinutesAndThenCutsTheGracePeriodShort(t *testing.T) {
	r := newRig(t, autoscaler.NewClusterAutoscaler)
	r.addNode("member", "")
	r.addNode("other", "")
	r.addPod("p", "member", "spec: {terminationGracePeriodSeconds: 9999}")
	r.addPod("daemon", "member", "metadata: {ownerReferences: [{kind: DaemonSet, controller: true}]}")
	evictions := func() (all string) {
		for _, action := range r.client.Actions() {
			if action.GetSubresource() == "eviction" {
				eviction := action.(clienttesting.CreateAction).GetObject().(*policyv1.Eviction)
				all += fmt.Sprint(eviction.Name, " ", *eviction.DeleteOptions.GracePeriodSeconds)
			}
		}
		return all
	}
	r.client.PrependReactor("create", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, r.client.Tracker().Delete(corev1.SchemeGroupVersion.WithResource("pods"), "n", "p")
	})
	r.run(autoscaler.UnneededTime)
	expect.Equal(t, "the evictions", evictions(), "")
	r.run(3 * scan)
	expect.Equal(t, "the evictions", evictions(), "p 600")
	expect.Equal(t, "what was removed", fmt.Sprint(r.group.Removed), "[member]")
}

func TestAGroupGrowsOnceByWhatThePodsNeed(t *testing.T) {
	for kind, start := range both {
		r := newRig(t, start)
		for i := range 5 {
			r.addPod(fmt.Sprint("p", i), "", "")
		}
		r.addPod("asleep", "", "spec: {containers: [{resources: {requests: {cpu: 4}}}]}\nstatus: {conditions: [{type: PodScheduled, reason: SchedulingGated}]}")
		r.run(autoscaler.ProvisionTime)
		expect.Equal(t, "the size with "+kind, r.group.Target, 2)
	}
}

func TestOnlyClusterAutoscalerLearnsLabelsFromANode(t *testing.T) {
	for kind, want := range map[string]int{"cluster-autoscaler": 2, "karpenter": 1} {
		r := newRig(t, both[kind])
		r.addPod("p", "", "spec: {nodeSelector: {late: label}}")
		r.run(scan)
		expect.Equal(t, "the size of the empty group with "+kind, r.group.Target, 0)
		r.addNode("member", "metadata: {labels: {late: label}}")
		r.addPod("large", "member", "metadata: {annotations: {karpenter.sh/do-not-disrupt: 'true'}}\nspec: {containers: [{resources: {requests: {cpu: 4}}}]}")
		r.run(2 * time.Minute)
		expect.Equal(t, "the size with "+kind, r.group.Target, want)
	}
}

func TestANodeWithAStartupTaintStillCountsAsTheOrder(t *testing.T) {
	for taints, want := range map[string]int{"{key: startup-taint." + ca + "a, effect: NoSchedule}": 1, "": 2} {
		r := newRig(t, autoscaler.NewClusterAutoscaler)
		r.group.Labels = map[string]string{"late": "label"}
		r.addPod("p", "", "spec: {nodeSelector: {late: label}}")
		r.addNode("member", "spec: {taints: ["+taints+"]}")
		r.run(scan)
		expect.Equal(t, "the size with the taints ["+taints+"]", r.group.Target, want)
	}
}

func TestClusterAutoscalerReportsAShortageAsABackoff(t *testing.T) {
	const backoff = "cluster-autoscaler: in backoff after failed scale-up"
	r := newRig(t, autoscaler.NewClusterAutoscaler)
	r.group.OutOfStock = true
	r.addPod("p", "", "")
	r.run(scan)
	r.expectTold("[]", "")
	r.run(scan)
	r.expectTold("[NotTriggerScaleUp:1]", backoff)
	r.group.OutOfStock = false
	r.run(5*time.Minute - 2*scan)
	r.expectTold("[NotTriggerScaleUp:1]", backoff)
	r.run(scan)
	r.expectTold("[NotTriggerScaleUp:1 TriggeredScaleUp:1]", "")

	// The machine never comes.
	r.run(autoscaler.ProvisionTime)
	r.expectTold("[NotTriggerScaleUp:1 TriggeredScaleUp:1]", "")
	r.run(scan)
	r.expectTold("[NotTriggerScaleUp:2 TriggeredScaleUp:1]", backoff)
	expect.Equal(t, "the size", r.group.Target, 0)
}

func TestKarpenterNominatesAPodBeforeItLearnsOfAShortage(t *testing.T) {
	r := newRig(t, autoscaler.NewKarpenter)
	r.group.OutOfStock = true
	r.addPod("p", "", "")
	r.run(scan)
	r.expectTold("[Nominated:1]", "")
	r.run(scan)
	r.expectTold("[FailedScheduling:1 Nominated:1]", "karpenter: no instance type has the required offering")
	r.group.OutOfStock = false
	r.run(3 * time.Minute)
	r.expectTold("[FailedScheduling:1 Nominated:2]", "")

	// The machine never comes, and Karpenter orders another.
	r.run(autoscaler.ProvisionTime)
	r.expectTold("[FailedScheduling:1 Nominated:3]", "")
}

func TestAFullGroupIsReportedEveryFiveMinutes(t *testing.T) {
	for kind, want := range map[string][2]string{
		"cluster-autoscaler": {"[NotTriggerScaleUp:3]", "max node group size reached"},
		"karpenter":          {"[FailedScheduling:3]", "all available instance types exceed limits for nodepool"},
	} {
		r := newRig(t, both[kind])
		r.group.Max = 0
		r.addPod("p", "", "")
		r.run(11 * time.Minute)
		r.expectTold(want[0], kind+": "+want[1])
	}
}
