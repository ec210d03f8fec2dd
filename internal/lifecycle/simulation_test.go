package lifecycle_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/record"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
	"github.com/slurmgate/slurmgate/internal/slurm/slurmtest"
)

const (
	namespace    = "slurm"
	maxUnhealthy = 2
)

// simulation is two Slurm clusters in one namespace. It plays Kubernetes, slurmd and the users.
// The agents and the controllers take their steps from the table, and carry them out with package record.
type simulation struct {
	*testing.T
	random *rand.Rand
	// story is printed if the run fails.
	story    []string
	now      time.Time
	clusters []*cluster
	sets     []*set
	pods     map[string]*pod
	cordoned map[string]bool
	health   map[string]lifecycle.Health
	made     int
	// taken counts the table's rows, over all runs.
	taken map[string]int
}

type cluster struct {
	*slurmtest.Slurm
	name, version string
	// carried and view are all that its controller remembers.
	carried map[string]string
	view    lifecycle.View
	// holds are the admin's reasons, and shapes what each record was made with, by node.
	holds, shapes map[string]string
	jobs          []string
	// doomed are the jobs that a crash of their container has ended. Nothing could have saved them.
	doomed map[string]bool
	// reserved are the nodes that the admin has put into the reservation.
	reserved []string
}

type set struct {
	lifecycle.Set
	cluster *cluster
	elastic bool
	shape   string
}

type pod struct {
	lifecycle.Pod
	set *set
	// pending is the registration that slurmd has yet to send.
	pending *slurmtest.Slurmd
	// drained is set once the drain is over, and the container is stopping.
	drained bool
}

var errCrash = errors.New("the process has crashed")

// crashing returns Slurm's commands for a process that crashes after some of them. A negative number is never.
func (c *cluster) crashing(after int) scontrol.Cluster {
	return func(ctx context.Context, program string, args ...string) (string, error) {
		if after--; after == -1 {
			after++
			return "", errCrash
		}
		return c.Run(ctx, program, args...)
	}
}

func (s *simulation) note(format string, args ...any) {
	s.story = append(s.story, fmt.Sprintf(format, args...))
}

func (s *simulation) tick() time.Time {
	s.now = s.now.Add(time.Second)
	return s.now
}

func (s *simulation) setOf(name string) (*set, int) {
	return s.sets[slices.IndexFunc(s.sets, func(each *set) bool { return each.Name == name[:1] })], int(name[2] - '0')
}

// kubernetes takes a Pod of a name one step on: it makes it, schedules it, starts its container, or removes it.
func (s *simulation) kubernetes(name string) {
	set, ordinal := s.setOf(name)
	switch p := s.pods[name]; {
	case p == nil && ordinal < set.Replicas:
		s.made++
		p = &pod{set: set, Pod: lifecycle.Pod{
			Namespace: namespace, Name: name, Hostname: name, UID: fmt.Sprint("uid-", s.made), Set: set.Name, Revision: set.Revision, Shape: set.shape, Created: s.tick(),
			HasAgent: true, Drains: true, MayReboot: true, RecoveryTime: 90 * time.Second, Elastic: set.elastic, WakesEarly: set.elastic, Stage: lifecycle.Unscheduled, Cluster: lifecycle.Affiliation{Configured: set.cluster.name},
		}}
		if s.pods[name] = p; set.elastic {
			p.Stage = lifecycle.Gated
		}
	case p == nil:
	case ordinal >= set.Replicas && !p.Terminating:
		p.Terminating = true
	case p.Terminating && p.Stage != lifecycle.Running:
		delete(s.pods, name)
	case p.Stage == lifecycle.Unscheduled:
		p.Stage, p.Machine, p.Address = lifecycle.Pending, fmt.Sprint("m", s.made%2), "10.0.0."+p.UID[4:]
	case p.Stage == lifecycle.Pending:
		p.Stage, p.Slurmd, p.drained = lifecycle.Running, lifecycle.Slurmd{Managed: true, Fresh: true, New: true}, false
	}
}

func (s *simulation) startSlurmd(p *pod) {
	p.Slurmd = lifecycle.Slurmd{Managed: true, New: true, Running: true, PortTaken: true, Dynamic: true, Since: s.tick()}
	if p.pending = (&slurmtest.Slurmd{Address: p.Address, Started: s.now, Version: p.set.cluster.version}); p.Memory.Carried != "" {
		p.pending.Drained = string(lifecycle.PodReplaced)
	}
}

// register is slurmd's. A slurmd of another shape than its record is invalid, if its shape is the smaller one.
func (s *simulation) register(p *pod) {
	if p.pending == nil {
		return
	}
	c := p.set.cluster
	if c.Node(p.Name) == (slurm.Node{}) {
		c.shapes[p.Name] = p.Shape
	} else if !p.Elastic && p.Shape < c.shapes[p.Name] {
		p.pending.Invalid = "Low CPUs"
	}
	c.Register(p.Name, *p.pending)
	delete(c.doomed, p.Name)
	p.pending, p.Slurmd.Late = nil, true
}

// running returns the jobs that have a process in a Pod, or will get one.
func (p *pod) running() []string {
	c := p.set.cluster
	return slices.DeleteFunc(c.JobsOn(p.Name), func(id string) bool {
		return c.doomed[id] || c.Job(id).State == slurm.JobConfiguring || c.Job(id).State == slurm.JobCompleting
	})
}

// agent takes one step of a Pod's agent, and reports whether it did anything.
func (s *simulation) agent(p *pod, crashAfter int) (acted bool) {
	if p.Stage != lifecycle.Running {
		return false
	}
	c, ctx := p.set.cluster, context.Background()
	commands := c.crashing(crashAfter)
	sighting := lifecycle.Sighting{Name: p.Name, SlurmUser: slurmtest.SlurmUser, Now: s.now}
	var err error
	if sighting.Record, err = commands.Node(ctx, p.Name); errors.Is(err, scontrol.ErrNoRecord) {
		sighting.Name = ""
	} else if err != nil {
		return true
	}
	// The agent knows neither its template nor its Node's state.
	seen := p.Pod
	seen.Revision, seen.Slurmd.HasSteps = "", len(p.running()) > 0
	w := lifecycle.Recall(seen, sighting)
	p.Memory = w.Pod.Memory
	step := s.next(lifecycle.Agent, w)
	writer := record.Writer{Slurm: commands, Version: c.version, Actor: lifecycle.Agent, Carry: func(comment string) error {
		p.Memory.Carried = comment
		return nil
	}}
	for _, action := range step.Actions {
		if action == lifecycle.Register {
			s.startSlurmd(p)
		} else if err := writer.Do(ctx, action, w); err != nil {
			return !errors.Is(err, record.ErrReserved)
		}
	}
	if len(step.Actions) == 0 && step.Wait == "" {
		return s.reachGoal(p)
	}
	return len(step.Actions) > 0
}

// reachGoal is what the agent does once the table has nothing more for it.
func (s *simulation) reachGoal(p *pod) (acted bool) {
	switch {
	case p.drained:
		p.Stage = lifecycle.Pending
	case p.Terminating:
		if jobs := p.running(); len(jobs) > 0 {
			s.Fatalf("%s stops under the jobs %v", p.Name, jobs)
		}
		p.drained, p.pending, p.Slurmd.Running, p.Slurmd.Stopped = true, nil, false, true
	case p.Slurmd.Fresh:
		s.startSlurmd(p)
	default:
		acted, p.Slurmd.New, p.Ready = p.Slurmd.New, false, true
		return acted
	}
	return true
}

func (s *simulation) next(actor lifecycle.Actor, w *lifecycle.Worker) lifecycle.Step {
	step := lifecycle.Next(actor, w)
	if s.taken[step.Why]++; len(step.Actions) > 0 {
		s.note("%s: actor %d sees %s %q: %s: %v", cmp.Or(w.Name, w.Pod.Name), actor, w.Record.State, w.Record.Reason, step.Why, step.Actions)
	}
	return step
}

// survey shows a controller all Pods of the namespace, and only what a Pod's object tells.
func (s *simulation) survey(c *cluster) lifecycle.View {
	ctx, commands := context.Background(), scontrol.Cluster(c.Run)
	whole := lifecycle.Cluster{Name: c.name, Namespace: namespace, SlurmUser: slurmtest.SlurmUser, Now: s.now, Jobs: map[string][]slurm.Job{}}
	jobs, jobsErr := commands.Jobs(ctx)
	records, recordsErr := commands.Nodes(ctx)
	reservations, reservationsErr := commands.Reservations(ctx)
	if err := errors.Join(jobsErr, recordsErr, reservationsErr); err != nil {
		s.Fatal(err)
	}
	whole.Records, whole.LastFault, whole.Warned = records, c.view.LastFault, c.view.Warned
	whole.MaxUnhealthy = func(int) int { return maxUnhealthy }
	whole.Reservations = reservations
	for _, job := range jobs {
		for name := range job.Nodes.All() {
			whole.Jobs[name] = append(whole.Jobs[name], job)
		}
	}
	for _, each := range s.sets {
		whole.Sets = append(whole.Sets, each.Set)
	}
	for _, name := range slices.Sorted(maps.Keys(s.pods)) {
		p := s.pods[name].Pod
		p.Slurmd, p.Memory, p.Cordon = lifecycle.Slurmd{}, lifecycle.Memory{}, map[bool]lifecycle.Cordon{false: lifecycle.Schedulable, true: lifecycle.Cordoned}[s.cordoned[p.Machine]]
		if p.Stage == lifecycle.Running {
			p.Slurmd.Since = p.Created
		}
		if !p.Elastic {
			p.Shape = ""
		}
		p.Health, p.Lost = s.health[p.Machine], ""
		p.Health.Known = p.Machine != ""
		whole.Pods = append(whole.Pods, p)
	}
	return lifecycle.Survey(&whole)
}

// control is one pass of a cluster's controller. It reports whether that changed anything.
func (s *simulation) control(c *cluster, crashAfter int) (acted bool) {
	c.Changes()
	view := s.survey(c)
	c.view = view
	defer func(before int) {
		if sick := c.sick(); len(sick) > max(before, maxUnhealthy) {
			s.Fatalf("%v are drained for faults", sick)
		}
	}(len(c.sick()))
	s.checkBudgets(c, view)
	writer := record.Writer{Slurm: c.crashing(crashAfter), Version: c.version, Actor: lifecycle.Controller, Carry: func(comment string) error {
		c.carried[lifecycle.OwnerIn(comment).Pod] = comment
		return nil
	}}
	for _, w := range slices.Concat(view.Workers, view.Orphans) {
		for _, action := range s.next(lifecycle.Controller, w).Actions {
			touched, err := s.carryOut(c, writer, action, w)
			if acted = acted || touched; errors.Is(err, errCrash) {
				clear(c.carried)
				c.view = lifecycle.View{}
				return true
			} else if err != nil {
				break
			}
		}
	}
	return c.Changes() != "" || acted
}

func (s *simulation) carryOut(c *cluster, writer record.Writer, action lifecycle.Action, w *lifecycle.Worker) (touchedPod bool, err error) {
	ctx, p := context.Background(), s.pods[w.Pod.Name]
	if w.Phase != lifecycle.Gone && p.set.cluster != c {
		s.Fatalf("the controller of %s does %s to %s, which is another cluster's", c.name, action, p.Name)
	}
	switch action {
	case lifecycle.Wake:
		p.Stage = lifecycle.Unscheduled
	case lifecycle.Sleep, lifecycle.Replace:
		// A record that the agent has yet to claim may have jobs. The Pod's own drain keeps those, which reachGoal checks.
		if jobs := p.running(); len(jobs) > 0 && (w.Name != "" || p.Stage != lifecycle.Running) {
			s.Fatalf("%s is deleted under the jobs %v", p.Name, jobs)
		}
		p.Terminating = true
	case lifecycle.Declare:
		if _, ordinal := s.setOf(p.Name); ordinal >= p.set.Replicas {
			writer.Slurm = c.Run // See scale.
		}
		c.shapes[p.Name] = p.Shape
		return false, writer.Declare(ctx, []*lifecycle.Worker{w}, slurm.Shape{}, c.carried)
	case lifecycle.Remove:
		_, err := writer.Remove(ctx, func(*lifecycle.Worker) (bool, error) { return true, nil }, 1, w)
		return false, err
	case lifecycle.Warn:
		for _, job := range w.Unwarned {
			c.view.Warned[job.ID] = true
		}
	case lifecycle.EndReboot:
		// A crash between its two commands loses the drain. That is a stated limit.
		writer.Slurm = c.Run
		return false, writer.Do(ctx, action, w)
	case lifecycle.KeepAvailable:
		return false, nil
	default:
		return false, writer.Do(ctx, action, w)
	}
	return true, nil
}
