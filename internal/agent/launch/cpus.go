package launch

import (
	"cmp"
	"fmt"
	"strconv"

	"k8s.io/utils/cpuset"
)

// layoutKeys divide a node's CPUs.
var layoutKeys = []string{"Boards", "Sockets", "SocketsPerBoard", "CoresPerSocket", "ThreadsPerCore", "CpuSpecList", "CoreSpecCount"}

// withCPUs gives the node its CPU layout, and also returns that in words.
func (l *Launcher) withCPUs(node nodeConf, config configuration) (nodeConf, string) {
	if node.has(layoutKeys...) {
		return node, "a CPU layout in --conf"
	}
	limit, _ := strconv.Atoi(node.get("CPUs")) // Zero is none.
	allowed := l.Root.CPUSet()
	count := min(cmp.Or(limit, allowed.Size()), cmp.Or(allowed.Size(), limit))
	if count <= 0 {
		return node, "all of the Node's CPUs"
	}
	found := plural(count, "CPU")
	if !allowed.IsEmpty() {
		found += " in the cpuset " + allowed.String()
	}
	if config.BindsTasks {
		// Slurm binds by the host's numbers, so it needs the host's layout, which slurmd detects if it is given none.
		if reserved, usable := reserveOthers(l.Root.Cores(), allowed, count); usable > 0 {
			if usable < count {
				l.warn("Slurm binds tasks to whole cores, and those have only %d of the Pod's %d CPUs", usable, count)
			}
			return append(node.without("CPUs"), "CpuSpecList="+reserved.String()), found
		}
		l.warn("TaskPlugin binds tasks to the Node's first cores, and this Pod has no cores of its own; use the kubelet's static CPU manager policy, or TaskPlugin=task/none")
	}
	// A limit is a share of any CPU, so no CPU is nearer to another, or to a GPU.
	return append(node.without("CPUs"), parseNodeConf(fmt.Sprintf("CPUs=%d Sockets=1 CoresPerSocket=%[1]d ThreadsPerCore=1", count))...), found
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
