// Package guard ends a job before the kernel would end the whole container for lack of memory.
//
// The kubelet has the kernel kill all of a container's processes when one of them reaches the limit. A plain Pod can
// neither change that nor limit a single job, and the kernel gives it no warning. So the guard polls.
package guard

import (
	"context"
	"log"
	"math"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/slurmgate/slurmgate/internal/agent/cgroup"
	"github.com/slurmgate/slurmgate/internal/agent/process"
	"github.com/slurmgate/slurmgate/internal/api"
)

const (
	// fastestCore is more bytes than one core can fill in a second. The guard looks again before the jobs could have used up the room.
	fastestCore                 = 8 << 30
	shortestPause, longestPause = 2 * time.Millisecond, time.Second
	// idlePause is for a container without jobs. The start of a job cuts it short.
	idlePause = 5 * time.Second
	// leastMargin is for a reserve that is too small to act in.
	leastMargin = 16 << 20
	// machineMargin is above the 100 MiB at which a kubelet evicts Pods by default.
	machineMargin = 256 << 20
)

// ThreadName is that of the thread which polls.
const ThreadName = "memory-guard"

// Slurm is what the guard asks of slurmctld, about a job on this node.
type Slurm interface {
	// MemoryOf returns the bytes that the job has asked for here.
	MemoryOf(ctx context.Context, job string) (int64, error)
	Cancel(ctx context.Context, job, reason string) error
}

// Guard watches one container.
type Guard struct {
	Cgroup cgroup.Dir
	Proc   process.Table
	Slurm  Slurm
	Log    *log.Logger
	// Reserve is slurm.memory-reserve, or nil. Request is the container's memory request.
	Reserve *int64
	Request int64
	// StepProgram is the path of slurmstepd. Without it, the guard cannot rest while there is no job.
	StepProgram string
	// Mounts are the file systems in memory.
	Mounts []string
	// OnJobs is told the ids of the container's jobs whenever they change.
	OnJobs func(ids []string)

	mu   sync.Mutex
	jobs map[string]*job
	// groups has a member of each of the jobs' process groups.
	groups []process.Process
	// users have had a job here.
	users map[int]bool
	// idle is set while no job can start unnoticed. woken ends the pause that follows from it.
	idle  bool
	woken chan struct{}
	// ending counts the jobs whose end Slurm is being told of.
	ending sync.WaitGroup
}

// pressure is one look at the container's memory.
type pressure struct {
	cgroup.Usage
	// ceiling is the limit, or the machine's memory if that is what runs out first.
	ceiling int64
	// room is what is left below it. A job that is over its request is ended once that is less than margin.
	room, margin int64
	// ofMachine is set if the machine runs out first.
	ofMachine bool
}

func (p pressure) isShort() bool { return p.room < p.margin }

// isDire reports whether even a job within its request must go, because the kernel is about to end them all.
func (p pressure) isDire() bool { return p.room < p.margin/4 && !p.ofMachine }

func (g *Guard) measure() pressure {
	p := pressure{Usage: g.Cgroup.Usage(), ceiling: g.Cgroup.MemoryLimit()}
	p.room, p.margin = p.ceiling-p.Held, max(leastMargin, api.MemoryReserve(p.ceiling, g.Reserve)/2)
	// When the machine runs out, the kubelet and the kernel pick a container that is over its request.
	if p.ceiling != 0 && p.ceiling <= g.Request {
		return p
	}
	available, total := g.Proc.Available()
	margin := machineMargin + api.MemoryReserve(total, nil)/2
	if room := max(available, g.Request-p.Held+margin); p.ceiling == 0 || room-margin < p.room-p.margin {
		p.ceiling, p.room, p.margin, p.ofMachine = total, room, margin, true
	}
	return p
}

// Run guards until ctx ends.
func (g *Guard) Run(ctx context.Context) {
	g.jobs, g.users, g.woken = map[string]*job{}, map[int]bool{}, make(chan struct{}, 1)
	defer g.ending.Wait()
	go g.track(ctx)
	// With a thread of its own, top -H shows what the guard costs.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = os.WriteFile("/proc/thread-self/comm", []byte(ThreadName), 0) // The name is only for people.
	// Go sets this from the container's CPU limit.
	fastest := float64(fastestCore * runtime.GOMAXPROCS(0))
	// spared is the room at the last look that found no offender.
	spared, sparedAt := int64(math.MaxInt64), time.Time{}
	for ctx.Err() == nil {
		p := g.measure()
		// Finding the offender costs far more than a look, so it is repeated only if something has changed.
		switch falling := p.room < spared-p.margin/8; {
		case !p.isShort():
			spared = math.MaxInt64
		case !falling && time.Since(sparedAt) < longestPause:
		case g.relieve(ctx, p, falling):
			spared = math.MaxInt64
			continue
		default:
			spared, sparedAt = p.room, time.Now()
		}
		pause := min(max(time.Duration(float64(p.room-p.margin/2)/fastest*float64(time.Second)), shortestPause), longestPause)
		if g.isIdle() {
			pause = idlePause
		}
		select {
		case <-ctx.Done():
		case <-g.woken:
		case <-time.After(pause):
		}
	}
}

// relieve ends the worst offender, and reports whether there was one.
func (g *Guard) relieve(ctx context.Context, p pressure, urgent bool) bool {
	resume := func() {}
	if urgent {
		resume = g.pauseJobs()
	}
	worst := furthestOver(g.census(p), g.Proc)
	guilty := worst != nil && (worst.over() > 0 || p.isDire() && worst.job != nil)
	if guilty {
		g.end(ctx, worst, p)
	}
	if resume(); guilty {
		g.awaitRelief(p)
	}
	return guilty
}

// awaitRelief returns once there is room, or no more is freed. The kernel takes a while to free a large process, and that must not cost a second job.
func (g *Guard) awaitRelief(p pressure) {
	const patience = 500 * time.Millisecond
	for best, gained := p.room, time.Now(); p.isShort() && time.Since(gained) < patience; time.Sleep(shortestPause) {
		if p = g.measure(); p.room > best {
			best, gained = p.room, time.Now()
		} else if p.room < best-p.margin/2 && time.Since(gained) > patience/5 {
			return // Another job is growing.
		}
	}
}

func signalAll(processes []process.Process, signal syscall.Signal) {
	for _, p := range processes {
		_ = syscall.Kill(p.PID, signal) // It may have ended by itself.
	}
}
