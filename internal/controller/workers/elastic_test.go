package workers

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/slurmtest"
	"github.com/slurmgate/slurmgate/test/expect"
)

const cloud = slurm.Cloud | slurm.Dynamic

// newSleeper has one elastic worker, w-0, which sleeps and has no record.
func newSleeper(t *testing.T) *world {
	w := newWorld(t, 1, "")
	w.set.Spec.Template.Annotations[annotations.Elastic] = "true"
	w.createSleeper()
	expect.NoError(t, w.Admin("ann", "delete", "NodeName=w-0"))
	return w
}

func (w *world) createSleeper() { w.createSleeperNamed("w-0") }

func (w *world) createSleeperNamed(name string) {
	w.create(name)
	pod := w.pods[name]
	pod.Spec.NodeName, pod.Spec.SchedulingGates, pod.Status = "", []corev1.PodSchedulingGate{{Name: api.SleepGate}}, corev1.PodStatus{}
	pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: api.ElasticVariable}}
}

// declare takes two passes, since the second points jobs and reservations at the new record.
func (w *world) declare() {
	for range 2 {
		_, err := w.act(now, func() {})
		expect.NoError(w.t, err)
	}
}

// is sets the state of w-0, and the reason that Slurm or an admin gave.
func (w *world) is(state slurm.NodeState, reason string) {
	record := w.Node("w-0")
	record.State, record.Reason, record.ReasonBy = cloud|state, reason, slurmtest.SlurmUser
	w.Put("w-0", record)
}

// wakeUp lifts the gate of w-0. Its slurmd has registered, and its record names it, unless it is only starting.
func (w *world) wakeUp(state api.WorkerState) {
	pod := w.pods["w-0"]
	running := newPod(&w.set, "w-0", "10.0.0.9", now)
	pod.Spec.SchedulingGates, pod.Spec.NodeName, pod.Status = nil, running.Spec.NodeName, running.Status
	record := w.Node("w-0")
	record.SlurmdStarted = now
	if owner := lifecycle.OwnerIn(record.Comment); state != api.StateStarting {
		owner.Machine, owner.Served = pod.Spec.NodeName, "1"
		record.Comment = owner.Into("")
	}
	w.Put("w-0", record)
}

func TestAnElasticWorkerFollowsItsNode(t *testing.T) {
	const down, up = slurm.Idle | slurm.PoweredDown, slurm.Idle | slurm.PoweringUp
	waits := func(w *world) { w.PutJob(slurmtest.Job{ID: "1", State: slurm.JobConfiguring, Nodes: []string{"w-0"}}) }
	larger := func(w *world) {
		w.pods["w-0"].Spec.Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2")}
	}
	for name, c := range map[string]struct {
		change func(*world)
		want   string
		state  api.WorkerState
	}{
		"at rest":                       {func(*world) {}, "", api.StateAsleep},
		"a job, and no power-up yet":    {waits, "", api.StateStarting},
		"a power-up":                    {func(w *world) { waits(w); w.is(up, "") }, "wake w-0", api.StateStarting},
		"a power-up of an outdated Pod": {func(w *world) { w.update(); w.is(up, "") }, "wake w-0", api.StateStarting},
		"waking":                        {func(w *world) { waits(w); w.is(up, ""); w.wakeUp(api.StateStarting); w.update() }, "", api.StateStarting},
		"up":                            {func(w *world) { w.is(slurm.Idle, ""); w.wakeUp(api.StateStarting) }, "claim w-0", api.StateIdle},
		"up and outdated":               {func(w *world) { w.is(slurm.Idle, ""); w.wakeUp(api.StateIdle); w.update() }, "drain w-0", api.StateIdle},
		"powering down":                 {func(w *world) { w.is(slurm.Idle|slurm.PoweringDown, ""); w.wakeUp(api.StateIdle) }, "sleep w-0", api.StateAsleep},
		"too late": {func(w *world) {
			w.is(slurm.Down|slurm.PoweredDown, "ResumeTimeout reached")
			w.wakeUp(api.StateStarting)
		}, "note-miss w-0, sleep w-0", api.StateAsleep},
		"a power-down that was missed": {func(w *world) { waits(w); w.is(up, ""); w.wakeUp(api.StateIdle) }, "sleep w-0", api.StateStarting},
		// slurmctld saves its nodes later than its jobs.
		"a job on a node that a crash left powered down": {func(w *world) { w.run("w-0", 0); w.wakeUp(api.StateBusy) }, "", api.StateStarting},
		"a job on a node that is powered up again":       {func(w *world) { w.run("w-0", 0); w.is(up, ""); w.wakeUp(api.StateBusy) }, "", api.StateStarting},

		"asleep after a power-down":   {func(w *world) { w.is(slurm.Idle|slurm.PoweringDown, "") }, "resume w-0", api.StateAsleep},
		"asleep after a time-out":     {func(w *world) { w.is(slurm.Down|slurm.PoweredDown, "ResumeTimeout reached") }, "set-idle w-0", api.StateAsleep},
		"asleep after a deletion":     {func(w *world) { w.is(slurm.Idle|slurm.Drain, string(lifecycle.PodTerminating)) }, "power-down w-0", api.StateAsleep},
		"that power-down is underway": {func(w *world) { w.is(slurm.Idle|slurm.Drain|slurm.PowerDown, string(lifecycle.PodTerminating)) }, "", api.StateAsleep},
		"and done":                    {func(w *world) { w.is(down|slurm.Drain, string(lifecycle.PodTerminating)) }, "set-idle w-0", api.StateAsleep},
		"and nearly done":             {func(w *world) { w.is(slurm.Idle|slurm.PoweringDown|slurm.Drain, string(lifecycle.PodTerminating)) }, "resume w-0, set-idle w-0", api.StateAsleep},
		"an admin's drain":            {func(w *world) { w.is(slurm.Idle|slurm.PoweringDown|slurm.Drain, "fan"); larger(w) }, "", api.StateDrained},
		"one on a node that is up":    {func(w *world) { w.is(slurm.Idle|slurm.Drain, "fan") }, "", api.StateDrained},
		"outdated":                    {(*world).update, "replace w-0", api.StateAsleep},
		"another shape":               {larger, "declare w-0, detach w-0", api.StateAsleep},
		"a node of slurm.conf":        {func(w *world) { larger(w); w.flag(slurm.Dynamic) }, "", api.StateAsleep},
		"a node of another namespace": {func(w *world) { w.is(up, ""); w.admin("NodeName=w-0", "Comment=slurmgate: pod=other/w-0 uid=1") }, "", api.StateAsleep},
		"the record from before it was elastic": {
			func(w *world) {
				w.Put("w-0", slurm.Node{State: slurm.Dynamic | slurm.Down | slurm.Drain, Reason: string(lifecycle.PodStopped), Comment: "slurmgate: pod=slurm/w-0 uid=old"})
			}, "remove w-0", api.StateAsleep,
		},
		"a failed epilog, on the machine that it has left": {func(w *world) {
			w.wakeUp(api.StateIdle)
			w.createSleeper()
			w.is(down|slurm.Drain, "Epilog error")
		}, "set-idle w-0", api.StateAsleep},
		"an invalid slurmd, which Slurm forgets by itself": {func(w *world) { w.is(down|slurm.Drain|slurm.InvalidReg, "Low CPUs") }, "", api.StateAsleep},
		"a job, and a power-down that is underway":         {func(w *world) { waits(w); w.is(down, ""); w.update() }, "", api.StateStarting},
		"a scale-in while a job waits":                     {func(w *world) { waits(w); w.is(up, ""); clear(w.pods); w.set.Spec.Replicas = new(int32(0)) }, "gone w-0, requeue w-0", ""},
		"between two Pods":                                 {func(w *world) { clear(w.pods) }, "", ""},
		"after a scale-in":                                 {func(w *world) { clear(w.pods); w.set.Spec.Replicas = new(int32(0)) }, "gone w-0", ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newSleeper(t)
			w.declare()
			c.change(w)
			p := w.plan()
			expect.Equal(t, "the plan", describe(p), c.want)
			for _, worker := range p.Workers {
				expect.Equal(t, "the state", worker.State(), c.state)
			}
		})
	}
}

func TestAGPUNodeIsDeclaredWithATypeIfSlurmTakesOne(t *testing.T) {
	const create = "create NodeName=w-0 State=CLOUD CPUs=4 Sockets=1 CoresPerSocket=4 ThreadsPerCore=1 RealMemory=1911 Feature=elastic,elastic-w,fast,h100,nvidia Gres="
	for refused, want := range map[string]string{"nothing": "gpu:h100:2 Weight=9;", "h100:2": "gpu:2 Weight=9;", "Gres": ""} {
		w := newSleeper(t)
		pod := w.pods["w-0"]
		pod.Spec.NodeSelector, pod.Spec.Containers[0].Command = map[string]string{"slurmgate.io/gpu.model": "h100"}, []string{api.RunSlurmdPath, "--conf=Feature=fast Weight=9"}
		pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"cpu": resource.MustParse("4500m"), "memory": resource.MustParse("2Gi"), "nvidia.com/gpu": resource.MustParse("2")}
		w.Before(func(command string) error {
			if strings.Contains(command, refused) {
				return errors.New("Invalid argument")
			}
			return nil
		})
		_, err := w.act(now, func() {})
		if want != "" {
			expect.NoError(t, err)
			expect.Contains(t, w.Changes(), create+want, "State=DOWN")
			expect.Equal(t, "the node", w.Describe("w-0"), "IDLE+DYNAMIC_NORM+CLOUD+POWERED_DOWN")
			continue
		}
		expect.ErrorContains(t, err, "Invalid argument")
		expect.Contains(t, w.plan().Workers[0].Failure.Message, "gres.conf needs a line like NodeName=w-[0-99] Name=gpu File=/dev/nvidia[0-7]")
	}
}

func TestAPodWakesBeforeThePowerUpOnlyIfItsAgentHoldsSlurmdBack(t *testing.T) {
	agent := []string{"/slurmgate/bin/" + api.Program, api.AgentCommand, "--", api.RunSlurmdPath}
	for name, c := range map[string]struct {
		conf    string
		command []string
		want    string
	}{
		"it has the agent in front": {"ResumeRate=0", agent, "wake w-0"},
		"it has an entrypoint":      {"ResumeRate=0", nil, ""},
		"Slurm sets the pace":       {"ResumeRate=10", agent, ""},
	} {
		w := newSleeper(t)
		w.r.Reconfigure = filepath.Join(t.TempDir(), "slurm.conf")
		expect.WriteFile(t, w.r.Reconfigure, c.conf)
		container := &w.pods["w-0"].Spec.Containers[0]
		container.Command, container.Lifecycle = c.command, drainHook
		w.declare()
		w.Schedule("1", "w-0")
		expect.Equal(t, name, describe(w.plan()), c.want)

		seen := lifecycle.Observe(lifecycle.Pod{Elastic: true, Slurmd: lifecycle.Slurmd{Fresh: true}, Memory: lifecycle.Memory{Predecessor: string(w.pods["w-0"].UID)}}, lifecycle.Sighting{Name: "w-0", Record: w.Node("w-0")})
		expect.Equal(t, "what the agent waits for", lifecycle.Next(lifecycle.Agent, seen).Wait, lifecycle.ForPowerUp)
	}
}

func TestAPoolIsDeclaredWithAFewCommandsAndItsOwners(t *testing.T) {
	p := newPool(t, 0)
	for i := range 200 {
		p.createSleeperNamed(fmt.Sprint("w-", i))
	}
	p.set.Spec.Replicas = new(int32(200))
	commands, run := 0, p.r.Slurm
	p.r.Slurm = func(ctx context.Context, program string, args ...string) (string, error) {
		if !strings.HasPrefix(args[len(args)-1], "Comment=") {
			commands++
		}
		return run(ctx, program, args...)
	}
	p.declare()
	expect.Equal(t, "there were under 20 other commands", commands < 20, true)
	expect.Equal(t, "the plan", p.pass(), "")
	expect.Equal(t, "the last node", p.Describe("w-199"), "IDLE+DYNAMIC_NORM+CLOUD+POWERED_DOWN")
	expect.Equal(t, "its owner", lifecycle.OwnerIn(p.Node("w-199").Comment).UID, string(p.pods["w-199"].UID))
}

func TestAnIdleWorkerSleepsAlsoWithoutASuspendTime(t *testing.T) {
	for name, c := range map[string]struct {
		conf   string
		idle   time.Duration
		change func(*world)
		want   string
	}{
		"it is idle":          {"", 6 * time.Minute, func(*world) {}, "sleep w-0"},
		"not for long":        {"", 4 * time.Minute, func(*world) {}, ""},
		"Slurm decides":       {"PartitionName=all SuspendTime=INFINITE", time.Hour, func(*world) {}, ""},
		"that is not known":   {"Include missing.conf", time.Hour, func(*world) {}, ""},
		"a job is suspended":  {"", time.Hour, func(w *world) { w.PutJob(slurmtest.Job{ID: "1", State: slurm.JobSuspended, Nodes: []string{"w-0"}}) }, ""},
		"an admin has a look": {"", time.Hour, func(w *world) { w.admin("NodeName=w-0", "State=DRAIN", "Reason=fan") }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newSleeper(t)
			w.r.Reconfigure = filepath.Join(t.TempDir(), "slurm.conf")
			expect.WriteFile(t, w.r.Reconfigure, c.conf)
			w.declare()
			w.wakeUp(api.StateIdle)
			record := w.Node("w-0")
			record.State, record.LastBusy = cloud|slurm.Idle, now.Add(-c.idle)
			w.Put("w-0", record)
			c.change(w)
			expect.Equal(t, "the plan", describe(w.plan()), c.want)
		})
	}
}

func TestAWorkerIsAsleepOnlyOnceAJobCanWakeIt(t *testing.T) {
	w := newSleeper(t)
	expect.Equal(t, "the state without a record", w.plan().Workers[0].State(), api.StateStarting)
	w.declare()
	expect.Equal(t, "the state with one", w.plan().Workers[0].State(), api.StateAsleep)
}

func TestAPodThatTheCacheShowsAsleepKeepsItsJobs(t *testing.T) {
	w := newSleeper(t)
	w.declare()
	w.is(slurm.Idle, "")
	p, err := w.act(now, func() { w.wakeUp(api.StateBusy) })
	expect.NoError(t, err)
	expect.Equal(t, "the plan, and what was done", describe(p)+"/"+w.Changes(), "power-down w-0/")
}

func TestASleeperThatAnAdminResumedIsSetIdleButNotOnEachPass(t *testing.T) {
	w := newSleeper(t)
	w.declare()
	w.admin("NodeName=w-0", "State=DRAIN", "Reason=fan")
	w.admin("NodeName=w-0", "State=RESUME")
	w.Changes()
	const repair = "update NodeName=w-0 State=IDLE Reason=none"
	for i, want := range []string{repair, "", repair} {
		_, err := w.act(now.Add(time.Duration(i)*trustFor/2), func() {})
		expect.NoError(t, err)
		expect.Equal(t, "the changes", w.Changes(), want)
	}
}

func TestARolloutOfElasticWorkersTriesTheNewTemplateFirst(t *testing.T) {
	tried := func(served, missed string) func(*world) {
		return func(w *world) {
			owner := lifecycle.OwnerIn(w.Node("w-0").Comment)
			owner.Served, owner.Missed = served, missed
			w.admin("NodeName=w-0", "Comment="+owner.Into(""))
		}
	}
	for name, c := range map[string]struct {
		change func(*world)
		want   string
	}{
		"no worker has served with it": {tried("1", ""), "power-up w-0"},
		"one is waking":                {func(w *world) { w.is(slurm.Idle|slurm.PoweringUp, ""); w.wakeUp(api.StateStarting) }, ""},
		"the sleeper is outdated too":  {func(w *world) { w.update() }, "replace w-0"},
		"one has served":               {tried("1+", ""), "drain w-1"},
		"one crashes": {func(w *world) {
			w.is(slurm.Idle|slurm.PoweringUp, "")
			w.wakeUp(api.StateStarting)
			w.pods["w-0"].Status.ContainerStatuses[0] = crashed("slurm")
		}, "halt: the new Pod w-0 fails (ContainerFailing): the container slurm ended with the code 1 (Error)"},
		"one has missed ResumeTimeout, and sleeps again": {tried("1", "1+"), "halt: the new Pod w-0 fails (WakeFailed): it did not register within ResumeTimeout"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 2, "1")
			expect.NoError(t, w.Admin("ann", "delete", "NodeName=w-0"))
			w.createSleeper()
			w.declare()
			w.update()
			w.createSleeper()
			c.change(w)
			expect.Equal(t, "the plan", describe(w.plan()), c.want)
		})
	}
}

func TestAControllerActsOnlyOnItsOwnClustersWorkers(t *testing.T) {
	gate := func(arg string) func(*corev1.Pod) {
		return func(pod *corev1.Pod) {
			pod.Spec.InitContainers = []corev1.Container{{Name: api.GateName, Args: []string{"wait", arg}, VolumeMounts: []corev1.VolumeMount{{Name: "v"}}}}
		}
	}
	mounting := func(configMap string) func(*corev1.Pod) {
		return func(pod *corev1.Pod) {
			gate("--config=/etc/slurm/slurm.conf")(pod)
			source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: configMap}}
			pod.Spec.Volumes = []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{ConfigMap: source}}}
		}
	}
	for name, c := range map[string]struct {
		change    func(*corev1.Pod)
		reported  string
		age       time.Duration
		want      string
		candidate bool
	}{
		"its slurm.conf names this cluster, in an included file": {mounting("ours"), "other", 0, "declare w-0", false},
		"its slurm.conf names another":                           {mounting("theirs"), "test", time.Hour, "", false},
		"it waits for this controller":                           {gate("--controller=ctl.slurm.svc:6817"), "", 0, "declare w-0", false},
		"another controller has reported on it":                  {gate("--controller=other"), "other", time.Hour, "", false},
		"nothing tells, and it is new":                           {mounting("absent"), "", 0, "", false},
		"nothing tells, and nobody has wanted it":                {mounting("absent"), "", time.Hour, "", true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newSleeper(t)
			w.files = map[string]map[string]string{"ours": {"slurm.conf": "Include name.conf\r\n", "name.conf": "clustername = TEST\n"}, "theirs": {"slurm.conf": "ClusterName=other\n"}}
			pod := w.pods["w-0"]
			pod.Annotations[api.ReportAnnotation], pod.CreationTimestamp.Time = `{"cluster":"`+c.reported+`"}`, now.Add(-c.age)
			c.change(pod)
			p := w.plan()
			expect.Equal(t, "the plan", describe(p), c.want)
			expect.Equal(t, "it gets a report, and no action yet", len(p.Candidates) == 1, c.candidate)
		})
	}
}
