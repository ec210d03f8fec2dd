package workers

import (
	"errors"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/slurmtest"
	"github.com/slurmgate/slurmgate/test/expect"
)

type planCases map[string]struct {
	given func(w *world)
	want  string
}

func (cases planCases) check(t *testing.T, replicas int, maxUnavailable string) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, replicas, maxUnavailable)
			c.given(w)
			expect.Equal(t, "the plan", describe(w.plan()), c.want)
		})
	}
}

func TestACordonDrainsAndItsEndLiftsOnlyThatDrain(t *testing.T) {
	cordon := func(w *world) { w.leaving["m-0"] = true }
	planCases{
		"at rest":         {func(*world) {}, ""},
		"an idle worker":  {cordon, "cordon w-0"},
		"a busy worker":   {func(w *world) { cordon(w); w.run("w-0", 0) }, "cordon w-0"},
		"drained already": {func(w *world) { cordon(w); w.drain("w-0", lifecycle.NodeCordoned) }, ""},
		// Soperator #399: a drain stayed after its cause had gone.
		"the drain ends with the cordon": {func(w *world) { w.drain("w-0", lifecycle.NodeCordoned) }, "resume w-0"},
		// Slinky #3: an admin's drain was undone.
		"an admin's drain is not lifted":      {func(w *world) { w.drain("w-0", "fan") }, ""},
		"an admin's drain is not overwritten": {func(w *world) { cordon(w); w.drain("w-0", "fan") }, ""},
		"an admin's DOWN after our drain stays": {func(w *world) {
			w.drain("w-0", lifecycle.NodeCordoned)
			w.admin("NodeName=w-0", "State=DOWN", "Reason=fan")
		}, ""},
		// Soperator #1904: two features shared a reason prefix.
		"the drain of the Pod's own hook is not lifted":      {func(w *world) { w.drain("w-0", lifecycle.PodTerminating) }, ""},
		"the drain of the Pod's own hook is not overwritten": {func(w *world) { cordon(w); w.drain("w-0", lifecycle.PodTerminating) }, ""},
		"the end of a rollout does not lift a cordon":        {func(w *world) { cordon(w); w.drain("w-0", lifecycle.PodOutdated) }, "cordon w-0"},
		// Soperator #2807: a node that had vanished was undrained, and its new jobs failed.
		"a silent node is not resumed":              {func(w *world) { w.drain("w-0", lifecycle.NodeCordoned); w.TimeOut("w-0") }, ""},
		"a worker whose Node is gone stays drained": {func(w *world) { w.drain("w-0", lifecycle.NodeCordoned); delete(w.leaving, "m-0") }, ""},
		"a silent node is resumed once it is back": {func(w *world) {
			w.drain("w-0", lifecycle.NodeCordoned)
			w.TimeOut("w-0")
			w.register("w-0")
		}, "resume w-0"},
		"without the right to read Nodes": {func(w *world) { w.drain("w-0", lifecycle.NodeCordoned); w.leaving = nil }, ""},
		"a terminating Pod is not resumed": {func(w *world) {
			w.drain("w-0", lifecycle.NodeCordoned)
			w.pods["w-0"].DeletionTimestamp = &metav1.Time{Time: now}
		}, ""},
		"a node that is powering up keeps its job": {func(w *world) { cordon(w); w.flag(slurm.Cloud | slurm.PoweringUp); w.run("w-0", 0) }, ""},
	}.check(t, 1, "")
}

func TestARecordIsClaimedOnlyForThePodThatRegisteredIt(t *testing.T) {
	uncomment := func(w *world) { w.admin("NodeName=w-0", "Comment=") }
	succeed := func(w *world) { w.create("w-0"); w.register("w-0") }
	planCases{
		"a dynamic node":               {uncomment, "claim w-0"},
		"a static node":                {func(w *world) { uncomment(w); w.flag(slurm.Dynamic); w.admin("NodeName=w-0", "NodeAddr=w-0.w") }, "claim w-0"},
		"a machine of the Pod's name":  {func(w *world) { uncomment(w); w.admin("NodeName=w-0", "NodeAddr=192.0.2.1") }, ""},
		"a successor":                  {succeed, "claim w-0"},
		"a successor, not registered":  {func(w *world) { w.create("w-0") }, "gone w-0"},
		"another namespace's":          {func(w *world) { w.admin("NodeName=w-0", "Comment=slurmgate: pod=other/w-0 uid=x node=m") }, ""},
		"an agent claims for itself":   {func(w *world) { succeed(w); giveAgent(w.pods["w-0"]) }, ""},
		"an admin replaced the owner":  {func(w *world) { giveAgent(w.pods["w-0"]); w.admin("NodeName=w-0", "Comment=rack 4") }, "claim w-0"},
		"only another container waits": {func(w *world) { uncomment(w); w.pods["w-0"].Status.Phase = corev1.PodPending }, "claim w-0"},
		"a new record is left to the agent, which may be restoring a drain": {func(w *world) {
			giveAgent(w.pods["w-0"])
			uncomment(w)
			w.Register("w-0", slurmtest.Slurmd{Address: w.pods["w-0"].Status.PodIP, Started: now})
			w.leaving["m-0"] = true
		}, ""},
		// Slinky #249: a rollout left a node drained.
		"the old Pod's drain is lifted first":                {func(w *world) { w.drain("w-0", lifecycle.PodStopped); succeed(w) }, "take-over w-0"},
		"or replaced first":                                  {func(w *world) { w.drain("w-0", lifecycle.PodStopped); succeed(w); w.leaving["m-0"] = true }, "cordon w-0"},
		"so is Slurm's verdict on the old slurmd":            {func(w *world) { w.TimeOut("w-0"); succeed(w) }, "take-over w-0"},
		"but not that on this Pod's":                         {func(w *world) { w.TimeOut("w-0"); w.register("w-0") }, ""},
		"a claim waits while the old drain cannot be lifted": {func(w *world) { w.drain("w-0", lifecycle.PodStopped); succeed(w); w.TimeOut("w-0") }, ""},
	}.check(t, 1, "")
}

func TestAnAdminsCommentStaysBeforeTheOwner(t *testing.T) {
	w := newWorld(t, 1, "")
	w.admin("NodeName=w-0", "Comment=rack 4")
	_, err := w.act(now, func() {})
	expect.NoError(t, err)
	expect.Equal(t, "the comment", w.Node("w-0").Comment, "rack 4 slurmgate: pod=slurm/w-0 uid=uid-1 node=m-0")
}

func TestOnlyOurRecordsOfPodsThatAreGoneForGoodAreRemoved(t *testing.T) {
	scaleIn := func(w *world) { delete(w.pods, "w-0"); *w.set.Spec.Replicas = 0 }
	gone := func(w *world) { scaleIn(w); w.drain("w-0", lifecycle.PodGone) }
	planCases{
		"it is drained first": {scaleIn, "gone w-0"},
		"and then removed":    {gone, "remove w-0"},
		// Slinky #173: a record stayed when its machine vanished before the preStop hook could run.
		"a Pod that vanished with its machine": {func(w *world) { scaleIn(w); w.TimeOut("w-0") }, "remove w-0"},
		"an evicted Pod":                       {func(w *world) { w.pods["w-0"].Status.Phase = corev1.PodFailed }, "gone w-0"},
		"a Pod that will be made again":        {func(w *world) { gone(w); *w.set.Spec.Replicas = 1 }, ""},
		"an ordinal that the set has left": {func(w *world) {
			gone(w)
			w.set.Spec.Replicas, w.set.Spec.Ordinals = new(int32(1)), &appsv1.StatefulSetOrdinals{Start: 1}
		}, "remove w-0"},
		"with a job": {func(w *world) { gone(w); w.run("w-0", 0) }, "set-down w-0"},
		"with a suspended job": {func(w *world) {
			gone(w)
			w.PutJob(slurmtest.Job{ID: "1", State: slurm.JobSuspended, Nodes: []string{"w-0"}})
		}, "set-down w-0"},
		"an admin's drain":    {func(w *world) { scaleIn(w); w.drain("w-0", "fan") }, "note-stop w-0"},
		"a static node":       {func(w *world) { gone(w); w.flag(slurm.Dynamic) }, ""},
		"a reserved node":     {func(w *world) { gone(w); w.flag(slurm.Reserved) }, ""},
		"a cloud node":        {func(w *world) { scaleIn(w); w.flag(slurm.Cloud) }, ""},
		"a bare-metal node":   {func(w *world) { w.Register("metal", slurmtest.Slurmd{}); w.TimeOut("metal") }, ""},
		"another namespace's": {func(w *world) { gone(w); w.admin("NodeName=w-0", "Comment=slurmgate: pod=other/w-0 uid=x node=m") }, ""},
	}.check(t, 1, "")
}

func TestARecordIsReadAgainBeforeItIsRemoved(t *testing.T) {
	for name, meanwhile := range map[string]func(w *world){
		"a reservation that starts later has it":                  func(w *world) { w.Reserve(slurmtest.Reservation{Name: "r", Nodes: []string{"w-0"}}) },
		"a job that waits excludes it":                            func(w *world) { w.PutJob(slurmtest.Job{ID: "1", State: slurm.JobPending, Excluded: "w-0"}) },
		"a new Pod has the name":                                  func(w *world) { w.create("w-0") },
		"an admin has drained it":                                 func(w *world) { w.drain("w-0", "fan") },
		"it has another owner":                                    func(w *world) { w.admin("NodeName=w-0", "Comment=slurmgate: pod=other/w-0 uid=x node=m") },
		"a job completes on no node, which can crash Slurm 22.05": func(w *world) { w.PutJob(slurmtest.Job{ID: "1", State: slurm.JobCompleting}) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1, "")
			w.pods, *w.set.Spec.Replicas = map[string]*corev1.Pod{}, 0
			w.drain("w-0", lifecycle.PodGone)
			p, err := w.act(now, func() { meanwhile(w) })
			expect.NoError(t, err)
			expect.Equal(t, "the plan", describe(p), "remove w-0")
			expect.Equal(t, "the changes", w.Changes(), "")
		})
	}
}

func TestARolloutTakesIdleWorkersFirstWithinItsBudget(t *testing.T) {
	busy := func(w *world) {
		w.run("w-0", 2*time.Hour)
		w.run("w-1", time.Hour)
		w.run("w-2", 3*time.Hour)
		w.run("w-3", 0)
	}
	planCases{
		"nothing is outdated":       {func(*world) {}, ""},
		"the highest ordinal first": {(*world).update, "drain w-2, drain w-3"},
		"idle before busy":          {func(w *world) { w.update(); w.run("w-3", time.Minute); w.run("w-1", time.Minute) }, "drain w-0, drain w-2"},
		"then those that end first": {func(w *world) { w.update(); busy(w) }, "drain w-0, drain w-1"},
		"a missing Pod counts":      {func(w *world) { w.update(); w.drain("w-0", lifecycle.PodGone); delete(w.pods, "w-0") }, "drain w-3"},
		"a terminating Pod counts":  {func(w *world) { w.update(); w.pods["w-0"].DeletionTimestamp = &metav1.Time{Time: now} }, "drain w-3"},
		"a starting Pod counts":     {func(w *world) { w.update(); w.create("w-0") }, "drain w-3, gone w-0"},
		"a Pod beyond the replicas does not stand in for a missing one":          {func(w *world) { w.update(); delete(w.pods, "w-0"); *w.set.Spec.Replicas = 3 }, "drain w-2, gone w-0"},
		"a draining worker counts":                                               {func(w *world) { w.update(); busy(w); w.drain("w-3", lifecycle.PodOutdated) }, "drain w-1"},
		"an admin's drain does not":                                              {func(w *world) { w.update(); busy(w); w.drain("w-1", "fan") }, "drain w-0, drain w-2"},
		"an idle worker that an admin drained is replaced, and keeps the reason": {func(w *world) { w.update(); w.drain("w-3", "fan") }, "drain w-2, replace w-3"},
		"workers that take jobs beside a crashing container stay within it": {func(w *world) {
			w.update()
			for _, pod := range w.pods {
				pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, crashed("exporter"))
			}
		}, "drain w-2, drain w-3"},
		"a RollingUpdate is Kubernetes' to roll": {func(w *world) {
			w.update()
			w.set.Spec.UpdateStrategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
		}, ""},
		"without the annotation": {func(w *world) {
			w.update()
			w.drain("w-0", lifecycle.PodOutdated)
			w.set.Spec.Template.Annotations = nil
		}, "resume w-0"},
		"a rollout that is undone":         {func(w *world) { w.drain("w-0", lifecycle.PodOutdated) }, "resume w-0"},
		"a revision that is not known yet": {func(w *world) { w.drain("w-0", lifecycle.PodOutdated); w.set.Generation++ }, ""},
	}.check(t, 4, "2")
	for budget, want := range map[string]string{"1%": "drain w-3", "60%": "drain w-2, drain w-3", "9": "drain w-0, drain w-1, drain w-2, drain w-3"} {
		planCases{"a budget of " + budget: {(*world).update, want}}.check(t, 4, budget)
	}
}

func TestAnOutdatedPodIsDeletedOnlyIfThatCanEndNoJob(t *testing.T) {
	drained := func(w *world) { w.update(); w.drain("w-0", lifecycle.PodOutdated) }
	job := func(state slurm.JobState) func(w *world) {
		return func(w *world) {
			drained(w)
			w.PutJob(slurmtest.Job{ID: "1", State: state, Nodes: []string{"metal", "w-0"}})
		}
	}
	unrecognised := func(w *world) *corev1.Pod {
		expect.NoError(w.t, w.Admin("ann", "delete", "NodeName=w-0"))
		w.update()
		return w.pods["w-0"]
	}
	planCases{
		"drained and empty":     {drained, "replace w-0"},
		"idle, but not drained": {(*world).update, "drain w-0"},
		// Soperator #2635: a machine was replaced while it was DRAIN and ALLOCATED.
		"drained, with a running job": {job(slurm.JobRunning), ""},
		// NVSentinel #919: DRAINING was taken for DRAINED.
		"draining by its state alone": {func(w *world) { drained(w); w.flag(slurm.Idle | slurm.Mixed) }, ""},
		// Soperator #1279: a machine was removed during an epilog.
		"in an epilog":         {job(slurm.JobCompleting), ""},
		"with a suspended job": {job(slurm.JobSuspended), ""},
		"in an unknown state":  {func(w *world) { drained(w); w.flag(slurm.Idle) }, ""},
		// Slinky #79: a node that Slurm did not know counted as drained.
		"running, with no record": {func(w *world) { unrecognised(w) }, ""},
		"with no record, beside a crashing container": {func(w *world) {
			pod := unrecognised(w)
			pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, crashed("exporter"))
		}, ""},
		"with no record, beside a container that waits":  {func(w *world) { unrecognised(w).Status.Phase = corev1.PodPending }, ""},
		"with no record, and a hook that waits for jobs": {func(w *world) { giveAgent(unrecognised(w)) }, "replace w-0"},
		"crashing":    {func(w *world) { unrecognised(w).Status.ContainerStatuses[0] = crashed("slurm") }, "replace w-0"},
		"unscheduled": {func(w *world) { unrecognised(w).Status = corev1.PodStatus{Phase: corev1.PodPending} }, "replace w-0"},
		"just made, and so perhaps carrying an admin's drain": {func(w *world) {
			pod := unrecognised(w)
			pod.Status, pod.CreationTimestamp.Time = corev1.PodStatus{Phase: corev1.PodPending}, now
		}, ""},
		"a worker of another Slurm cluster": {func(w *world) {
			pod := unrecognised(w)
			giveAgent(pod)
			pod.Annotations[api.ReportAnnotation] = `{"cluster":"other"}`
		}, ""},
	}.check(t, 1, "1")
}

func TestARolloutHaltsAndGivesItsWorkersBackWhileANewPodFails(t *testing.T) {
	replaced := func(w *world) {
		w.update()
		w.drain("w-0", lifecycle.PodOutdated)
		w.run("w-0", 0)
		w.pods["w-1"].Labels[appsv1.StatefulSetRevisionLabel] = w.set.Status.UpdateRevision
	}
	invalid := func(w *world) { replaced(w); w.Register("w-1", slurmtest.Slurmd{Invalid: "Low CPUs"}) }
	planCases{
		"it works":      {replaced, ""},
		"it is invalid": {invalid, "halt: the new Pod w-1 fails (Invalid): Low CPUs, resume w-0"},
		"it crashes":    {func(w *world) { replaced(w); w.pods["w-1"].Status.ContainerStatuses[0] = crashed("slurm") }, "halt: the new Pod w-1 fails (ContainerFailing): the container slurm ended with the code 1 (Error), resume w-0"},
		"it is silent":  {func(w *world) { replaced(w); w.TimeOut("w-1") }, "halt: the new Pod w-1 fails (NotResponding): Not responding, resume w-0"},
		"only an exporter beside slurmd crashes": {func(w *world) {
			replaced(w)
			w.pods["w-1"].Status.ContainerStatuses = append(w.pods["w-1"].Status.ContainerStatuses, crashed("exporter"))
		}, ""},
		"its slurmd has crashed once, and serves again": {func(w *world) {
			replaced(w)
			w.pods["w-1"].Status.ContainerStatuses[0].LastTerminationState = crashed("slurm").LastTerminationState
		}, ""},
		"its image cannot be pulled": {func(w *world) {
			replaced(w)
			w.pods["w-1"].Status.ContainerStatuses[0].State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: "not found"}}
		}, "halt: the new Pod w-1 fails (ImageNotPulled): the container slurm has ImagePullBackOff: not found, resume w-0"},
		"it does not register": {func(w *world) {
			replaced(w)
			expect.NoError(w.t, w.Admin("ann", "delete", "NodeName=w-1"))
			w.pods["w-1"].Status.ContainerStatuses[0].State.Running.StartedAt.Time = now.Add(-2 * time.Minute)
		}, "halt: the new Pod w-1 fails (NotRegistered): its slurmd has not registered, resume w-0"},
		"the template is fixed": {func(w *world) { invalid(w); w.update() }, "replace w-1"},
	}.check(t, 2, "2")
}

// Slinky #79: a failed look-up counted as drained.
func TestALookUpThatFailsGivesNoPlan(t *testing.T) {
	for _, program := range []string{"scontrol", "squeue"} {
		t.Run(program, func(t *testing.T) {
			w := newWorld(t, 1, "1")
			w.plan()
			w.update()
			w.drain("w-0", lifecycle.PodOutdated)
			w.Before(func(command string) error {
				if strings.HasPrefix(command, program) {
					return errors.New("timed out")
				}
				return nil
			})
			_, err := w.r.makePlan(t.Context(), w.snapshot())
			expect.ErrorContains(t, err, "timed out")
		})
	}
}

func TestANewControllerSeesASuspendedJob(t *testing.T) {
	w := newWorld(t, 1, "")
	w.PutJob(slurmtest.Job{ID: "1", State: slurm.JobSuspended, Nodes: []string{"w-0"}})
	expect.Equal(t, "the state", w.plan().Workers[0].State(), api.StateBusy)
}

func TestJobsEndInSlurmWhenTheirPodHasEnded(t *testing.T) {
	busy := func(w *world) { w.run("w-0", 0); w.drain("w-0", lifecycle.PodTerminating) }
	deletedFor := func(left time.Duration) func(*world) {
		return func(w *world) { busy(w); w.pods["w-0"].DeletionTimestamp = &metav1.Time{Time: now.Add(left)} }
	}
	planCases{
		"within its grace period":        {deletedFor(time.Second), ""},
		"its grace period was cut short": {deletedFor(-time.Minute), "set-down w-0"},
		"it was deleted by force":        {func(w *world) { busy(w); delete(w.pods, "w-0") }, "set-down w-0"},
		"the job is the next Pod's, whose agent has yet to claim the record": {func(w *world) {
			w.create("w-0")
			giveAgent(w.pods["w-0"])
			w.register("w-0")
			busy(w)
		}, ""},
	}.check(t, 1, "")
}
