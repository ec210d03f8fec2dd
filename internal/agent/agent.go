// Package agent is what runs in a Slurm Pod besides the gate. In a worker, it supervises
// slurmd, keeps the node's record in Slurm true, and drains the worker before its Pod ends.
//
// Package lifecycle decides what to do. The agent looks at its container and at Slurm, and does it.
// Its preStop hook and its probe are other processes, which share a directory with it.
package agent

import (
	"context"
	"errors"
	"log"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/slurmgate/slurmgate/internal/agent/launch"
	"github.com/slurmgate/slurmgate/internal/agent/process"
	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/devices"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/progress"
	"github.com/slurmgate/slurmgate/internal/record"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
)

// Options are the flags of the agent's commands.
type Options struct {
	StateDir string
	// DrainTimeout is zero for a worker whose jobs end with its Pod.
	DrainTimeout time.Duration
	// Managed is slurm.manage-node.
	Managed bool
	// Timeout limits the wait before slurmd starts. Zero is no limit.
	Timeout time.Duration
	// Grace is the Pod's own grace period, which begins after the drain.
	Grace time.Duration
	// MemoryReserve is slurm.memory-reserve in bytes, or nil.
	MemoryReserve *int64
	// ChecksDevices is slurm.health, and RecoveryTime is slurm.recovery-time.
	ChecksDevices bool
	RecoveryTime  time.Duration
}

// Agent looks after one worker.
type Agent struct {
	Options
	log   *progress.Log
	slurm scontrol.Cluster
	state StateDir
	proc  process.Table
	root  devices.Root
	// pod has what never changes of the Pod.
	pod       lifecycle.Pod
	slurmd    *supervisor
	links     *launch.Links
	container container
	// attached is set if the agent runs beside the container's entrypoint.
	attached bool
	// sizes is nil unless the record follows the container's limits.
	sizes *sizes
	// name is the node's in Slurm. nameLock is held to change it.
	name     string
	nameLock sync.Mutex
	// settings are zero until slurmctld has answered.
	settings scontrol.Settings
	// hasScontrol is false in an image without Slurm's commands.
	hasScontrol func() bool
	// reason is the last one that made the agent look at the record again, and status is what the probe was last told.
	reason, status string
}

// New returns the agent of this Pod.
func New(o Options, logger *log.Logger) (*Agent, error) {
	// The gate copies this program each time the Pod starts, so no slurmd of this Pod is older.
	program, err := os.Stat("/proc/self/exe")
	if err != nil {
		return nil, err
	}
	hostname, err := os.Hostname()
	a := &Agent{
		Options: o, log: &progress.Log{Logger: logger}, slurm: scontrol.Local, state: StateDir(o.StateDir), proc: process.Local, name: slurm.ShortName(hostname),
		links: launch.LinksIn(api.LaunchDir), container: localContainer(), root: "/",
		pod: lifecycle.Pod{
			Namespace: os.Getenv(api.NamespaceVariable), Name: os.Getenv(api.PodVariable), UID: os.Getenv(api.UIDVariable),
			Machine: os.Getenv(api.MachineVariable), Address: os.Getenv(api.IPVariable), Elastic: os.Getenv(api.ElasticVariable) != "",
		},
	}
	a.hasScontrol = func() bool {
		_, err := exec.LookPath("scontrol")
		return err == nil
	}
	a.slurmd = newSupervisor(a.proc, logger, program.ModTime())
	return a, err
}

// situation is what the caller knows, and a look at the container does not show.
type situation struct {
	fresh, nameIsGuess, terminating, overdue, stopped bool
}

// observe looks at the container and at Slurm.
func (a *Agent) observe(ctx context.Context, s situation) (*lifecycle.Worker, error) {
	slurmd := a.slurmd.look()
	if err := a.follow(slurmd.Args, slurmd.Env); err != nil {
		return nil, err
	}
	sighting, err := a.lookUp(ctx)
	if err != nil {
		return nil, err
	}
	pod := a.pod
	pod.Terminating, pod.Overdue, pod.Memory, pod.Lost = s.terminating, s.overdue, a.state.memory(), a.state.vitals().Lost
	cpus, memory := a.proc.Machine()
	shape := launch.Shape(a.resized(slurmd.Args), launch.Machine{CPUs: cpus, MemoryMiB: memory})
	if a.Managed {
		pod.Shape = shape
	}
	port := sighting.Record.Port
	if port == 0 {
		port = a.settings.SlurmdPort
	}
	pod.Slurmd = lifecycle.Slurmd{
		Since: slurmd.since, Running: slurmd.pid != 0, PortTaken: a.proc.ListensOn(port), Dynamic: shape != "", New: !slurmd.served, Late: slurmd.isLate(),
		Stopped: s.stopped, HasSteps: len(a.proc.Find(process.StepDaemon)) > 0, Managed: a.Managed, Fresh: s.fresh, NameIsGuess: s.nameIsGuess,
	}
	w := lifecycle.Recall(pod, sighting)
	if w.Pod.Memory != pod.Memory {
		err = a.state.remember(w.Pod.Memory)
	}
	return w, err
}

// lookUp returns the node's record. It also reads slurmctld's settings, once.
func (a *Agent) lookUp(ctx context.Context) (s lifecycle.Sighting, err error) {
	if a.settings.SlurmdPort == 0 {
		if a.settings, err = a.slurm.Settings(ctx); err != nil {
			return s, err
		}
	}
	s = lifecycle.Sighting{SlurmUser: a.settings.SlurmUser, Now: time.Now()}
	switch s.Record, err = a.slurm.Node(ctx, a.name); {
	case err == nil:
		s.Name = a.name
	case errors.Is(err, scontrol.ErrNoRecord):
		err = nil
	}
	return s, err
}

// longestRun is more steps than the table has in a row. More would mean that Slurm or an admin keeps undoing one.
const longestRun = 8

// advance takes steps until the table has none, or says to wait. It returns the worker as it is then.
func (a *Agent) advance(ctx context.Context, s situation) (w *lifecycle.Worker, wait lifecycle.Wait, err error) {
	for range longestRun {
		var step lifecycle.Step
		err = a.state.locked(func() error {
			// Once the preStop hook has begun, the worker must not be resumed.
			s.terminating = s.terminating || a.state.isStopping()
			if w, err = a.observe(ctx, s); err != nil {
				return err
			}
			step = lifecycle.Next(lifecycle.Agent, w)
			return a.act(ctx, step, w)
		})
		if err != nil || len(step.Actions) == 0 {
			return w, step.Wait, err
		}
	}
	return w, "", errors.New("the record of " + a.name + " keeps changing")
}

func (a *Agent) act(ctx context.Context, step lifecycle.Step, w *lifecycle.Worker) (err error) {
	writer := record.Writer{Slurm: a.slurm, Version: a.settings.Version, Actor: lifecycle.Agent, Carry: func(comment string) error {
		memory := w.Pod.Memory
		memory.Carried = comment
		return a.state.remember(memory)
	}}
	for _, action := range step.Actions {
		if action == lifecycle.Register {
			err = a.slurmd.register(a.resized(a.slurmd.look().Args), a.state.memory().Carried != "", a.settings.Version)
		} else {
			err = writer.Do(ctx, action, w)
		}
		if err != nil {
			return err
		}
		a.log.Printf("%s %s: %s", action, a.name, step.Why)
	}
	return nil
}
