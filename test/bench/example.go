package main

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

// example times the example from nothing, but for its images, its volume and its key.
//
// Without slurmgate, the Pods mount slurm.conf and the key themselves, start side by side, and retry until slurmctld answers.
// With it, the kubelet starts the controller's containers one after another, and then those of the login Pod.
func (b *bench) example() []table {
	n := b.namespace(sandbox.Slurm2411.Namespace())
	ways := []struct {
		title   string
		change  func(site) site
		seconds samples
	}{
		{title: "The same Pods with no slurmgate", change: site.withoutSlurmgate},
		{title: "Those Pods, where a shell loop in an init container waits for slurmctld", change: site.withShellLoops},
		{title: "The example without its worker controller", change: site.withoutWorkerController},
		{title: "The example", change: func(s site) site { return s }},
	}
	for range b.repeats(7) {
		for i := range ways {
			s := ways[i].change(n.newSite())
			manifest := s.manifest()
			desynchronize()
			began := time.Now()
			b.apply(manifest)
			n.await(login, hasStarted)
			ended := n.when(login, "srun --immediate true 2>/dev/null")()
			ways[i].seconds = append(ways[i].seconds, ended.Sub(began).Seconds())
			s.stop()
		}
	}
	t := table{{"From `kubectl apply` to the end of the first `srun`", "Runs", "Seconds: median (quartiles)", "Above no slurmgate"}}
	for _, way := range ways {
		t.add(way.title, count(len(way.seconds)), way.seconds.summary(), way.seconds.above(ways[0].seconds))
	}
	return []table{t}
}

func (s site) withoutWorkerController() site {
	delete(s.set("controller").Spec.Template.Annotations, annotations.ManageWorkers)
	delete(s.set("controller").Spec.Template.Annotations, annotations.Reconfigure)
	return s
}

// withShellLoops is the least that any way of waiting costs. The controller has no init container.
func (s site) withShellLoops() site {
	s = s.withoutSlurmgate()
	for _, name := range []string{"login", "worker", "gpu-worker"} {
		spec := &s.set(name).Spec.Template.Spec
		spec.InitContainers = []corev1.Container{{
			Name: "wait", Image: spec.Containers[0].Image, Command: []string{"bash", "-c", "until timeout 0.2 bash -c ': </dev/tcp/controller/6817'; do sleep 0.1; done"},
		}}
	}
	return s
}
