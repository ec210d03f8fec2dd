package workers

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/autoscaler"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/slurmtest"
	"github.com/slurmgate/slurmgate/test/expect"
)

// pool is a world of elastic workers, in which time passes and an autoscaler reports.
type pool struct {
	*world
	at      time.Time
	reports map[string][]corev1.Event
}

func newPool(t *testing.T, size int) *pool {
	p := &pool{world: newWorld(t, 0, ""), at: now, reports: map[string][]corev1.Event{}}
	p.set.Spec.Replicas, p.r.started = new(int32(size)), now
	for i := range size {
		p.createSleeperNamed(fmt.Sprint("w-", i))
	}
	p.declare()
	return p
}

// pass returns the plan that it has carried out.
func (p *pool) pass() string {
	p.t.Helper()
	s := p.snapshot()
	s.now, s.reports = p.at, p.reports
	plan, err := p.r.makePlan(p.t.Context(), s)
	expect.NoError(p.t, err)
	expect.NoError(p.t, p.r.carryOut(p.t.Context(), s, plan.steps))
	return describe(plan)
}

// wakeFor starts a job that may not be requeued, and lifts the gates of its nodes.
func (p *pool) wakeFor(nodes ...string) {
	p.PutJob(slurmtest.Job{ID: "1", State: slurm.JobConfiguring, Nodes: nodes, NoRequeue: true})
	for _, name := range nodes {
		p.SavePower(name, false)
		p.pods[name].Spec.SchedulingGates = nil
	}
}

func (p *pool) report(name, reason, message string) {
	uid := string(p.pods[name].UID)
	p.reports[uid] = append(p.reports[uid], corev1.Event{Reason: reason, Message: message})
}

// refuse takes w-0 from its job to its next sleep, and returns the plan of the refusal.
func (p *pool) refuse() string {
	p.t.Helper()
	p.wakeFor("w-0")
	expect.Equal(p.t, "the plan while the autoscaler is silent", p.pass(), "")
	p.report("w-0", autoscaler.NotTriggerScaleUp, "pod didn't trigger scale-up: 1 in backoff after failed scale-up")
	plan := p.pass()
	p.SavePower("w-0", false)
	p.createSleeperNamed("w-0")
	expect.Equal(p.t, "the plan for the next Pod", p.pass(), "hold w-0")
	p.SavePower("w-0", true)
	return plan
}

func TestAPoolThatCannotGrowGivesItsJobBackAndRests(t *testing.T) {
	p := newPool(t, 2)
	for _, pause := range []time.Duration{5 * time.Minute, 10 * time.Minute, 20 * time.Minute, 30 * time.Minute, 30 * time.Minute} {
		expect.Equal(t, "the plan", p.refuse(), "give-up w-0, hold w-1")
		job := p.Job("1")
		expect.Equal(t, "the job", fmt.Sprintf("%s, NoRequeue %v, lost %q", job.State, job.NoRequeue, p.Lost()), `PENDING, NoRequeue true, lost ""`)
		expect.Contains(t, p.Describe("w-1"), "its pool cannot grow : cluster-autoscaler: in backoff after failed scale-up; next try at "+p.at.Add(pause).UTC().Format("15:04"))

		p.at = p.at.Add(pause - time.Second)
		expect.Equal(t, "the plan before the next try", p.pass(), "")
		expect.Equal(t, "a job can come", p.Schedule("1", "w-0") || p.Schedule("1", "w-1"), false)
		p.at = p.at.Add(time.Second)
		expect.Equal(t, "the plan at the next try", p.pass(), "set-idle w-0, set-idle w-1")
	}
}

func TestWhatEndsThePauseOfAPool(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*pool)
		want   string
	}{
		"nothing":          {func(*pool) {}, "w-0 w-1"},
		"an admin":         {func(p *pool) { p.admin("NodeName=w-1", "State=RESUME") }, "w-0"},
		"a new template":   {func(p *pool) { p.update(); p.createSleeperNamed("w-0"); p.createSleeperNamed("w-1") }, ""},
		"a new controller": {func(p *pool) { p.restart() }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPool(t, 2)
			p.refuse()
			p.pass()
			c.change(p)
			p.pass()
			p.pass()
			var drained []string
			for _, name := range []string{"w-0", "w-1"} {
				if p.Node(name).Is(slurm.Drain) {
					drained = append(drained, name)
				}
			}
			expect.Equal(t, "the drained nodes", strings.Join(drained, " "), c.want)
		})
	}
}

func TestAJobDoesNotHoldSomeOfItsMachinesForLong(t *testing.T) {
	up := func(p *pool) {
		p.wakeUp(api.StateIdle)
		p.is(slurm.Idle, "")
	}
	for name, c := range map[string]struct {
		change func(*pool)
		after  time.Duration
		want   string
	}{
		"nobody orders the other":   {up, 6 * time.Minute, "give-up w-1"},
		"not yet":                   {up, 4 * time.Minute, ""},
		"it holds none":             {func(*pool) {}, 6 * time.Minute, ""},
		"the other is on its way":   {func(p *pool) { up(p); p.report("w-1", autoscaler.TriggeredScaleUp, "") }, 14 * time.Minute, ""},
		"the Events cannot be read": {func(p *pool) { up(p); p.reports = nil }, 14 * time.Minute, ""},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPool(t, 2)
			p.wakeFor("w-0", "w-1")
			c.change(p)
			p.at = p.at.Add(c.after)
			expect.Equal(t, "the plan", p.pass(), c.want)
		})
	}
}
