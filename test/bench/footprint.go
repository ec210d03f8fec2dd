package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/slurmgate/slurmgate/test/bench/record"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

const mebibyte = 1 << 20

// process returns the one in a Pod whose command line begins with a text.
func process(pod, begins string) procfs.Proc {
	for _, p := range must(procfs.AllProcs()) {
		// Others may end as they are looked at.
		if command, _ := p.CmdLine(); strings.HasPrefix(strings.Join(command, " "), begins) {
			if environment, _ := p.Environ(); slices.Contains(environment, "HOSTNAME="+pod) {
				return p
			}
		}
	}
	check(fmt.Errorf("the Pod %s does not run %s", pod, begins))
	return procfs.Proc{}
}

// ours is how the path of each of slurmgate's programs begins.
const ours = "/slurmgate"

// cpuSeconds includes the children that have ended.
func cpuSeconds(p procfs.Proc) float64 {
	const ticksPerSecond = 100
	stat := must(p.Stat())
	return stat.CPUTime() + float64(stat.CUTime+stat.CSTime)/ticksPerSecond
}

// resident returns the most MiB that any of the Pods has now, and has ever had.
func resident(pods ...string) (now, peak float64) {
	for _, pod := range pods {
		status := must(process(pod, ours).NewStatus())
		now, peak = max(now, float64(status.VmRSS)/mebibyte), max(peak, float64(status.VmHWM)/mebibyte)
	}
	return now, peak
}

func (b *bench) gate() []table {
	n := b.namespace("gate")
	n.serve(sharedController)
	n.store(config("ready", sharedController, ""))
	n.store(config("unnamed", "absent", ""))
	n.store(config("refused", "localhost", ""))
	timer := n.newPod("timer", sandbox.BusyboxImage, "exec /bench/inpod repeat 3s /bench/slurmgate-gate wait --role=worker --config=/etc/slurm/slurm.conf")
	mountConfig(timer, &timer.Spec.Containers[0], "ready")
	n.shell(sharedController, "until sinfo; do sleep 0.1; done")
	n.create(timer)
	n.await(timer.Name, hasStarted)
	milliseconds, failed := timesOf(records[record.Run](n.kubectl("logs --follow timer --namespace=" + n.name)))
	if failed > 0 {
		check(fmt.Errorf("the gate failed %d times", failed))
	}

	// One waits for its files, one for a name and one for a port.
	waiters := []string{"absent", "unnamed", "refused"}
	for _, name := range waiters {
		pod := n.newPod(name, sandbox.BusyboxImage, "true")
		pod.Annotations = map[string]string{"slurm.role": "worker", "slurm.config": name, "slurm.timeout": "0"}
		n.create(pod)
		n.await(name, isWaiting)
	}
	minutes := b.repeats(5)
	time.Sleep(time.Duration(minutes) * time.Minute)
	now, peak := resident(waiters...)
	size := must(os.Stat(fmt.Sprintf("/proc/%d/exe", process(waiters[0], ours).PID))).Size()
	n.remove(append(waiters, timer.Name, sharedController)...)
	return []table{{
		{"The gate", ""},
		{"The program in its image", figure(float64(size)/mebibyte) + " MiB"},
		{fmt.Sprintf("Resident after %d minutes, the largest of three", minutes), figure(now) + " MiB; at most " + figure(peak)},
		{fmt.Sprintf("From start to exit when all is ready, in %d runs", len(milliseconds)), milliseconds.summary() + " ms; p95 " + figure(milliseconds.quantile(0.95))},
	}}
}
