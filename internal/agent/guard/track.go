package guard

import (
	"context"
	"maps"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/slurmgate/slurmgate/internal/agent/process"
)

// job is one that has a step in the container.
type job struct {
	id    string
	since time.Time
	// asked is zero until Slurm has answered, and where Slurm does not allocate memory.
	asked int64
	// inquired is set while Slurm is asked, and once it has answered.
	inquired bool
}

// The list of jobs is read soon after a step starts, and then less and less often.
const firstLook, lastLook = 20 * time.Millisecond, 5 * time.Second

// track keeps the list of jobs, and what they have asked for, so that the guard has no need to ask when time is short.
func (g *Guard) track(ctx context.Context) {
	starts, err := watchStarts(ctx, g.StepProgram)
	if err != nil {
		g.Log.Print("warning: the memory guard cannot tell when a job starts, so it also polls on an idle worker: ", err)
	}
	for pause := firstLook; ; {
		select {
		case <-ctx.Done():
			return
		case <-starts:
			g.setIdle(false)
			pause = firstLook
			time.Sleep(firstLook) // Many steps may start at once.
		case <-time.After(pause):
			pause = min(2*pause, lastLook)
		}
		busy := g.listJobs()
		g.askSlurm(ctx)
		if idle := !busy && starts != nil && pause >= longestPause; idle {
			g.setIdle(true)
			pause = time.Hour
		}
	}
}

// watchStarts returns a channel that has a value whenever a program is executed.
func watchStarts(ctx context.Context, program string) (<-chan struct{}, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, err
	}
	events := os.NewFile(uintptr(fd), program)
	context.AfterFunc(ctx, func() { _ = events.Close() })
	if _, err := unix.InotifyAddWatch(fd, program, unix.IN_OPEN); err != nil {
		return nil, &os.PathError{Op: "watch", Path: program, Err: err}
	}
	starts := make(chan struct{}, 1)
	go func() {
		for buffer := make([]byte, 4096); ; nudge(starts) {
			if _, err := events.Read(buffer); err != nil {
				return
			}
		}
	}()
	return starts, nil
}

func nudge(channel chan<- struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}

func (g *Guard) setIdle(idle bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.idle = idle; !idle {
		nudge(g.woken)
	}
}

func (g *Guard) isIdle() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.idle
}

// isStepDaemon is false for a user's program that only has that name.
func isStepDaemon(p process.Process) bool {
	return p.Name == process.StepDaemon && p.User.UID == os.Getuid()
}

// listJobs reports whether the container has a step.
func (g *Guard) listJobs() (busy bool) {
	all, ids, daemons := g.Proc.All(), map[string]bool{}, map[int]bool{}
	for _, p := range all {
		if isStepDaemon(p) {
			id, _ := g.Proc.Step(p.PID)
			ids[id], daemons[p.PID] = true, true
		}
	}
	delete(ids, "")
	groups := groupsOf(all, daemons)
	g.mu.Lock()
	g.groups = groups
	for _, p := range all {
		if daemons[p.Parent] && p.User.UID != 0 {
			g.users[p.User.UID] = true
		}
	}
	before := slices.Sorted(maps.Keys(g.jobs))
	maps.DeleteFunc(g.jobs, func(id string, _ *job) bool { return !ids[id] })
	for id := range ids {
		g.jobOf(id)
	}
	g.mu.Unlock()
	if now := slices.Sorted(maps.Keys(ids)); !slices.Equal(now, before) {
		g.OnJobs(now)
	}
	return len(daemons) > 0
}

// jobOf needs the lock.
func (g *Guard) jobOf(id string) *job {
	if g.jobs[id] == nil {
		// The job has started since the last look.
		g.jobs[id] = &job{id: id, since: time.Now().Add(-longestPause)}
	}
	return g.jobs[id]
}

// askSlurm spares slurmctld the questions about a job that is alone and small. A wide job would ask from each of its nodes.
func (g *Guard) askSlurm(ctx context.Context) {
	p := g.measure()
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.jobs) < 2 && p.Held < p.room {
		return
	}
	for _, j := range g.jobs {
		if j.inquired {
			continue
		}
		j.inquired = true
		go func() {
			asked, err := g.Slurm.MemoryOf(ctx, j.id)
			g.mu.Lock()
			defer g.mu.Unlock()
			j.asked, j.inquired = asked, err == nil
		}()
	}
}
