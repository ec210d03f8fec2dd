package launch

import (
	"cmp"
	"fmt"
	"strconv"

	"k8s.io/utils/cpuset"

	"github.com/slurmgate/slurmgate/internal/api"
)

// layoutKeys divide a node's CPUs.
var layoutKeys = []string{"Boards", "Sockets", "SocketsPerBoard", "CoresPerSocket", "ThreadsPerCore", "CpuSpecList", "CoreSpecCount"}

// withCPUs gives the node its CPU layout, and also returns that in words. pins is set if Slurm may pin jobs by that layout.
func (l *Launcher) withCPUs(node nodeConf, config configuration) (_ nodeConf, found string, pins bool) {
	allowed := l.Root.CPUSet()
	// The kubelet's static policy also gives a cpuset to the Pods that share the remaining cores. That is larger than any Pod's request.
	request, _ := strconv.Atoi(l.Getenv(api.MilliCPUVariable)) // Zero is none.
	ownCores := l.Getenv(api.PinVariable) != "" || request > 0 && request == 1000*allowed.Size()
	if node.has(layoutKeys...) {
		return node, "a CPU layout in --conf", ownCores
	}
	limit, _ := strconv.Atoi(node.get("CPUs")) // Zero is none.
	count := min(cmp.Or(limit, allowed.Size()), cmp.Or(allowed.Size(), limit))
	if count <= 0 {
		return node, "all of the Node's CPUs", ownCores
	}
	found = plural(count, "CPU")
	if !allowed.IsEmpty() {
		found += " in the cpuset " + allowed.String()
	}
	if config.pinsJobs && ownCores {
		cores := l.Root.Cores()
		if allowed.IsEmpty() {
			allowed = allowed.Union(cores...)
		}
		// Slurm binds by the host's numbers, so it needs the host's layout, which slurmd detects if it is given none.
		if reserved, usable := reserveOthers(cores, allowed, count); usable > 0 {
			if usable < count {
				l.warn("Slurm binds tasks to whole cores, and those have only %d of the Pod's %d CPUs", usable, count)
			}
			if node = node.without("CPUs"); !reserved.IsEmpty() {
				node = append(node, "CpuSpecList="+reserved.String())
			}
			return node, found, true
		}
	}
	if config.pinsJobs {
		l.Log.Print("jobs are not pinned to cores, since this Pod has no whole core of its own; for that, make it Guaranteed, with whole CPUs, under the kubelet's static CPU manager")
	}
	// A limit is a share of any CPU, so no CPU is nearer to another, or to a GPU.
	return append(node.without("CPUs"), parseNodeConf(fmt.Sprintf("CPUs=%d Sockets=1 CoresPerSocket=%[1]d ThreadsPerCore=1", count))...), found, false
}

// reserveOthers returns Slurm's numbers of all CPUs but those of the Pod's whole cores, of which it keeps at most limit.
func reserveOthers(cores []cpuset.CPUSet, allowed cpuset.CPUSet, limit int) (reserved cpuset.CPUSet, usable int) {
	var numbers []int
	for _, core := range cores {
		if core.IsSubsetOf(allowed) && usable+core.Size() <= limit {
			usable += core.Size()
			continue
		}
		for range core.Size() {
			numbers = append(numbers, usable+len(numbers))
		}
	}
	return cpuset.New(numbers...), usable
}

func plural(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprint(count, " ", noun, "s")
}
