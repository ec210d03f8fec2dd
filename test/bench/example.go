package main

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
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
	s.set("controller").Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "PROLOG", Value: api.WaitForNodesPath}}
	return s
}
