package agent

import (
	"encoding/json"
	"os"
	"path"
	"slices"

	"github.com/slurmgate/slurmgate/internal/agent/cgroup"
	"github.com/slurmgate/slurmgate/internal/agent/launch"
	"github.com/slurmgate/slurmgate/internal/agent/process"
	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// sizes follows a Pod that is resized in place. The Pod's facts stay as they were at its start, so the kernel's limits are asked.
//
// A new size is a new shape. The worker drains for that, and slurmd starts again once it has no job.
type sizes struct {
	// first are the limits for which the facts were worked out.
	first cgroup.Limits
	// all are the sizes that a slurmd of this container may have. The first is that of the facts.
	all []launch.Size
}

// startSized returns the container's command for the present limits.
func (a *Agent) startSized(command process.Command) process.Command {
	if a.container.cgroup == "" {
		return command
	}
	s := &sizes{first: a.container.cgroup.Limits(), all: []launch.Size{launch.SizeIn(os.Getenv(api.NodeConfVariable))}}
	if stored, found := a.state.read(limitsFile); !found || json.Unmarshal([]byte(stored), &s.first) != nil {
		encoded, _ := json.Marshal(s.first)            // It has only numbers.
		_ = a.state.write(limitsFile, string(encoded)) // Without it, the container's next run keeps the first size.
	}
	if path.Base(command.Args[0]) == slurm.Slurmd.Program && s.first.Memory > 0 && s.all[0].MemoryMiB == 0 {
		s.all[0].MemoryMiB = api.MemoryForJobs(s.first.Memory, a.MemoryReserve)
		command.Args = launch.WithMemory(command.Args, s.all[0].MemoryMiB)
	}
	if a.Managed && !a.pod.Elastic {
		a.sizes = s
	}
	command.Args, command.Env = a.resized(command.Args), a.resized(command.Env)
	return command
}

// size returns the size for the container's present limits.
func (a *Agent) size() launch.Size {
	if a.sizes == nil {
		return launch.Size{}
	}
	now, size := a.container.cgroup.Limits(), a.sizes.all[0]
	cpus, memoryMiB := a.proc.Machine()
	if now.MilliCPU > 0 && now.MilliCPU != a.sizes.first.MilliCPU {
		size.CPUs = min(max(1, now.MilliCPU/1000), int64(cpus))
	}
	if now.Memory > 0 && now.Memory != a.sizes.first.Memory {
		size.MemoryMiB = api.MemoryForJobs(min(now.Memory, int64(memoryMiB)<<20), a.MemoryReserve)
	}
	return size
}

// resized returns slurmd's arguments or variables with that size.
func (a *Agent) resized(texts []string) []string {
	if a.sizes == nil {
		return texts
	}
	now := a.size()
	if !slices.Contains(a.sizes.all, now) {
		a.sizes.all = append(a.sizes.all, now)
	}
	return launch.Resized(texts, a.sizes.all, now)
}
