package lifecycle_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/slurmtest"
	"github.com/slurmgate/slurmgate/test/expect"
)

// names are those of the StatefulSets w and e of one cluster, and v and f of the other. e and f are elastic.
var names = strings.Fields("w-0 w-1 w-2 e-0 e-1 v-0 f-0")

func TestWhateverHappensNoJobEndsNoDrainIsLiftedAndAllSettles(t *testing.T) {
	seed, _ := strconv.ParseUint(os.Getenv("RAPID_SEED"), 10, 64) // Zero is a seed too.
	taken := map[string]int{}
	for run := 0; run < expect.Soak(300, 5000) && !t.Failed(); run++ {
		t.Run(fmt.Sprint(run), func(t *testing.T) {
			s := newSimulation(t, rand.New(rand.NewPCG(seed, uint64(run))), taken)
			s.settle()
			for range 30 + s.random.IntN(300) {
				s.happen()
				s.check()
			}
			s.settle()
			s.checkTheEnd()
		})
	}
	// The runs must reach the rows that matter, or the checks would prove nothing.
	for _, why := range []string{
		"the Pod is outdated, and deleting it ends no job", "the worker drains", "the record has another shape", "the record does not show its hold",
		"the template has another shape", "jobs wait for a Pod that will not come", "the jobs have ended with the earlier container",
		"the worker will not come back", "Slurm has powered the node down", "a rollout waits for a worker of the new template",
		"Slurm reboots the node", "the machine is about to go", "the machine has maintenance ahead", "the notice of maintenance is gone",
	} {
		if taken[why] == 0 && !t.Failed() {
			t.Errorf("no run came to the row %q", why)
		}
	}
}

func newSimulation(t *testing.T, random *rand.Rand, taken map[string]int) *simulation {
	s := &simulation{T: t, random: random, now: time.Unix(1_800_000_000, 0), pods: map[string]*pod{}, cordoned: map[string]bool{}, health: map[string]lifecycle.Health{}, taken: taken}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("\n" + strings.Join(s.story, "\n"))
		}
	})
	for _, name := range []string{"a", "b"} {
		c := &cluster{Slurm: &slurmtest.Slurm{}, name: name, carried: map[string]string{}, holds: map[string]string{}, shapes: map[string]string{}, doomed: map[string]bool{}}
		c.version = pick(s, []string{"22.05.8", "24.11.5"})
		c.Start(c.version, "", "")
		c.Put("metal", metal)
		s.clusters = append(s.clusters, c)
	}
	for i, name := range []string{"w", "e", "v", "f"} {
		s.sets = append(s.sets, &set{
			Set:     lifecycle.Set{Name: name, Replicas: []int{3, 2, 1, 1}[i], OnDelete: true, Revision: "1", Budget: 1 + random.IntN(2)},
			cluster: s.clusters[i/2], elastic: i%2 == 1, shape: "large",
		})
	}
	return s
}

// metal is a node outside Kubernetes, which nobody may touch.
var metal = slurm.Node{Hostname: "metal", Address: "metal", State: slurm.Down | slurm.Dynamic | slurm.NotResponding, Reason: "Not responding", ReasonBy: slurmtest.SlurmUser}

// happen is one event. The actors' own steps are the most frequent, and any of them may crash after any command.
func (s *simulation) happen() {
	name := pick(s, names)
	set, ordinal := s.setOf(name)
	c, p := set.cluster, s.pods[name]
	crashAfter := func() int {
		return pick(s, []int{-1, -1, -1, 1, 2, 3, 4, 5, 6, 7, 8})
	}
	withPod := func(event func()) func() {
		return func() {
			if p != nil {
				event()
			}
		}
	}
	progress := func() {
		for range 1 + s.random.IntN(8) {
			s.advance(name, crashAfter())
			s.check()
			s.schedule(c, name)
		}
	}
	events := map[string]func(){
		"progress": progress, "more progress": progress, "yet more progress": progress,
		"a pass":            func() { s.control(c, crashAfter()) },
		"a whole pass":      func() { s.control(c, -1) },
		"a job":             func() { s.submit(c, name); s.schedule(c, name) },
		"a waiting job":     func() { s.submit(c, name) },
		"the end of jobs":   func() { s.endJobs(c, name) },
		"SuspendTime":       func() { c.SavePower(name, true) },
		"an admin":          func() { s.toggleHold(c, name, pick(s, []string{"DRAIN", "FAIL", "DOWN"})) },
		"a reservation":     func() { s.reserve(c, s.random.IntN(2) == 0) },
		"a cordon":          func() { machine := fmt.Sprint("m", ordinal%2); s.cordoned[machine] = !s.cordoned[machine] },
		"a scale":           func() { s.scale(set, ordinal+s.random.IntN(2)) },
		"a deletion":        withPod(func() { p.Terminating = true }),
		"slurmd's crash":    withPod(func() { s.crashSlurmd(p) }),
		"a container crash": withPod(func() { s.crashContainer(p, s.random.IntN(2) == 0) }),
		"news of a machine": func() { s.report(fmt.Sprint("m", ordinal%2)) },
		"a device":          withPod(func() { p.Lost = pick(s, []lifecycle.Signal{"", "", "/dev/nvidia0: gone"}) }),
		"a reboot":          withPod(func() { s.reboot(c, name) }),
		"a new template": func() {
			set.Revision, set.shape = set.Revision+"+", pick(s, []string{"huge", "large", "small"})
		},
	}
	event := pick(s, slices.Sorted(maps.Keys(events)))
	s.note("%s: %s", name, event)
	events[event]()
}

func (s *simulation) report(machine string) {
	s.health[machine] = pick(s, []lifecycle.Health{
		{}, {}, {Ending: "spot"}, {Notice: "label", Maintenance: s.now.Add(24 * time.Hour)},
		{Faults: []lifecycle.Fault{{Signal: "KernelDeadlock", Reason: api.NodeFault}}}, {Faults: []lifecycle.Fault{{Signal: "DiskPressure", Reason: api.NodeFault}}},
	})
}

// reboot leaves out a node that an admin has only set down, which Slurm itself would return to service.
func (s *simulation) reboot(c *cluster, name string) {
	if c.holds[name] == "" || c.Node(name).Is(slurm.Drain|slurm.Fail) {
		c.Reboot(name, s.random.IntN(2) == 0, 0)
	}
}

func pick[T any](s *simulation, from []T) T { return from[s.random.IntN(len(from))] }

// advance lets Kubernetes, power saving, slurmd and the agent each take a step for a worker.
func (s *simulation) advance(name string, crashAfter int) (changed bool) {
	set, _ := s.setOf(name)
	describe := func() string {
		if p := s.pods[name]; p != nil {
			return fmt.Sprint(p.Pod, set.cluster.Node(name))
		}
		return fmt.Sprint(set.cluster.Node(name))
	}
	before := describe()
	s.kubernetes(name)
	set.cluster.SavePower(name, false)
	set.cluster.IssueReboot(name)
	if p := s.pods[name]; p != nil {
		changed = s.agent(p, crashAfter)
		if crashAfter%2 != 0 {
			s.register(p)
		}
	}
	return changed || describe() != before
}

// scale waits for a controller that has crashed while it declared a node. Once the Pod is gone, nothing would show whose that node is, or release the jobs that name it.
func (s *simulation) scale(set *set, replicas int) {
	if set.elastic {
		s.control(set.cluster, -1)
		for i := replicas; i < set.Replicas; i++ {
			if set.cluster.Node(fmt.Sprint(set.Name, "-", i)) == (slurm.Node{}) {
				return
			}
		}
	}
	set.Replicas = replicas
}

// submit queues a job, which may require or exclude a node. Slurm takes only names that it knows.
func (s *simulation) submit(c *cluster, name string) {
	job := slurmtest.Job{ID: fmt.Sprint(len(c.jobs)), State: slurm.JobPending, NoRequeue: true, AdminComment: "the admin's"}
	// A job that comes after the others were held is pointed at the new record only a moment after that is made.
	if record := c.Node(name); record != (slurm.Node{}) && lifecycle.OwnerIn(record.Comment).Replacing == "" {
		*pick(s, []*string{&job.Required, &job.Excluded, new(string)}) = name
	}
	c.PutJob(job)
	c.jobs = append(c.jobs, job.ID)
}

// schedule starts every job that Slurm would start on a node, and checks that each may run there.
func (s *simulation) schedule(c *cluster, name string) {
	for _, id := range c.jobs {
		if c.Job(id).ID == "" || !c.Schedule(id, name) {
			continue
		}
		job, p := c.Job(id), s.pods[name]
		if required := strings.TrimSuffix(job.Required, ","); required != "" && required != name || strings.TrimSuffix(job.Excluded, ",") == name {
			s.Fatalf("job %s runs on %s; it requires %q and excludes %q", id, name, job.Required, job.Excluded)
		}
		if strings.Contains(job.AdminComment, "requires") && job.Required == "" {
			s.Fatalf("job %s runs without the nodes that it requires", id)
		}
		s.note("%s: starts job %s", name, id)
		c.doomed[id] = false
		switch serves := p != nil && p.Slurmd.Running && p.Stage == lifecycle.Running; {
		case job.State == slurm.JobConfiguring:
		case c.doomed[name] && (!serves || p.pending != nil):
			c.doomed[id] = true // Slurm cannot know at once that a container has crashed.
		case !serves:
			s.Fatalf("job %s is sent to %s, which has no slurmd", id, name)
		case !p.Elastic && c.shapes[name] != p.Shape:
			s.Fatalf("job %s runs on %s, whose record is %s and whose Pod is %s", id, name, c.shapes[name], p.Shape)
		}
	}
}

func (s *simulation) endJobs(c *cluster, name string) {
	for _, id := range c.jobs {
		job := c.Job(id)
		if job.State == slurm.JobCompleting || job.State == slurm.JobRunning && job.Nodes[0] == name && !c.doomed[id] {
			c.EndJob(id)
		}
	}
}

// toggleHold is the admin, who drains a node whatever its Pod does, and resumes only one that has a Pod.
func (s *simulation) toggleHold(c *cluster, name, state string) {
	record, p := c.Node(name), s.pods[name]
	var err error
	switch {
	case record == slurm.Node{} || record.Is(slurm.PoweringUp|slurm.InvalidReg|slurm.Rebooting) || state == "DOWN" && !record.IsEmpty():
	case p != nil && p.pending != nil && p.Shape < c.shapes[name]:
		// Slurm itself would replace the reason, a moment later.
	case c.holds[name] == "":
		c.holds[name], err = "fan", c.Admin("ann", "update", "NodeName="+name, "State="+state, "Reason=fan")
	case p != nil && !p.Terminating && (p.Stage == lifecycle.Gated && record.Is(slurm.PoweredDown) || p.Stage == lifecycle.Running && !p.Slurmd.New):
		c.holds[name], err = "", c.Admin("ann", "update", "NodeName="+name, "State=RESUME")
	}
	if err != nil {
		s.Fatal(err)
	}
}

// reserve ends the reservation, or makes one of the first two workers.
func (s *simulation) reserve(c *cluster, active bool) {
	isWhole := func(name string) bool {
		record := c.Node(name)
		return record.IsEmpty() && lifecycle.OwnerIn(record.Comment).UID != "" && lifecycle.OwnerIn(record.Comment).Replacing == ""
	}
	if c.reserved != nil {
		c.reserved = nil
	} else if isWhole("w-0") && isWhole("w-1") {
		c.reserved = []string{"w-0", "w-1"}
	}
	c.Reserve(slurmtest.Reservation{Name: "r", Nodes: c.reserved, Active: active})
}

// crashSlurmd has the agent start it again.
func (s *simulation) crashSlurmd(p *pod) {
	if p.Stage == lifecycle.Running && p.Slurmd.Running {
		s.startSlurmd(p)
	}
}

// crashContainer ends the agent, slurmd and the jobs at once. With its machine, the Pod goes too.
//
// A Pod that vanishes between deleting its record and claiming the next takes the only copy of that record's Comment with it. That is a stated limit.
func (s *simulation) crashContainer(p *pod, withMachine bool) {
	c := p.set.cluster
	if p.Stage != lifecycle.Running || p.Memory.Carried != "" {
		return
	}
	for _, id := range c.JobsOn(p.Name) {
		c.doomed[id] = !c.Node(p.Name).Is(slurm.Unpowered)
	}
	p.Stage, p.Ready, p.pending, c.doomed[p.Name] = lifecycle.Pending, false, nil, true
	if withMachine {
		delete(s.pods, p.Name)
	}
}

// check is what must hold at every moment.
func (s *simulation) check() {
	for _, c := range s.clusters {
		for _, id := range strings.Fields(c.Lost()) {
			if !c.doomed[id] {
				s.Fatalf("job %s of the cluster %s was ended", id, c.name)
			}
		}
		for _, id := range c.jobs {
			job := c.Job(id)
			halfReleased := job.Held && strings.Contains(job.AdminComment, "requires") // By an agent that has crashed.
			if job.State == slurm.JobPending && !halfReleased && job.Required != "" && c.Node(strings.TrimSuffix(job.Required, ",")) == (slurm.Node{}) {
				s.Fatalf("job %s requires the missing node %s, so a restart of slurmctld would end it", id, job.Required)
			}
		}
		for name, reason := range c.holds {
			if record := c.Node(name); reason != "" && record != (slurm.Node{}) && !record.Is(slurm.Unavailable) {
				s.Fatalf("an admin has drained %s, and it is %s", name, c.Describe(name))
			}
		}
		for _, name := range names {
			set, _ := s.setOf(name)
			if set.cluster != c && c.Node(name) != (slurm.Node{}) {
				s.Fatalf("the cluster %s has a record of %s, which is another cluster's", c.name, name)
			}
		}
		if c.Node("metal") != metal {
			s.Fatalf("the bare-metal node is now %+v", c.Node("metal"))
		}
	}
}

// sick returns the nodes that are drained for faults.
func (c *cluster) sick() []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return !strings.HasPrefix(c.Node(name).Reason, string(lifecycle.NodeUnhealthy))
	})
}

// checkBudgets fails if a rollout takes a serving worker, and more than its budget are then out of service.
func (s *simulation) checkBudgets(c *cluster, view lifecycle.View) {
	for _, set := range s.sets {
		out, takesMore := 0, false
		for i := range set.Replicas {
			name := fmt.Sprint(set.Name, "-", i)
			at := slices.IndexFunc(view.Workers, func(w *lifecycle.Worker) bool { return w.Pod.Name == name })
			switch p := s.pods[name]; {
			case p == nil || p.Terminating || at < 0 || strings.Contains(c.Node(name).Reason, "updated") && !view.Workers[at].IsDormant():
				out++
			case view.Workers[at].Phase == lifecycle.Serving && view.Workers[at].Update == api.UpdateDraining && p.Stage == lifecycle.Running:
				out, takesMore = out+1, true
			}
		}
		if takesMore && out > set.Budget {
			s.Fatalf("%d workers of %s are out of service, with a budget of %d", out, set.Name, set.Budget)
		}
	}
}

// settle lets the jobs run and end, and everybody act, until nothing changes.
func (s *simulation) settle() {
	const enough = 300
	restless := ""
	for round, quiet := 0, 0; quiet < 4; round++ {
		if quiet++; round == enough {
			s.Fatalf("%s never rests", restless)
		}
		s.now = s.now.Add(time.Minute)
		for _, name := range names {
			set, _ := s.setOf(name)
			s.endJobs(set.cluster, name)
			changed := s.advance(name, -1)
			s.timeOut(set.cluster, name)
			s.schedule(set.cluster, name)
			if changed || len(set.cluster.JobsOn(name)) > 0 {
				quiet, restless = 0, name+" ("+set.cluster.Describe(name)+")"
			}
			s.check()
		}
		for _, c := range s.clusters {
			if s.control(c, -1) {
				quiet, restless = 0, "the controller of "+c.name
			}
		}
		s.check()
	}
}

// timeOut is SlurmdTimeout. Only the record of a Pod that was killed before it could claim that has to wait for it, which is a stated limit.
func (s *simulation) timeOut(c *cluster, name string) {
	if s.pods[name] == nil && c.doomed[name] && len(c.JobsOn(name)) > 0 && c.Node(name).Comment == "" {
		if err := c.Admin(slurmtest.SlurmUser, "update", "NodeName="+name, "State=DOWN", "Reason=Not responding"); err != nil {
			s.Fatal(err)
		}
	}
}

// checkTheEnd is what must hold once all has settled.
func (s *simulation) checkTheEnd() {
	for _, c := range s.clusters {
		if reserved := c.Reserved("r"); !slices.Equal(reserved, c.reserved) {
			s.Fatalf("the reservation has %v, and the admin gave it %v", reserved, c.reserved)
		}
		for _, id := range c.jobs {
			if job := c.Job(id); job.ID != "" && (job.Held || job.State != slurm.JobPending) {
				s.Fatalf("job %s is left as %+v", id, job)
			}
		}
		view := s.survey(c)
		for _, w := range view.Workers {
			s.checkSettled(c, w)
		}
		for _, w := range view.Orphans {
			if w.Drain.Holder == lifecycle.Nobody || c.holds[w.Name] != "" && w.Hold.Reason != c.holds[w.Name] {
				s.Fatalf("%s has no Pod, and is %s", w.Name, c.Describe(w.Name))
			}
		}
	}
}

func (s *simulation) checkSettled(c *cluster, w *lifecycle.Worker) {
	p, reason := s.pods[w.Pod.Name], c.holds[w.Pod.Name]
	if w.Owner.Replacing == lifecycle.OldRecord && w.Record.Is(slurm.Reserved) {
		return // It waits for the reservation's end.
	}
	switch health := s.health[p.Machine]; {
	case reason != "":
	case p.Lost != "" && p.Stage == lifecycle.Running && w.Hold == lifecycle.Hold{}:
		reason = string(lifecycle.DeviceLost) + " : " + string(p.Lost)
	case health.Ending != "":
		reason = string(lifecycle.NodeEnding) + " : spot"
	case len(health.Faults) > 0 && w.Fault.Reason != api.OverCap:
		reason = string(lifecycle.NodeUnhealthy) + " : " + string(health.Faults[0].Signal)
	case s.cordoned[p.Machine]:
		reason = string(lifecycle.NodeCordoned)
	}
	if name, _ := w.Reservation(); len(w.StaleReservations()) > 0 || name != "" && !slices.Equal(c.Reserved(name), []string{w.Name}) {
		s.Fatalf("%s needs the reservation %q, and has the stale ones %v", p.Name, name, w.StaleReservations())
	}
	if w.Name == "" || w.Record.Reason != reason || w.Record.Is(slurm.Unavailable) != (reason != "") || w.Owner.Replacing != "" {
		s.Fatalf("%s is %s with the Comment %q, want the reason %q", p.Name, c.Describe(p.Name), w.Record.Comment, reason)
	}
	// A held elastic worker keeps its record, and no rollout goes on while the new template cannot be tried.
	if c.holds[p.Name] == "" && c.shapes[p.Name] != p.Shape && (!p.Elastic || p.Stage == lifecycle.Gated) {
		s.Fatalf("the record of %s is %s, and its Pod is %s", p.Name, c.shapes[p.Name], p.Shape)
	}
	if p.Revision != p.set.Revision && !s.isStuck(p.set) {
		s.Fatalf("%s is still outdated: %s", p.Name, w.Update)
	}
}

// isStuck reports whether an admin keeps a rollout from going on.
func (s *simulation) isStuck(set *set) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		return name[:1] == set.Name && (set.elastic && set.cluster.holds[name] != "" || set.cluster.Node(name).Is(slurm.Reserved))
	})
}
