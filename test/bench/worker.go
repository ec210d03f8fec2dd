package main

import (
	"fmt"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

// workerKinds change the example's worker. The first is the baseline.
var workerKinds = []struct {
	title  string
	change func(*corev1.PodTemplateSpec)
}{
	{"A plain slurmd Pod", makePlain},
	{"That Pod behind the gate", func(t *corev1.PodTemplateSpec) {
		makePlain(t)
		t.Annotations = map[string]string{annotations.Role: "worker", annotations.DrainTimeout: "0", annotations.ManageNode: "false"}
	}},
	{"The example's worker", func(*corev1.PodTemplateSpec) {}},
	{"The same with plain `slurmd` as its command", func(t *corev1.PodTemplateSpec) {
		t.Spec.Containers[0].Command = []string{"slurmd", "-D", "-Z", "--conf", "$(" + api.NodeConfVariable + ")"}
	}},
}

// worker times a worker's start and its replacement, while all that it needs is ready.
//
// The kinds take turns in a random order, and sinfo is asked every 50 ms. A start is timed from the request that creates the
// Pod, and a replacement from the last line of the old worker's job.
func (b *bench) worker() []table {
	s := b.namespace(sandbox.Slurm2411.Namespace()).newSite().start()
	defer s.stop()
	starts := make([]samples, len(workerKinds))
	for round := range b.repeats(11) {
		for _, i := range rand.Perm(len(workerKinds)) {
			starts[i] = append(starts[i], s.timeStart(fmt.Sprint("w", round, "-", i), workerKinds[i].change))
		}
	}
	t := table{{"Until the worker is idle in `sinfo`", "Runs", "Seconds: median (quartiles)", "p95", "Above a plain Pod's start"}}
	add := func(title string, seconds samples) {
		t.add(title, count(len(seconds)), seconds.summary(), figure(seconds.quantile(0.95)), seconds.above(starts[0]))
	}
	for i, kind := range workerKinds {
		add(kind.title, starts[i])
	}

	var deleted, rolled samples
	for range b.repeats(7) {
		deleted = append(deleted, s.timeReplacement("delete pod worker-0 --wait=false"))
		rolled = append(rolled, s.timeReplacement("rollout restart statefulset worker"))
	}
	add("The replacement of a deleted worker, from its last job's end", deleted)
	add("The same in a rollout", rolled)

	agent := must(process("worker-0", ours).NewStatus())
	return []table{t, {{"Beside slurmd", "MiB resident"}, {"The agent", figure(float64(agent.VmRSS) / mebibyte)}}}
}

func (s site) timeStart(name string, change func(*corev1.PodTemplateSpec)) float64 {
	template := s.set("worker").Spec.Template.DeepCopy()
	delete(template.Annotations, annotations.MaxUnavailable)
	change(template)
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Name, pod.Labels["app"], pod.Spec.NodeSelector = name, name, map[string]string{corev1.LabelHostname: sandbox.CPUNode}

	idle := s.when(login, nodeIs(name, "idle"))
	desynchronize()
	began := time.Now()
	s.create(pod)
	seconds := idle().Sub(began).Seconds()
	s.remove(name)
	// The worker controller may have been quicker.
	s.shell(login, "scontrol delete NodeName="+name+" 2>/dev/null || true")
	return seconds
}

// timeReplacement runs a command of kubectl while worker-0 has a job.
func (s site) timeReplacement(command string) float64 {
	s.await("worker-0", kube.IsReady)
	ended := s.timeOf(login, fmt.Sprintf("srun --nodelist=worker-0 sh -c 'sleep %.3f; %s'", 3+rand.Float64(), printTime))
	s.when(login, nodeIs("worker-0", "mix|alloc"))()
	s.kubectl(command + " --namespace=" + s.name)
	s.when(login, nodeIs("worker-0", "drng"))()
	idle := s.when(login, nodeIs("worker-0", "idle"))
	return idle().Sub(ended()).Seconds()
}
