package main

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/test/bench/record"
)

// manyWorkers starts $WORKERS real slurmds in one Pod, each with a host name and processes of its own, and each with
// its own agent, probe and hook. The hooks and the jobs wait for the pipe /tmp/go.
// With the kernel's autogroups the Pod competes with slurmctld as one process. Without them, nice keeps 500 from starving it.
const manyWorkers = `mkfifo /tmp/go
for i in $(seq $WORKERS); do
  mkdir /tmp/w$i
  flags="--state-dir=/tmp/w$i --drain-timeout=1h --manage-node"
  ` + api.NamespaceVariable + `=drains ` + api.PodVariable + `=w$i ` + api.UIDVariable + `=uid-$i nice -n 19 unshare --uts --pid --fork --mount-proc sh -c "
    hostname w$i
    /bench/slurmgate-gate agent $flags -- slurmd -D -Z --conf 'CPUs=1 Port=$((17000 + i))' &
    sleep 1
    until /bench/slurmgate-gate check-node --state-dir=/tmp/w$i; do sleep 1; done
    touch /tmp/w$i/ready
    read line </tmp/go
    /bench/slurmgate-gate drain-node $flags && touch /tmp/w$i/drained
    wait" >/tmp/w$i/log 2>&1 &
  sleep 0.05
done
echo up; exec sleep inf`

// drainPhases follow each other. The jobs end from the start of the last until 5 s before its end.
var drainPhases = []struct {
	title   string
	seconds int
}{{"At rest", 20}, {"All begin to drain", 20}, {"They wait for their jobs", 30}, {"The jobs end", 30}}

// drains measures what workers that all drain at once cost slurmctld.
//
// The workers share slurmctld's cores, and sinfo is called five times a second. Slurm answers a question about one node with
// all nodes and all jobs, so a question costs more in a larger cluster.
func (b *bench) drains() []table {
	n := b.namespace("drains")
	t := table{{"Workers", "Phase", "Seconds", "slurmctld's CPU seconds beyond rest", "ms of that for each worker", "`sinfo` in ms: median", "slowest"}}
	for _, workers := range []int{b.repeats(100), b.repeats(500)} {
		t = append(t, n.drainAll(workers)...)
	}
	return []table{t}
}

func (n namespace) drainAll(workers int) (rows table) {
	controller, pool := fmt.Sprint("ctl", workers), fmt.Sprint("pool", workers)
	n.store(configFor(controller, controller, workers, "SlurmdSpoolDir=/tmp/%n/spool\nSlurmdPidFile=/tmp/%n/pid\nTaskPlugin=task/none\nSchedulerParameters=default_queue_depth=1000\n"))
	n.expose(controller, "", controllerPort)
	n.create(n.controllerPod(controller, "exec slurmctld -D"))
	n.logged(controller, servingLine)
	pod := n.controllerPod(controller, "until sinfo; do sleep 0.1; done; "+manyWorkers)
	pod.Name, pod.Labels["app"], pod.Spec.Hostname = pool, pool, ""
	pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "WORKERS", Value: fmt.Sprint(workers)}}
	pod.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
	n.create(pod)
	n.logged(pool, "up")
	allAre := func(file string) string {
		return fmt.Sprintf("[ $(ls /tmp/w*/%s 2>/dev/null | wc -l) = %d ]", file, workers)
	}
	n.when(pool, allAre("ready"))()
	n.shell(controller, fmt.Sprintf("sbatch --no-requeue --output=/dev/null --chdir=/tmp --array=1-%d --wrap 'touch /tmp/$(hostname)/busy; read line </tmp/go; sleep $((%d + SLURM_ARRAY_TASK_ID %% %d))'",
		workers, drainPhases[1].seconds+drainPhases[2].seconds, drainPhases[3].seconds-5))
	n.when(pool, allAre("busy"))()

	slurmctld, atRest := process("ctl", "slurmctld"), 0.0
	for i, phase := range drainPhases {
		before := cpuSeconds(slurmctld)
		if i == 1 {
			go n.shell(pool, ": >/tmp/go")
		}
		milliseconds, failed := timesOf(records[record.Run](n.shell(controller, fmt.Sprint("/bench/inpod sample ", time.Duration(phase.seconds)*time.Second, " sinfo"))))
		if failed > 0 {
			check(fmt.Errorf("%s: sinfo failed %d times", phase.title, failed))
		}
		used := cpuSeconds(slurmctld) - before
		if i == 0 {
			atRest = used / float64(phase.seconds)
		}
		used = max(0, used-atRest*float64(phase.seconds))
		rows.add(count(workers), phase.title, count(phase.seconds), figure(used), figure(1000*used/float64(workers)), figure(milliseconds.median()), figure(slices.Max(milliseconds)))
	}
	n.when(pool, allAre("drained"))()
	if ended := n.shell(controller, "squeue --noheader --array --states=COMPLETED | wc -l"); ended != fmt.Sprint(workers) {
		check(fmt.Errorf("%s of %d jobs have completed", ended, workers))
	}
	n.remove(pool, controller)
	return rows
}
