package devices

import (
	"fmt"
	"slices"

	"k8s.io/utils/cpuset"
)

const cpuDir = "/sys/devices/system/cpu/"

// CPUSet returns the CPUs that the container is confined to. It is empty if that is all of the host's.
func (r Root) CPUSet() cpuset.CPUSet {
	online := r.cpus(cpuDir + "online")
	allowed, _ := cpuset.Parse(r.fields("/proc/self/status", ":")["Cpus_allowed_list"])
	if online.IsSubsetOf(allowed) {
		return cpuset.New()
	}
	return online.Intersection(allowed)
}

// Cores returns the threads of each of the host's cores, in the order in which hwloc, and so Slurm, numbers them.
// hwloc nests sockets, NUMA nodes and caches by size, and sorts each level by its lowest CPU.
func (r Root) Cores() []cpuset.CPUSet {
	var nodes, cores []cpuset.CPUSet
	for _, node := range r.numbered("/sys/devices/system/node/node") {
		nodes = append(nodes, r.cpus(node+"/cpulist"))
	}
	position := map[string][]int{}
	for _, cpu := range r.cpus(cpuDir + "online").List() {
		dir := fmt.Sprint(cpuDir, "cpu", cpu)
		core := r.cpus(dir + "/topology/thread_siblings_list")
		if !core.Contains(cpu) {
			return nil
		}
		if core.List()[0] != cpu {
			continue
		}
		groups := append([]cpuset.CPUSet{core}, nodes...)
		for _, file := range []string{"topology/core_siblings_list", "topology/die_cpus_list", "topology/cluster_cpus_list", "cache/index3/shared_cpu_list", "cache/index2/shared_cpu_list"} {
			groups = append(groups, r.cpus(dir+"/"+file))
		}
		groups = slices.DeleteFunc(groups, func(group cpuset.CPUSet) bool { return !group.Contains(cpu) })
		slices.SortFunc(groups, func(a, b cpuset.CPUSet) int { return b.Size() - a.Size() })
		for _, group := range groups {
			position[core.String()] = append(position[core.String()], group.List()[0])
		}
		cores = append(cores, core)
	}
	slices.SortStableFunc(cores, func(a, b cpuset.CPUSet) int { return slices.Compare(position[a.String()], position[b.String()]) })
	return cores
}

// cpus is empty for a file that is missing.
func (r Root) cpus(name string) cpuset.CPUSet {
	set, _ := cpuset.Parse(r.read(name))
	return set
}
