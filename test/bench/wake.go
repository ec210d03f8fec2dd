package main

import (
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/test/sandbox"
)

const (
	// scalerInterval is that of the loop, and bootCheckInterval how often slurmctld looks at the jobs of booting nodes.
	scalerInterval    = 15 * time.Second
	bootCheckInterval = 30 * time.Second
)

// wake times srun true where no worker runs.
//
// The Node has room and the image. srun asks whether its nodes are ready after 0.1, 1.1, 2.6, 4.6 and 7.1 s, so the times come
// in those steps. Slurm takes up to a second to power a node up. Plain power saving has no prolog.
func (b *bench) wake() []table {
	plain := b.namespace("plain").newSite().withoutSlurmgate().start()
	// These two mostly wait, so they share the time. Their runs are spread evenly over their cycles.
	var scaled, saved, elastic, woken, started samples
	var both sync.WaitGroup
	both.Go(func() {
		for _, phase := range spread(b.repeats(7), scalerInterval) {
			scaled = append(scaled, plain.wakeByLoop(phase))
		}
	})
	both.Go(func() {
		plain.shell(login, "scontrol create NodeName=cloud State=CLOUD CPUs=1 RealMemory=1024; scontrol update NodeName=cloud State=DOWN Reason=new; scontrol update NodeName=cloud State=RESUME")
		// A run ends as the cycle begins again.
		plain.wakeByPowerSaving()
		cycle := time.Now()
		for _, phase := range spread(b.repeats(5), bootCheckInterval-5*time.Second) {
			time.Sleep(time.Until(cycle.Add(phase)))
			saved, cycle = append(saved, plain.wakeByPowerSaving()), time.Now()
		}
	})
	both.Wait()
	plain.stop()

	s := b.namespace(sandbox.Slurm2411.Namespace()).newSite().start()
	defer s.stop()
	for round := range b.repeats(15) {
		up, ended := s.wakeElastic()
		woken, elastic, started = append(woken, up), append(elastic, ended), append(started, s.timeStart(fmt.Sprint("plain", round), makePlain))
	}
	starts := table{{"Until the node is up in `sinfo`", "Runs", "Seconds: median (quartiles)", "p95", "Above a plain Pod's start"}}
	starts.add("A plain slurmd Pod, from its creation", count(len(started)), started.summary(), figure(started.quantile(0.95)), started.above(started))
	starts.add("A sleeping worker, from the start of `srun`", count(len(woken)), woken.summary(), figure(woken.quantile(0.95)), woken.above(started))
	t := table{{"`srun true` with no worker awake", "Runs", "Seconds: median (quartiles)", "p95", "Against slurmgate"}}
	add := func(title string, seconds samples) {
		t.add(title, count(len(seconds)), seconds.summary(), figure(seconds.quantile(0.95)), figure(seconds.median()/elastic.median()))
	}
	add("`slurm.elastic`", elastic)
	add("A loop that scales on pending jobs every 15 s", scaled)
	add("Plain power saving", saved)
	return []table{starts, t}
}

// spread returns the middles of n equal parts of a time.
func spread(n int, whole time.Duration) (phases []time.Duration) {
	for i := range n {
		phases = append(phases, whole*time.Duration(2*i+1)/time.Duration(2*n))
	}
	return phases
}

// timeJob starts srun true on a node. The function that it returns waits for it, and returns its seconds.
func (s site) timeJob(node string) func() float64 {
	began := time.Now()
	ended := s.timeOf(login, "srun --quiet --nodelist="+node+" true; "+printTime)
	return func() float64 { return ended().Sub(began).Seconds() }
}

// wakeElastic returns the seconds until the node is up, and until srun has ended.
func (s site) wakeElastic() (up, ended float64) {
	const node = "burst-0"
	s.await(node, sleeps)
	s.when(login, nodeIs(node, "idle~"))()
	isUp := s.when(login, nodeIs(node, "mix|alloc|idle"))
	desynchronize()
	began := time.Now()
	ended = s.timeJob(node)()
	up = isUp().Sub(began).Seconds()
	s.when(login, nodeIs(node, "idle"))()
	s.shell(login, "scontrol update NodeName="+node+" State=POWER_DOWN_FORCE")
	return up, ended
}

// wakeByLoop has the loop's next turn come after phase. It reads the queue itself, with no exporter or Prometheus in between.
func (s site) wakeByLoop(phase time.Duration) float64 {
	const node = "worker-0"
	s.kubectl("scale statefulset worker --replicas=0 --namespace=" + s.name)
	s.await(node, isGone)
	s.shell(login, "scontrol update NodeName="+node+" State=DOWN Reason=scaled-in")
	seconds := s.timeJob(node)
	for time.Sleep(phase); s.shell(login, "squeue --noheader --states=PENDING --format=%n | grep "+node+" || true") == ""; {
		time.Sleep(scalerInterval)
	}
	s.kubectl("scale statefulset worker --replicas=1 --namespace=" + s.name)
	return seconds()
}

// wakeByPowerSaving makes a plain Pod as soon as Slurm powers its node up, as a ResumeProgram would.
func (s site) wakeByPowerSaving() float64 {
	const node = "cloud"
	s.when(login, nodeIs(node, "idle~"))()
	seconds := s.timeJob(node)
	s.when(login, nodeIs(node, ".*#"))()
	template := s.set("worker").Spec.Template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Name, pod.Labels["app"], pod.Spec.Containers[0].Args = node, node, []string{"-b"}
	s.create(pod)
	result := seconds()
	s.when(login, nodeIs(node, "idle"))()
	s.remove(node)
	s.shell(login, "scontrol update NodeName="+node+" State=POWER_DOWN_FORCE")
	s.when(login, nodeIs(node, ".*%"))()
	s.shell(login, "scontrol update NodeName="+node+" State=RESUME")
	return result
}
