package main

import (
	"fmt"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

// The workers of a rollout, and the seconds that their jobs have left.
const rolloutWorkers, shortestJob, longestJob = 12, 20, 60

// rollout rolls two copies of the example's workers side by side. Both drain, and differ only in who replaces the Pods.
//
// RollingUpdate takes one worker at a time, while the other workers start new jobs.
func (b *bench) rollout() []table {
	s := b.namespace(sandbox.Slurm2411.Namespace()).newSite()
	managed, rolling := s.copyWorkers("managed"), s.copyWorkers("rolling")
	managed.Spec.Template.Annotations[annotations.MaxUnavailable] = "100%"
	delete(rolling.Spec.Template.Annotations, annotations.MaxUnavailable)
	rolling.Spec.UpdateStrategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
	s.objects = append(s.objects, managed, rolling)
	defer s.start().stop()

	var theirs float64
	var both sync.WaitGroup
	both.Go(func() { theirs = s.timeRollout(rolling.Name) })
	ours := s.timeRollout(managed.Name)
	both.Wait()
	t := table{{"Rolling 12 busy workers, once", "Seconds", "Beyond the longest job"}}
	t.add("`slurm.max-unavailable: 100%`", figure(ours), figure(ours-longestJob))
	t.add("`RollingUpdate`", figure(theirs), figure(theirs-longestJob))
	return []table{t}
}

// copyWorkers returns a StatefulSet whose workers have its name as a feature.
func (s site) copyWorkers(name string) *appsv1.StatefulSet {
	set := s.set("worker").DeepCopy()
	set.Name, set.Spec.Replicas = name, new(int32(rolloutWorkers))
	set.Spec.Selector.MatchLabels["app"], set.Spec.Template.Labels["app"] = name, name
	delete(set.Spec.Template.Annotations, "slurm.gpu")
	set.Spec.Template.Spec.Containers[0].Args = []string{"--conf", "Feature=" + name}
	return set
}

// timeRollout runs until every worker has a new Pod that Slurm has taken. It fails if a job is lost.
func (s site) timeRollout(set string) float64 {
	old := map[string]types.UID{}
	for i := range rolloutWorkers {
		s.await(fmt.Sprint(set, "-", i), func(pod *corev1.Pod) bool {
			old[pod.Name] = pod.UID
			return kube.IsReady(pod)
		})
	}
	jobsAre := func(states string) string { return "squeue --noheader --name=" + set + " --states=" + states }
	submit := func(jobs int, seconds string) {
		s.shell(login, fmt.Sprintf("sbatch --job-name=%s --constraint=%[1]s --exclusive --no-requeue --output=/dev/null --array=0-%d --wrap 'i=$SLURM_ARRAY_TASK_ID; sleep $((%s))'", set, jobs-1, seconds))
	}
	began := time.Now().Add(8 * time.Second).Truncate(time.Second)
	submit(rolloutWorkers, fmt.Sprintf("%d - $(date +%%s) + %d + i * %d / %d", began.Unix(), shortestJob, longestJob-shortestJob, rolloutWorkers-1))
	if s.when(login, fmt.Sprintf("[ $(%s | wc -l) = %d ]", jobsAre("RUNNING"), rolloutWorkers))().After(began) {
		check(fmt.Errorf("the jobs of %s started too late", set))
	}
	submit(500, fmt.Sprintf("%d + i * 17 %% %d", shortestJob, longestJob-shortestJob+1))
	time.Sleep(time.Until(began))

	s.kubectl("rollout restart statefulset " + set + " --namespace=" + s.name)
	// A RollingUpdate begins with the last.
	for i := rolloutWorkers - 1; i >= 0; i-- {
		s.await(fmt.Sprint(set, "-", i), func(pod *corev1.Pod) bool { return pod.UID != old[pod.Name] && kube.IsReady(pod) })
	}
	seconds := time.Since(began).Seconds()
	if lost := strings.TrimSpace(s.shell(login, jobsAre("NODE_FAIL,FAILED"))); lost != "" {
		check(fmt.Errorf("the rollout of %s lost jobs:\n%s", set, lost))
	}
	s.shell(login, "scancel --name="+set)
	return seconds
}
