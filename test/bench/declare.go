package main

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

// declare scales the example's elastic StatefulSet from 4 to 1,000, and times how long Slurm lags behind the last Pod.
//
// Kubernetes' own controller makes the Pods. The baseline is the least that Slurm needs: one scontrol create for as many nodes, with no owners.
// The rest that follows lasts a minute.
func (b *bench) declare() []table {
	size := b.repeats(1000)
	s := b.namespace(sandbox.Slurm2411.Namespace()).newSite()
	s.replaceInConfig("MaxNodeCount=64", fmt.Sprint("MaxNodeCount=", 3*size))
	s.start()
	defer s.stop()
	s.await("burst-0", sleeps)

	began := time.Now()
	declared := s.when(login, fmt.Sprintf(`sleep 0.2; test "$(sinfo --noheader --partition=burst --format=%%D/%%t)" = %d/idle~`, size))
	s.kubectl(fmt.Sprint("scale statefulset burst --namespace=", s.name, " --replicas=", size))
	each := func(test func(*corev1.Pod) bool) time.Time {
		for i := range size {
			s.await(fmt.Sprint("burst-", i), test)
		}
		return time.Now()
	}
	created := each(func(pod *corev1.Pod) bool { return !isGone(pod) })
	lag := declared().Sub(created).Seconds()
	shown := each(sleeps).Sub(created).Seconds()

	time.Sleep(10 * time.Second)
	before := s.versions()
	time.Sleep(restTime)
	writes := s.versions().Difference(before)
	for object := range writes {
		fmt.Println("written at rest:", object)
	}

	start := s.timeOf(login, printTime)()
	plain := s.timeOf(login, fmt.Sprintf("scontrol create NodeName=plain-[1-%d] State=CLOUD CPUs=1; %s", size, printTime))().Sub(start).Seconds()
	return []table{{
		{"A pool of " + count(size) + " sleeping workers, once", ""},
		{"Seconds until Kubernetes has made the Pods", figure(created.Sub(began).Seconds())},
		{"Seconds from the last Pod until all nodes take jobs", figure(lag)},
		{"Seconds from the last Pod until all Pods show that", figure(shown)},
		{"Seconds for one `scontrol create` of as many nodes, with its `kubectl exec`", figure(plain)},
		{"Pods, ConfigMaps and Events of the namespace that are written at rest", count(len(writes))},
	}}
}

// versions names the namespace's Pods, ConfigMaps and Events, each with its version.
func (s site) versions() sets.Set[string] {
	return sets.New(strings.Fields(s.kubectl("get pods,configmaps,events --namespace="+s.name, `--output=jsonpath={range .items[*]}{.kind}/{.metadata.name}/{.reason}@{.metadata.resourceVersion} {end}`))...)
}

func sleeps(pod *corev1.Pod) bool {
	return len(pod.Spec.SchedulingGates) > 0 && pod.Labels[string(labels.State)] == string(api.StateAsleep)
}
