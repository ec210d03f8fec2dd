package autoscaler_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/internal/autoscaler"
	"github.com/slurmgate/slurmgate/test/expect"
)

func at(second int) time.Time { return time.Unix(1_800_000_000+int64(second), 0) }

func event(second int, source, reason, message string) corev1.Event {
	return corev1.Event{
		Source: corev1.EventSource{Component: source}, Reason: reason, Message: message,
		FirstTimestamp: metav1.NewTime(at(second)), LastTimestamp: metav1.NewTime(at(second)), Count: 1,
	}
}

func repeated(e corev1.Event, second int) corev1.Event {
	e.LastTimestamp, e.Count = metav1.NewTime(at(second)), e.Count+1
	return e
}

func triggered(second int) corev1.Event {
	return event(second, "cluster-autoscaler", "TriggeredScaleUp", "pod triggered scale-up: [{a100 0->1 (max: 1)}]")
}

func notTriggered(second int, causes string) corev1.Event {
	return event(second, "cluster-autoscaler", "NotTriggerScaleUp", "pod didn't trigger scale-up: "+causes)
}

func nominated(second int) corev1.Event {
	return event(second, "karpenter", "Nominated", "Pod should schedule on: nodeclaim/gpu-x7k2p")
}

func failed(second int, causes string) corev1.Event {
	return event(second, "karpenter", "FailedScheduling", "Failed to schedule pod, "+causes)
}

const (
	backoff  = "1 in backoff after failed scale-up"
	full     = "1 max node group size reached"
	misfit   = "2 node(s) didn't match Pod's node affinity/selector"
	noOffer  = `no instance type has the required offering, requirements=karpenter.sh/nodepool In [gpu], resources={"cpu":"1"}`
	badLabel = `incompatible requirements, label "slurmgate.io/gpu.model" does not have known values`

	saysBackoff = "cluster-autoscaler: in backoff after failed scale-up"
	saysFull    = "cluster-autoscaler: max node group size reached"
	saysNoOffer = "karpenter: no instance type has the required offering"
)

func TestTheLastWordOfEachAutoscalerCounts(t *testing.T) {
	type events = []corev1.Event
	scheduler := event(9, "default-scheduler", "FailedScheduling", "0/3 nodes are available: 3 Insufficient cpu.")
	series := corev1.Event{
		ReportingController: "karpenter", Reason: "FailedScheduling", Message: noOffer,
		EventTime: metav1.NewMicroTime(at(0)), Series: &corev1.EventSeries{Count: 2, LastObservedTime: metav1.NewMicroTime(at(300))},
	}
	for name, c := range map[string]struct {
		events events
		why    string
	}{
		"no Event":                        {},
		"only the scheduler":              {events{scheduler}, ""},
		"an order":                        {events{triggered(0), scheduler}, ""},
		"a full group":                    {events{notTriggered(0, misfit+", "+full)}, saysFull},
		"an order that failed":            {events{triggered(0), notTriggered(10, backoff+", "+misfit)}, saysBackoff},
		"an order after the backoff":      {events{repeated(triggered(0), 310), notTriggered(10, backoff)}, ""},
		"a second order that failed":      {events{repeated(triggered(0), 310), repeated(notTriggered(10, backoff), 320)}, saysBackoff},
		"both in one second":              {events{triggered(0), notTriggered(0, backoff)}, ""},
		"a new Node without its labels":   {events{triggered(0), notTriggered(90, full)}, ""},
		"full before and after the order": {events{repeated(notTriggered(0, full), 300), triggered(200)}, ""},
		"a new Node that never fits":      {events{triggered(0), repeated(notTriggered(90, full), 390)}, saysFull},
		"the same in another order":       {events{triggered(0), notTriggered(90, full+", "+misfit), notTriggered(390, misfit+", "+full)}, saysFull},
		"the newer of two refusals":       {events{notTriggered(0, full), notTriggered(300, backoff)}, saysBackoff},
		"no group fits":                   {events{notTriggered(0, misfit)}, "cluster-autoscaler: node(s) didn't match Pod's node affinity/selector"},
		"no group at all":                 {events{notTriggered(0, "")}, "cluster-autoscaler: no node group can grow"},
		"a full cluster":                  {events{notTriggered(0, "max total nodes in cluster reached")}, "cluster-autoscaler: max total nodes in cluster reached"},
		"a quota": {
			events{notTriggered(0, misfit+`, 1 exceeded quota: "cluster-wide", resources: cpu, memory`)},
			"cluster-autoscaler: exceeded quota: cluster-wide, resources: cpu, memory",
		},
		"a NodeClaim":                   {events{nominated(0), scheduler}, ""},
		"a NodeClaim without capacity":  {events{nominated(0), failed(8, badLabel+"; "+noOffer)}, saysNoOffer},
		"a NodeClaim after the refusal": {events{failed(0, noOffer), nominated(180)}, ""},
		"a NodePool's limits": {
			events{failed(0, "all available instance types exceed limits for nodepool (NodePool=gpu)")},
			"karpenter: all available instance types exceed limits for nodepool",
		},
		"a managed Karpenter":       {events{event(0, "compute", "FailedScheduling", "Failed to schedule pod, "+noOffer)}, saysNoOffer},
		"combined Events":           {events{event(0, "karpenter", "FailedScheduling", "(combined from similar events): Failed to schedule pod, "+noOffer)}, saysNoOffer},
		"a series of the newer API": {events{nominated(100), series}, saysNoOffer},
		"only Karpenter can help":   {events{nominated(0), notTriggered(10, misfit)}, ""},
		"only the other can help":   {events{triggered(0), failed(10, badLabel)}, ""},
		"neither can help":          {events{notTriggered(0, full), failed(10, badLabel)}, saysFull},
	} {
		t.Run(name, func(t *testing.T) {
			for range 2 {
				why, refused := autoscaler.Refusal(&corev1.Pod{}, c.events)
				expect.Equal(t, "why", why, c.why)
				expect.Equal(t, "refused", refused, c.why != "")
				slices.Reverse(c.events)
			}
			for _, e := range c.events {
				expect.Equal(t, e.Reason+" is listed", slices.Contains(autoscaler.Reasons, e.Reason), true)
			}
		})
	}
}

func TestAPodThatNeedsNoMachineIsNotRefused(t *testing.T) {
	for name, pod := range map[string]*corev1.Pod{
		"scheduled":  {Spec: corev1.PodSpec{NodeName: "a"}},
		"preempting": {Status: corev1.PodStatus{NominatedNodeName: "a"}},
		"asleep":     {Spec: corev1.PodSpec{SchedulingGates: []corev1.PodSchedulingGate{{Name: "a"}}}},
	} {
		t.Run(name, func(t *testing.T) {
			_, refused := autoscaler.Refusal(pod, []corev1.Event{notTriggered(0, backoff)})
			expect.Equal(t, "refused", refused, false)
		})
	}
}

func TestTheExplanationIsOneShortLineOfPlainText(t *testing.T) {
	why, _ := autoscaler.Refusal(&corev1.Pod{}, []corev1.Event{failed(0, "a\n\"b\" State=DOWN|é "+strings.Repeat("x", 500))})
	expect.Equal(t, "why", why, "karpenter: a b State DOWN "+strings.Repeat("x", 91)+"...")
}
