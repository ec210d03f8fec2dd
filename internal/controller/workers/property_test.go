package workers

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"pgregory.net/rapid"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/slurmtest"
)

const mostWorkers = 5

// simulation is a world in which things happen at random, and which knows what must hold.
type simulation struct {
	*world
	rt     *rapid.T
	budget int
	// held has the admins' reasons, and foreign the records that are not ours, by node.
	held    map[string]string
	foreign map[string]slurm.Node
	// registered has the Pods whose slurmd has.
	registered map[string]bool
	jobs       []string
	deleted    int
}

func TestWhateverHappensNoJobOrDrainIsLostAndTheWorkersConverge(t *testing.T) {
	deleted := 0
	rapid.Check(t, func(rt *rapid.T) {
		s := newSimulation(t, rt)
		name := func() string { return fmt.Sprint("w-", rapid.IntRange(0, mostWorkers-1).Draw(rt, "worker")) }
		events := []func(){
			func() {
				s.pass(rapid.SampledFrom([]string{"", "", "State=", "Comment=", "delete"}).Draw(rt, "failing"))
			},
			func() { s.pass("") },
			func() { s.advance(name()) },
			func() {
				s.startJob(name(), rapid.SampledFrom([]slurm.JobState{slurmtest.Running, slurmtest.Suspended, slurm.JobCompleting}).Draw(rt, "state"))
			},
			func() { s.endJobs(name()) },
			func() { machine := machineOf(name()); s.leaving[machine] = !s.leaving[machine] },
			func() { s.toggleHold(name(), rapid.SampledFrom([]string{"DRAIN", "FAIL", "DOWN"}).Draw(rt, "hold")) },
			func() { s.lose(name(), rapid.Bool().Draw(rt, "its hook ran")) },
			s.update,
			s.restart,
			func() { *s.set.Spec.Replicas = rapid.Int32Range(1, mostWorkers).Draw(rt, "replicas"); s.scaleIn() },
		}
		for range rapid.IntRange(20, 80).Draw(rt, "events") {
			events[rapid.IntRange(0, len(events)-1).Draw(rt, "event")]()
		}
		s.settle()
		deleted += s.deleted
	})
	if deleted < 50 {
		t.Errorf("rollouts replaced only %d Pods", deleted)
	}
}

func newSimulation(t *testing.T, rt *rapid.T) *simulation {
	s := &simulation{rt: rt, budget: rapid.IntRange(1, 3).Draw(rt, "budget"), held: map[string]string{}, registered: map[string]bool{}}
	s.world = newWorld(t, mostWorkers, fmt.Sprint(s.budget))
	for name := range s.pods {
		s.registered[name] = true
	}
	s.Put("metal", slurm.Node{State: slurm.Down | slurm.Dynamic | slurm.NotResponding, Reason: "Not responding", ReasonBy: slurmtest.SlurmUser})
	s.Put("theirs", slurm.Node{State: slurm.Idle | slurm.Dynamic | slurm.Drain, Reason: string(slurm.PodGone), Comment: "slurmgate: pod=other/w-0 uid=x node=m-0"})
	s.foreign = map[string]slurm.Node{"metal": s.Node("metal"), "theirs": s.Node("theirs")}
	return s
}

// pass is the controller's. The changes whose commands contain failing fail.
func (s *simulation) pass(failing string) (actions string) {
	p, ctx := s.plan(), s.t.Context()
	s.checkBudget(p)
	s.Before(func(command string) error {
		if failing != "" && strings.Contains(command, failing) {
			return errors.New("timed out")
		}
		return nil
	})
	defer s.Before(nil)
	err := s.r.changeDrains(ctx, p)
	for _, w := range p.replace {
		if name := w.pod.Name; s.registered[name] && (len(s.JobsOn(name)) > 0 || s.Schedule("late", name)) {
			s.rt.Fatalf("%s is deleted, and is %s with the jobs %v", name, s.Describe(name), s.JobsOn(name))
		}
		s.deleted++
		s.remove(w.pod.Name)
	}
	if err = errors.Join(err, s.r.writeOwners(ctx, p.comments), s.r.cleanUp(ctx, p.gone)); err != nil && failing == "" {
		s.rt.Fatalf("%v, in %s", err, s.Changes())
	}
	for name, reason := range s.held {
		if record := s.Node(name); !record.Is(slurm.Unavailable) || record.Reason != reason {
			s.rt.Fatalf("an admin held %s for %q, and it is %s", name, reason, s.Describe(name))
		}
	}
	for name, record := range s.foreign {
		if s.Node(name) != record {
			s.rt.Fatalf("%s is not ours, and is now %+v", name, s.Node(name))
		}
	}
	if s.Lost() != "" {
		s.rt.Fatalf("the jobs %s are lost", s.Lost())
	}
	return describe(p)
}

// checkBudget fails if the plan takes a working worker for the rollout, and more than the budget are then out of service.
func (s *simulation) checkBudget(p plan) {
	taken := slices.Clone(p.drain[slurm.PodOutdated])
	for _, w := range p.replace {
		taken = append(taken, w.pod.Name)
	}
	out, takesMore := 0, false
	for i := range int(*s.set.Spec.Replicas) {
		name := fmt.Sprint("w-", i)
		cause := s.Node(name).Cause()
		switch {
		case !s.registered[name], cause == slurm.PodOutdated, cause.IsOfPod():
			out++
		case slices.Contains(taken, name):
			out, takesMore = out+1, true
		}
	}
	if takesMore && out > s.budget {
		s.rt.Fatalf("%q leaves %d workers out of service, with a budget of %d", describe(p), out, s.budget)
	}
}

func (s *simulation) isExpected(name string) bool {
	return name < fmt.Sprint("w-", *s.set.Spec.Replicas)
}

// advance makes a missing Pod, or has its slurmd register.
func (s *simulation) advance(name string) {
	switch {
	case s.pods[name] == nil && s.isExpected(name):
		s.create(name)
	case s.pods[name] != nil:
		s.register(name)
		s.registered[name] = true
	}
}

func (s *simulation) startJob(name string, state slurm.JobState) {
	if id := fmt.Sprint(len(s.jobs)); s.registered[name] && s.Schedule(id, name) {
		s.jobs = append(s.jobs, id)
		s.PutJob(slurmtest.Job{ID: id, State: state, Nodes: []string{name}})
	}
}

func (s *simulation) endJobs(name string) {
	for _, id := range s.JobsOn(name) {
		s.EndJob(id)
	}
}

func (s *simulation) toggleHold(name, state string) {
	switch {
	case s.held[name] != "":
		delete(s.held, name)
		s.admin("NodeName="+name, "State=RESUME")
	case s.Node(name) != slurm.Node{}:
		if state == "DOWN" {
			s.endJobs(name)
		}
		s.held[name] = "fan"
		s.admin("NodeName="+name, "State="+state, "Reason=fan")
	}
}

// lose ends a Pod that somebody else has deleted. The controller has seen its record by then.
func (s *simulation) lose(name string, hookRan bool) {
	pod := s.pods[name]
	if pod == nil || s.registered[name] && s.Node(name).Owner().UID != string(pod.UID) {
		return
	}
	if hookRan && s.registered[name] && s.held[name] == "" {
		s.drain(name, slurm.PodTerminating)
	}
	s.endJobs(name)
	s.remove(name)
}

func (s *simulation) remove(name string) {
	delete(s.pods, name)
	delete(s.registered, name)
}

func (s *simulation) scaleIn() {
	s.pass("")
	s.pass("")
	for _, name := range slices.Sorted(maps.Keys(s.pods)) {
		if !s.isExpected(name) {
			s.endJobs(name)
			s.remove(name)
		}
	}
}

// settle lets the jobs end and the Pods start, and checks where that leads.
func (s *simulation) settle() {
	for _, id := range s.jobs {
		s.EndJob(id)
	}
	var actions string
	for range 5 * mostWorkers {
		for i := range 2 * mostWorkers {
			s.advance(fmt.Sprint("w-", i/2))
		}
		if actions = s.pass(""); actions == "" {
			break
		}
	}
	if actions != "" {
		s.rt.Fatalf("it never rests: %s", actions)
	}
	for i := range mostWorkers {
		name := fmt.Sprint("w-", i)
		want := "IDLE+DYNAMIC_NORM"
		switch {
		case s.held[name] != "":
			want = s.Describe(name)
		case !s.isExpected(name):
			want = "no record"
		case s.leaving[machineOf(name)]:
			want = "IDLE+DRAIN+DYNAMIC_NORM: " + string(slurm.NodeCordoned)
		}
		if got := s.Describe(name); got != want {
			s.rt.Fatalf("%s is %s, want %s", name, got, want)
		}
		if pod := s.pods[name]; pod != nil && (pod.Labels[appsv1.StatefulSetRevisionLabel] != s.set.Status.UpdateRevision || s.Node(name).Owner() != ownerOf(pod)) {
			s.rt.Fatalf("%s has the labels %v, and its record the owner %+v", name, pod.Labels, s.Node(name).Owner())
		}
	}
}
