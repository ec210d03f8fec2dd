package guard

import (
	"cmp"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/slurmgate/slurmgate/internal/agent/process"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

// holder is something that holds memory, and that the guard can end: a job, a process of no job, or the files that jobs have left.
type holder struct {
	// job is nil for the other two.
	job  *job
	user process.User
	// daemons run the job's steps. tasks are their children, with the batch script first.
	daemons, tasks, processes []process.Process
	files                     []file
	allowed                   int64
	// exact is the memory of the processes, once that has been measured.
	exact *process.Memory
}

func (h *holder) total(m process.Memory) int64 {
	var inFiles int64
	for _, f := range h.files {
		inFiles += f.size
	}
	// A file that is mapped shows in both.
	return m.Private + max(m.Shared, inFiles)
}

// most is what the holder uses if its processes share no page.
func (h *holder) most() int64 {
	if h.exact != nil {
		return h.total(*h.exact)
	}
	var sum process.Memory
	for _, p := range h.processes {
		sum.Private, sum.Shared = sum.Private+p.Resident.Private, sum.Shared+p.Resident.Shared
	}
	return h.total(sum)
}

// least is what it uses if they share all that they can.
func (h *holder) least() int64 {
	if h.exact != nil {
		return h.total(*h.exact)
	}
	var largest process.Memory
	for _, p := range h.processes {
		largest.Private, largest.Shared = max(largest.Private, p.Resident.Private), max(largest.Shared, p.Resident.Shared)
	}
	return h.total(largest)
}

// over is by how much the holder is surely over what it is allowed.
func (h *holder) over() int64 { return h.least() - h.allowed }

func (h *holder) measure(proc process.Table) {
	h.exact = new(process.Memory)
	h.user.Do(func() {
		for _, p := range h.processes {
			m := proc.Proportional(p)
			h.exact.Private, h.exact.Shared = h.exact.Private+m.Private, h.exact.Shared+m.Shared
		}
	})
}

// furthestOver measures exactly only where the cheap bounds leave a doubt. A job that forks, as a data loader does, seems many times its size.
func furthestOver(holders []*holder, proc process.Table) *holder {
	for len(holders) > 0 {
		slices.SortStableFunc(holders, func(a, b *holder) int { return cmp.Compare(b.most()-b.allowed, a.most()-a.allowed) })
		first, rival := holders[0], int64(0)
		if len(holders) > 1 {
			rival = max(rival, holders[1].most()-holders[1].allowed)
		}
		if first.least() == first.most() || first.over() > rival {
			return first
		}
		first.measure(proc)
	}
	return nil
}

// census divides the container's processes and its files in memory among their holders.
func (g *Guard) census(p pressure) []*holder {
	holders, strays := g.sortProcesses()
	// Few files cannot be the cause, and looking at them takes time.
	if p.Shared > p.margin/4 {
		holders = append(holders, g.sortFiles(holders)...)
	}
	for _, stray := range strays {
		if stray.Resident.Private+stray.Resident.Shared > p.margin && g.Proc.IsOwn(stray.PID) {
			holders = append(holders, &holder{user: stray.User, processes: []process.Process{stray}, allowed: p.margin})
		}
	}
	return holders
}

// sortProcesses returns a holder for each job, and the processes of no job that the worker can do without.
func (g *Guard) sortProcesses() (holders []*holder, strays []process.Process) {
	all := g.Proc.All()
	byJob, byDaemon, parents, batch := map[string]*holder{}, map[int]*holder{}, map[int]int{}, map[int]bool{}
	for _, p := range all {
		if parents[p.PID] = p.Parent; !isStepDaemon(p) {
			continue
		}
		id, step := g.Proc.Step(p.PID)
		if id == "" {
			continue
		}
		if byJob[id] == nil {
			g.mu.Lock()
			j := g.jobOf(id)
			byJob[id] = &holder{job: j, allowed: j.asked}
			g.mu.Unlock()
			holders = append(holders, byJob[id])
		}
		byJob[id].daemons = append(byJob[id].daemons, p)
		byDaemon[p.PID], batch[p.PID] = byJob[id], step == "batch"
	}
	var orphans []process.Process
	for _, p := range all {
		switch h := ancestor(p.Parent, parents, byDaemon); {
		case isStepDaemon(p), p.PID == 1, p.PID == os.Getpid(), p.User.UID == os.Getuid() && strings.HasPrefix(p.Name, slurm.Slurmd.Program):
		case h == nil:
			orphans = append(orphans, p)
		default:
			h.add(p, byDaemon[p.Parent] != nil, batch[p.Parent])
		}
	}
	for _, h := range holders {
		if h.allowed == 0 && len(h.tasks) > 0 {
			h.allowed = g.askedByVariables(h)
		}
	}
	// A daemon has left its job's tree of processes, but still has the job's variables.
	for _, p := range orphans {
		var id string
		if slices.ContainsFunc(holders, func(h *holder) bool { return h.user.UID == p.User.UID }) {
			p.User.Do(func() { id = g.Proc.Variable(p.PID, "SLURM_JOB_ID") })
		}
		if h := byJob[id]; h != nil && h.user.UID == p.User.UID {
			h.add(p, false, false)
		} else {
			strays = append(strays, p)
		}
	}
	return holders, strays
}

// askedByVariables is for a job that is faster than Slurm's answer. A job can change its variables, so they count only until then.
func (g *Guard) askedByVariables(h *holder) (bytes int64) {
	h.user.Do(func() {
		for _, task := range h.tasks {
			number := func(name string) int64 {
				value, _ := strconv.ParseInt(g.Proc.Variable(task.PID, name), 10, 28) // Zero is none.
				return value
			}
			if bytes = min(cmp.Or(number("SLURM_MEM_PER_NODE"), number("SLURM_MEM_PER_CPU")*number("SLURM_CPUS_ON_NODE")), 1<<28) << 20; bytes > 0 {
				return
			}
		}
	})
	return max(0, bytes)
}

// ancestor returns what byDaemon has for the nearest step daemon from a process upwards.
func ancestor[T comparable](pid int, parents map[int]int, byDaemon map[int]T) (none T) {
	// Ids that were given out again while /proc was read could make a circle.
	for range len(parents) {
		if byDaemon[pid] != none || pid <= 1 {
			break
		}
		pid = parents[pid]
	}
	return byDaemon[pid]
}

func (h *holder) add(p process.Process, isTask, isScript bool) {
	// The step "extern" has a process of root's in every job.
	if h.processes = append(h.processes, p); h.user.UID == 0 {
		h.user = p.User
	}
	switch {
	case isScript:
		h.tasks = slices.Insert(h.tasks, 0, p)
	case isTask:
		h.tasks = append(h.tasks, p)
	}
}
