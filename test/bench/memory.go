package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/test/bench/admit"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

const system = "slurmgate-system"

// memory fills the API server with Nodes that have no kubelet, so that every Slurm Pod waits forever and the relay holds them all.
//
// A figure is that of the larger replica, and includes the program's own pages. An API server without streaming lists
// (WatchList) sends a starting replica all Pods and Nodes at once, which takes more memory for a moment and has not been
// measured.
func (b *bench) memory() []table {
	n := b.namespace("memory")
	b.stopControllers()
	n.store(config("slurm-conf", "ctl", ""))
	replicas := strings.Fields(b.kubectl("get pods --output=jsonpath={.items[*].metadata.name} --selector=app.kubernetes.io/name=slurmgate-webhook --namespace=" + system))
	model := must(n.core.Nodes().Get(n.ctx, sandbox.H100Node, metav1.GetOptions{}))
	t := table{{"Slurm Pods", "Nodes", "Other Pods", "Replica", "MiB resident", "at most"}}
	var nodes, others int
	measure := func(title string, pods ...string) {
		for _, pod := range pods {
			n.awaitRelay(pod, 2*nodes)
		}
		now, peak := resident(pods...)
		t.add(count(2*nodes), count(nodes), count(others), title, figure(now), figure(peak))
	}
	measure("running", replicas...)
	for _, size := range []int{b.repeats(500), b.repeats(5000)} {
		inParallel(size-nodes, 16, func(i int) { n.addNode(model, fmt.Sprint("node-", nodes+i)) })
		nodes = size
		measure("running", replicas...)
	}
	others = b.repeats(50_000)
	inParallel(others, 16, func(i int) {
		pod := n.newPod(fmt.Sprint("other-", i), sandbox.BusyboxImage, "true")
		pod.Labels, pod.Spec.NodeName = nil, fmt.Sprint("node-", i%nodes)
		n.create(pod)
	})
	measure("running", replicas...)

	fresh := must(n.core.Pods(system).Get(n.ctx, replicas[0], metav1.GetOptions{}))
	fresh.ObjectMeta = metav1.ObjectMeta{Name: "fresh"}
	must(n.core.Pods(system).Create(n.ctx, fresh, metav1.CreateOptions{}))
	measure("just started", fresh.Name)
	return []table{t}
}

// addNode adds a copy of a Node, with two workers that take its facts.
func (n namespace) addNode(model *corev1.Node, name string) {
	n.copyNode(model, name)
	for range 2 {
		pod := newWorker()
		pod.Spec.NodeName, pod.Annotations["slurm.node-facts"] = name, "true"
		n.create(pod)
	}
}

func (n namespace) copyNode(model *corev1.Node, name string) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: model.Labels, Annotations: model.Annotations}, Status: *model.Status.DeepCopy()}
	node.Status.Addresses, node.Status.Allocatable[corev1.ResourceCPU] = nil, resource.MustParse("64")
	must(n.core.Nodes().Create(n.ctx, node, metav1.CreateOptions{}))
}

// newWorker returns the typical Pod as a client sends it.
func newWorker() *corev1.Pod {
	pod := typical.DeepCopy()
	pod.Name, pod.Namespace, pod.ManagedFields, pod.OwnerReferences = "", "", nil, nil
	return pod
}

var typical = admit.Pod(admit.Typical)

// awaitRelay waits until a replica has seen that many Pods and has nothing to do, for longer than it takes to repeat a write.
func (n namespace) awaitRelay(replica string, pods int) {
	calm := 0
	check(n.box.Until(n.ctx, func() error {
		metrics, err := n.core.Pods(system).ProxyGet("http", replica, "8080", "metrics", nil).DoRaw(n.ctx)
		waiting, queued := sum(string(metrics), "slurmgate_pods_waiting{"), sum(string(metrics), "workqueue_depth{")
		if calm++; err != nil || int(waiting) != pods || queued > 0 {
			calm = 0
		}
		if calm < 8 {
			return errors.Join(err, fmt.Errorf("%s has %v of %d Pods, and %v to do", replica, waiting, pods, queued))
		}
		return nil
	}))
}

// sum adds up the Prometheus samples whose lines contain all the texts.
func sum(metrics string, texts ...string) (total float64) {
	for line := range strings.Lines(metrics) {
		if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(line, text) }) {
			total += must(strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64))
		}
	}
	return total
}
