package guard

import (
	"cmp"
	"slices"
	"syscall"

	"github.com/slurmgate/slurmgate/internal/agent/process"
)

// groupsOf returns one process of each process group of the jobs. A shell comes before its children.
func groupsOf(all []process.Process, daemons map[int]bool) (members []process.Process) {
	parents, taken := map[int]int{}, map[int]bool{}
	for _, p := range all {
		// A task that has only just been forked is still in its daemon's group.
		parents[p.PID], taken[p.Group] = p.Parent, taken[p.Group] || daemons[p.PID]
	}
	for _, p := range all {
		if p.Group > 1 && !taken[p.Group] && ancestor(p.Parent, parents, daemons) {
			members, taken[p.Group] = append(members, p), true
		}
	}
	slices.SortFunc(members, func(a, b process.Process) int { return cmp.Compare(a.Group, b.Group) })
	return members
}

// pauseJobs stops all jobs for the milliseconds that it takes to find the offender, as Slurm does to suspend them.
// A job of many processes would otherwise go on allocating, and leave the guard little of the container's CPU.
func (g *Guard) pauseJobs() (resume func()) {
	g.mu.Lock()
	members := g.groups
	g.mu.Unlock()
	var paused []int
	for _, member := range members {
		// Slurm or the user has suspended that one, and it must stay so.
		if !g.Proc.IsStopped(member.PID) && syscall.Kill(-member.Group, syscall.SIGSTOP) == nil {
			paused = append(paused, member.Group)
		}
	}
	return func() {
		// A shell that runs again before its child would take that for a stopped command.
		for _, group := range slices.Backward(paused) {
			_ = syscall.Kill(-group, syscall.SIGCONT) // The offender's is gone.
		}
	}
}
