package main

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
)

// roomForJobs are the lines for a queue of 100,000 jobs.
const roomForJobs = "MaxJobCount=200000\nMaxArraySize=10001\n"

// fillQueue gives each of so many nodes a job that has no process, and queues held jobs. The tasks of an array that are
// updated become jobs of their own, which is much quicker than a sbatch for each.
func (n namespace) fillQueue(controller string, running, queued int) {
	n.shell(controller, fmt.Sprintf("seq %d | xargs -P2 -I. salloc --quiet --immediate --no-shell --exclusive --time=600", running))
	for left := queued; left > 0; left -= 10_000 {
		size := min(left, 10_000)
		n.shell(controller, fmt.Sprintf("id=$(sbatch --parsable --hold --array=0-%d --wrap true); scontrol update JobId=${id}_[0-%d] Comment=split", size, size-1))
	}
}

// family samples the memory of a process together with its children. The function that it returns ends that, and returns the most MiB.
// Pages that they share, such as those of a child that has yet to execute its program, count once.
func family(parent procfs.Proc) func() float64 {
	stop, peak := make(chan struct{}), make(chan float64)
	go func() {
		most := 0.0
		for {
			select {
			case <-stop:
				peak <- most
				return
			case <-time.After(10 * time.Millisecond):
			}
			total := must(parent.NewStatus()).VmRSS
			for _, child := range childrenOf(parent) {
				// It may have ended.
				if status, err := child.NewStatus(); err == nil && !strings.HasPrefix(status.Name, "slurmgate") {
					total += status.VmRSS
				}
			}
			most = max(most, float64(total)/mebibyte)
		}
	}()
	return func() float64 {
		close(stop)
		return <-peak
	}
}

var rpcTime = regexp.MustCompile(`(?m)^\s*((?:REQUEST|MESSAGE)_\w+)\s*\(\s*\d+\)\s*count:(\d+)\s+ave_time:\d+\s+total_time:(\d+)`)

// rpcs returns how many slurmctld has had, but for those of sdiag, and how many seconds it has spent on them.
func (n namespace) rpcs(controller string) (total, seconds float64) {
	received, _, _ := strings.Cut(n.shell(controller, "sdiag"), "statistics by user")
	for _, match := range rpcTime.FindAllStringSubmatch(received, -1) {
		if match[1] != "REQUEST_STATS_INFO" {
			total, seconds = total+must(strconv.ParseFloat(match[2], 64)), seconds+must(strconv.ParseFloat(match[3], 64))/1e6
		}
	}
	return total, seconds
}

// squeueLoop is the baseline: it lists the running jobs with plain squeue as often as the worker controller looks, for half a minute.
// It returns squeue's MiB, and the share of the time that slurmctld spends on it.
func (n namespace) squeueLoop(controller string) (mebibytes, share float64) {
	const loop = "sh -c for i in 1 2 3 4 5 6 7 8; do squeue --states=RUNNING >/dev/null; sleep 4; done"
	_, before := n.rpcs(controller)
	began := time.Now()
	n.shell(controller, fmt.Sprintf("(sh -c '%s'; touch /tmp/looped; sleep inf) >/dev/null 2>&1 &", strings.TrimPrefix(loop, "sh -c ")))
	ended := n.when(controller, "test -e /tmp/looped")
	shell := process("ctl", loop)
	for time.Since(began) < 20*time.Second {
		for _, child := range childrenOf(shell) {
			status, _ := child.NewStatus() // It may have ended.
			mebibytes = max(mebibytes, float64(status.VmHWM)/mebibyte)
		}
		time.Sleep(10 * time.Millisecond)
	}
	elapsed := ended().Sub(began).Seconds()
	_, after := n.rpcs(controller)
	return mebibytes, (after - before) / elapsed
}

func childrenOf(parent procfs.Proc) (children []procfs.Proc) {
	for _, p := range must(procfs.AllProcs()) {
		if p.PID <= parent.PID {
			continue
		}
		if stat, err := p.Stat(); err == nil && stat.PPID == parent.PID {
			children = append(children, p)
		}
	}
	return children
}
