package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

const (
	restTime = time.Minute
	// fleetLabel is on the Nodes that this part makes.
	fleetLabel = "bench-fleet"
)

// fleet runs the worker controller beside a real slurmctld. The workers are records without a slurmd, and Pods and Nodes without a kubelet.
//
// Each Pod has 5 KB, a Node of its own and a job. No job starts or ends meanwhile. Ten workers are drained one by one, and the rest that
// follows lasts a minute. The CPU time includes scontrol and squeue, and the writes leave out the Lease. slurmctld's time is that of its RPCs in sdiag.
func (b *bench) fleet() []table {
	n := b.namespace("fleet")
	n.kubectl("wait --for=create configmap/kube-root-ca.crt --namespace=" + n.name)
	b.stopControllers()
	n.kubectl("create secret generic munge --from-literal=munge.key=" + strings.Repeat("k", 32) + " --namespace=" + n.name)
	n.kubectl(fmt.Sprintf("create rolebinding workers --clusterrole=%s --serviceaccount=%s:default --namespace=%[2]s", api.WorkersRole, n.name))
	n.kubectl(fmt.Sprintf("create clusterrolebinding fleet --clusterrole=%s --serviceaccount=%s:default", api.WorkersNodesRole, n.name))
	model := must(n.core.Nodes().Get(n.ctx, sandbox.H100Node, metav1.GetOptions{}))
	model.Labels[fleetLabel] = "true"

	t := table{{
		"Workers", "Queued jobs", "MiB resident", "at most, with its commands", "At rest: writes of Pods and Events", "RPCs a second", "% of slurmctld's time", "CPU, in % of a core",
		"Seconds until a drain shows: median", "slowest",
	}}
	baseline := table{{"Plain `squeue` every 4 s, for the same queue", "MiB", "% of slurmctld's time"}}
	var owners []lifecycle.Owner
	for _, size := range []int{b.repeats(500), b.repeats(5000)} {
		first := len(owners)
		owners = append(owners, make([]lifecycle.Owner, size-first)...)
		inParallel(size-first, 16, func(i int) { owners[first+i] = n.addRunningWorker(model, first+i) })
		own, plain := n.measureFleet(owners, 20*size)
		t.add(own...)
		baseline.add(plain...)
	}
	check(n.pods.DeleteCollection(n.ctx, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}, metav1.ListOptions{}))
	check(n.core.Nodes().DeleteCollection(n.ctx, metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: fleetLabel}))
	return []table{t, baseline}
}

func (n namespace) addRunningWorker(model *corev1.Node, i int) lifecycle.Owner {
	pod := newWorker()
	pod.Name, pod.Spec.NodeName = fmt.Sprint("w-", i), fmt.Sprint("machine-", i)
	pod.Labels["app"] = "w"
	n.copyNode(model, pod.Spec.NodeName)
	pod = must(n.pods.Create(n.ctx, pod, metav1.CreateOptions{}))
	pod.Status = corev1.PodStatus{
		Phase: corev1.PodRunning, StartTime: new(metav1.Now()), QOSClass: pod.Status.QOSClass,
		Conditions:        []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
		ContainerStatuses: []corev1.ContainerStatus{{Name: pod.Spec.Containers[0].Name, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}},
	}
	pod.ResourceVersion = "" // The relay may have written to it.
	must(n.pods.UpdateStatus(n.ctx, pod, metav1.UpdateOptions{}))
	return lifecycle.Owner{Namespace: n.name, Pod: pod.Name, UID: string(pod.UID), Machine: pod.Spec.NodeName}
}

// measureFleet starts a controller for Pods that all exist, which is when it needs the most memory.
func (n namespace) measureFleet(owners []lifecycle.Owner, queued int) (own, plain []string) {
	name := fmt.Sprint("ctl", len(owners))
	n.store(configFor(name, "localhost", len(owners), "SlurmdTimeout=0\n"+roomForJobs))
	pod := n.newPod(name, sandbox.Slurm2411.Image(), "exec slurmctld -D")
	pod.Annotations = map[string]string{annotations.Role: "controller", annotations.Config: name, annotations.MungeSecret: "munge", annotations.ManageWorkers: "true"}
	pod.Spec.Hostname, pod.Spec.NodeName = "ctl", sandbox.CPUNode
	n.create(pod)
	n.logged(name, servingLine)

	all := fmt.Sprintf("NodeName=w-[0-%d]", len(owners)-1)
	commands := []string{"create " + all + " State=FUTURE CPUs=64 RealMemory=512000 Feature=nvidia,h100,cuda-12,nvme,infiniband"}
	for _, owner := range owners {
		commands = append(commands, fmt.Sprintf("update NodeName=%s NodeAddr=127.0.0.1 Comment=%q", owner.Pod, owner.Into("")))
	}
	// After RESUME, Slurm would wait for a slurmd.
	commands = append(commands, "update "+all+" State=DOWN Reason=new", "update "+all+" State=IDLE")
	must(n.box.KubectlInput(n.ctx, strings.Join(commands, "\n")+"\n", "exec", "--stdin", "--namespace="+n.name, name, "--", "scontrol"))
	shows := func(state api.WorkerState) func(*corev1.Pod) bool {
		return func(pod *corev1.Pod) bool { return pod.Labels[string(labels.State)] == string(state) }
	}

	n.fillQueue(name, len(owners), queued)
	for _, owner := range owners {
		n.await(owner.Pod, shows(api.StateBusy))
	}
	controller := process("ctl", "/slurmgate/bin/slurmgate serve workers")
	peak := family(controller)
	var seconds samples
	for _, i := range rand.Perm(len(owners))[:n.repeats(10)] {
		time.Sleep(2*time.Second + rand.N(4*time.Second))
		began := time.Now()
		n.shell(name, "scontrol update State=DRAIN Reason=fan NodeName="+owners[i].Pod)
		n.await(owners[i].Pod, shows(api.StateDraining))
		seconds = append(seconds, time.Since(began).Seconds())
	}

	time.Sleep(30 * time.Second)
	writes, cpu, began := n.writes(), cpuSeconds(controller), time.Now()
	rpcsBefore, busyBefore := n.rpcs(name)
	time.Sleep(restTime)
	rpcs, busy := n.rpcs(name)
	elapsed, memory, most := time.Since(began).Seconds(), must(controller.NewStatus()), peak()
	writes, cpu = n.writes()-writes, cpuSeconds(controller)-cpu
	share := (busy - busyBefore) / elapsed
	squeueMemory, bothShares := n.squeueLoop(name)
	n.remove(name)
	return []string{
			count(len(owners)), count(queued), figure(float64(memory.VmRSS) / mebibyte), figure(most), count(int(writes)), figure((rpcs - rpcsBefore) / elapsed),
			figure(100 * share), figure(100 * cpu / elapsed), figure(seconds.median()), figure(seconds.quantile(1)),
		},
		[]string{count(queued) + " queued jobs", figure(squeueMemory), figure(100 * (bothShares - share))}
}

// writes returns how many requests to change Pods and Events the API server has had.
func (n namespace) writes() (total float64) {
	metrics := n.kubectl("get --raw=/metrics")
	for _, verb := range []string{"POST", "PUT", "PATCH", "APPLY", "DELETE"} {
		for _, resource := range []string{"pods", "events"} {
			total += sum(metrics, "apiserver_request_total{", `,resource="`+resource+`"`, `verb="`+verb+`"`)
		}
	}
	return total
}
