package api

import "strings"

// The variables that tell the agent and run-slurmd what the Slurm container has requested.
const (
	MilliCPUVariable = "SLURMGATE_REQUEST_MILLICPU"
	MemoryVariable   = "SLURMGATE_REQUEST_MEMORY"
)

// PinVariable lets Slurm pin jobs to cores, if it is set. The library that slurmd loads reads it.
const PinVariable = "SLURMGATE_PIN_CORES"

// MemoryReserve returns how many bytes of a limit are kept from jobs. wanted is slurm.memory-reserve, or nil.
//
// The default has a fixed part for slurmd, the agent and the steps' daemons. The part that grows is for
// page tables, and gives the agent time to act on a machine whose many cores allocate faster.
func MemoryReserve(limit int64, wanted *int64) int64 {
	if wanted != nil {
		return *wanted
	}
	return min(limit/2, 96<<20+limit/50)
}

// MemoryForJobs returns the RealMemory, in MiB, of a worker with a limit in bytes.
func MemoryForJobs(limit int64, reserve *int64) int64 {
	return max(1, (limit-MemoryReserve(limit, reserve))>>20)
}

// Isolation is what keeps the jobs of a worker from hurting each other. IsolationCommand prints it as JSON.
type Isolation struct {
	// Guard is set if the agent ends a job before the kernel would end the container.
	Guard bool `json:"guard"`
	// Processes, Memory and Devices are set if the kernel confines those of each job, through Slurm's cgroup plugins.
	Processes bool `json:"processes"`
	Memory    bool `json:"memory"`
	Devices   bool `json:"devices"`
	// Cores is set if Slurm pins each job to cores that only this Pod has.
	Cores bool `json:"cores"`
	// Unread is set if the configuration is not in a file that the agent can read, so that only Guard is known.
	Unread bool `json:"unread,omitempty"`
	// Problem is why the Pod cannot give what the configuration asks for.
	Problem string `json:"problem,omitempty"`
}

// String returns a phrase like "the memory guard + cgroups for processes, memory".
func (i Isolation) String() string {
	var kinds, confined []string
	for _, part := range []struct {
		on   bool
		name string
	}{{i.Processes, "processes"}, {i.Memory, "memory"}, {i.Devices, "devices"}} {
		if part.on {
			confined = append(confined, part.name)
		}
	}
	if i.Guard {
		kinds = append(kinds, "the memory guard")
	}
	if len(confined) > 0 {
		kinds = append(kinds, "cgroups for "+strings.Join(confined, ", "))
	}
	if i.Unread {
		kinds = append(kinds, "any cgroups that the controller's configuration asks for")
	}
	if i.Cores {
		kinds = append(kinds, "pinned cores")
	}
	if len(kinds) == 0 {
		return "no isolation"
	}
	return strings.Join(kinds, " + ")
}

// LostJobs begins the line with which the agent names the jobs that ended with the container's last run.
const LostJobs = "the container has ended under these jobs: "

// WaysToCgroups are the ways out for a worker whose slurmd cannot use cgroups.
const WaysToCgroups = "give the Pod a RuntimeClass whose containerd handler has cgroup_writable = true, " +
	"or CRI-O's annotation cgroup2-mount-hierarchy-rw.crio.io, or the capability SYS_ADMIN with the AppArmor profile Unconfined; " +
	"or do without cgroups: ProctrackType=proctrack/linuxproc and TaskPlugin=task/none in slurm.conf, " +
	"and CgroupPlugin=disabled in cgroup.conf (cgroup/v1 before Slurm 24.05)"
