package explain

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/test/apiserver"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/slurmpods"
)

// record returns a node as scontrol shows it. Each of more is a line.
func record(name, address, state string, more ...string) string {
	return fmt.Sprintf("NodeName=%s Arch=x86_64\n   NodeAddr=%s NodeHostName=%[1]s Version=24.11.5\n   State=%[3]s ThreadsPerCore=1\n   BootTime=1 SlurmdStartTime=%d\n   %s\n\n",
		name, address, state, time.Now().Unix(), strings.Join(more, "\n   "))
}

// own returns the record of the Pod w, with a reason that a user set.
func own(state, reason, by string) string {
	return record("w", slurmpods.IP, state+"+DYNAMIC_NORM", fmt.Sprintf("Reason=%s [%s@1700000000]", reason, by))
}

func waitLine(subject api.Subject, cause api.Cause, message string) string {
	return "2026/01/01 00:00:00 " + api.Wait{For: subject, Reason: api.Reason{Cause: cause, Message: message}}.String() + "\n"
}

func reported(state api.WorkerState, reason string) slurmpods.Change {
	return slurmpods.Reported(state, reason, api.WorkerReport{})
}

func held(reason api.HoldReason) slurmpods.Change { return slurmpods.Decided(api.Held, reason, "") }

// drains gives a Pod the hook, with a flag for its time limit.
func drains(flag string, timeout time.Duration) slurmpods.Change {
	return func(pod *corev1.Pod) {
		pod.Spec.TerminationGracePeriodSeconds = new(int64(timeout.Seconds()) + 30)
		command := []string{"gate", api.DrainCommand, "--grace=30s", flag + "=" + timeout.String(), "--timeout=5m0s"}
		pod.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: command}}}
	}
}

func logged(lines ...string) map[string]string {
	return map[string]string{"slurm": strings.Join(lines, "")}
}

func explainAs(t *testing.T, config *rest.Config, namespace string) []Finding {
	t.Helper()
	client, err := kubernetes.NewForConfig(config)
	expect.NoError(t, err)
	findings, err := (&Explainer{Client: client, Namespace: namespace, Exec: PodExec(config, client)}).Explain(t.Context(), Target{name: "w"})
	expect.NoError(t, err)
	return findings
}

func says(t *testing.T, f Finding, reason Reason, texts ...string) {
	t.Helper()
	text := strings.Join(append([]string{f.Message, f.Fix}, f.Details...), "\n")
	expect.Equal(t, "the reason for: "+text, f.Reason, reason)
	expect.Contains(t, text, texts...)
	if !f.Fine() && f.Fix == "" {
		t.Error("it has no fix")
	}
}

func TestExplainWorkers(t *testing.T) {
	server := apiserver.New(t, apiserver.Options{})
	k := startKubelet(t, server)
	t.Run("one Pod", func(t *testing.T) { testOneWorker(t, server, k) })
	t.Run("a StatefulSet", func(t *testing.T) { testStatefulSets(t, server, k) })
	t.Run("a Pod without an answer", func(t *testing.T) { testUnanswered(t, server, k) })
	t.Run("a missing role", func(t *testing.T) { testMissingRole(t, server, k) })
	t.Run("a preemptor", func(t *testing.T) { testPreemptor(t, server) })
}

func testOneWorker(t *testing.T, server *apiserver.Server, k *kubelet) {
	type changes = []slurmpods.Change
	type texts = []string
	const (
		resume, down = "scontrol update NodeName=w State=RESUME", "scontrol update NodeName=w State=DOWN Reason="
		restart      = "fatal: no memory\nslurmd has ended (exit status 1); starting it again, and its jobs go on\nw is registered at 10.0.0.5\n"
		noGPU        = "warning: the Pod was given 1 GPU of nvidia, and its container has 0; declaring 0\n"
	)
	end := time.Unix(2000000000, 0)
	busy := api.WorkerReport{Jobs: 3, JobIDs: []string{"7", "8"}, Until: end}
	idle, forAnHour, byDefault := reported(api.StateIdle, ""), drains("--drain-timeout", time.Hour), drains("--drain-timeout", noDeadline)
	justStarted := func(p *corev1.Pod) {
		p.Status.ContainerStatuses[0].State.Running.StartedAt.Time = time.Now().Add(time.Hour)
	}
	outlivedBy := func(command ...string) slurmpods.Change {
		return func(p *corev1.Pod) {
			p.Spec.Containers = append(p.Spec.Containers, corev1.Container{Name: "exporter", Image: "exporter", Command: command})
			p.Status.ContainerStatuses = append(p.Status.ContainerStatuses, corev1.ContainerStatus{Name: "exporter", State: p.Status.ContainerStatuses[0].State})
			p.Status.ContainerStatuses[0].State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}
		}
	}
	for name, c := range map[string]*struct {
		pod changes
		inside
		lease time.Duration
		// probe is why the startup probe fails.
		probe           api.Cause
		noExec, deleted bool
		// asks is set if Slurm is asked although the Lease is fresh.
		asks bool

		reason Reason
		heldBy Holder
		jobs   string
		texts  texts
		// never is a text that the finding must not have.
		never string
	}{
		// With no worker controller, by Slurm.
		"idle": {inside: inside{nodes: record("w", slurmpods.IP, "IDLE+DYNAMIC_NORM")}, reason: Running, texts: texts{"w is idle"}},
		"named by -N": {
			pod:    changes{func(p *corev1.Pod) { p.Spec.Containers[0].Command = texts{"slurmd", "-DN", "n1"} }},
			inside: inside{nodes: strings.Replace(record("n1", slurmpods.IP, "MIXED+DYNAMIC_NORM"), "HostName=n1", "HostName=w", 1)}, reason: Running, texts: texts{"n1 is busy"},
		},
		"invalid": {
			inside: inside{nodes: own("IDLE+DRAIN+INVALID_REG", "gres/gpu count reported lower than configured (0 < 1)", "slurm")},
			reason: WorkerInvalid, heldBy: HeldBySlurm, texts: texts{"lower than configured (0 < 1)", "gres.conf"},
		},
		"drained by an admin":             {inside: inside{nodes: own("IDLE+DRAIN", "bad DIMM", "alice")}, reason: WorkerDrained, heldBy: HeldByAdmin, texts: texts{": bad DIMM", "an admin", resume}},
		"drained by Slurm":                {inside: inside{nodes: own("IDLE+DRAIN", "Prolog error", "slurm")}, reason: WorkerDrained, heldBy: HeldBySlurm, texts: texts{"Prolog error", resume}},
		"an admin's words are Slurm's":    {inside: inside{nodes: own("IDLE+DRAIN", "Prolog error", "alice")}, reason: WorkerDrained, heldBy: HeldByAdmin},
		"down":                            {inside: inside{nodes: own("DOWN+NOT_RESPONDING", "Not responding", "slurm")}, reason: WorkerDown, heldBy: HeldBySlurm, texts: texts{"slurmd port"}},
		"held down":                       {inside: inside{nodes: own("DOWN", "Not responding to ipmi, keep off", "root")}, reason: WorkerDown, heldBy: HeldByAdmin},
		"draining":                        {inside: inside{nodes: own("MIXED+DRAIN", "disk swap", "root")}, reason: WorkerDraining, heldBy: HeldByAdmin, texts: texts{"squeue --nodelist=w"}},
		"no record":                       {inside: inside{nodes: "No nodes in the system\n"}, reason: NotRegistered, texts: texts{"slurmd has -Z"}},
		"a static node, never registered": {inside: inside{nodes: "NodeName=w CoresPerSocket=1\n   NodeAddr=w NodeHostName=w\n   State=UNKNOWN\n"}, reason: NotRegistered},
		"an earlier Pod's address":        {inside: inside{nodes: record("w", "10.0.0.4", "IDLE+DYNAMIC_NORM")}, reason: NotRegistered},
		"an earlier Pod's slurmd":         {inside: inside{nodes: "NodeName=w CoresPerSocket=1\n   NodeAddr=w NodeHostName=w\n   State=IDLE\n   BootTime=1 SlurmdStartTime=1700000000\n"}, reason: NotRegistered},
		"no MaxNodeCount": {
			inside: inside{nodes: "No nodes in the system\n", maxNodes: "0"}, reason: NotRegistered, texts: texts{"room for 0 nodes", "set MaxNodeCount"}, never: "munge key",
		},
		"a full node table":             {inside: inside{nodes: record("other", "10.0.0.9", "IDLE"), maxNodes: "1"}, reason: NotRegistered, texts: texts{"set MaxNodeCount"}},
		"a record in a full node table": {inside: inside{nodes: record("w", "10.0.0.4", "IDLE+DYNAMIC_NORM"), maxNodes: "1"}, reason: NotRegistered, never: "MaxNodeCount"},
		"a wrong munge key": {
			inside: inside{logs: map[string]string{"slurm": "slurmd: error: Unable to register: Protocol authentication error\n"}},
			reason: NotRegistered, texts: texts{"scontrol says: slurm_load_node error: Protocol authentication error", "error: Unable to register", "munge key"},
		},
		"just started":      {pod: changes{justStarted}, inside: inside{nodes: "No nodes in the system\n"}, reason: Starting},
		"exec is forbidden": {noExec: true, reason: Running, texts: texts{"Slurm was not asked: you may not exec"}},
		"no scontrol":       {inside: inside{lacks: texts{"scontrol"}}, reason: Running, texts: texts{"Slurm was not asked: scontrol cannot be run"}},

		// By the worker controller's report.
		"reported busy":    {pod: changes{slurmpods.Reported(api.StateBusy, "", busy)}, lease: slurmpods.Fresh, reason: Running, texts: texts{"w is busy"}},
		"reported invalid": {pod: changes{reported(api.StateInvalid, "Low RealMemory")}, lease: slurmpods.Fresh, reason: WorkerInvalid, heldBy: HeldBySlurm, texts: texts{"Low RealMemory"}},
		"reported cordoned": {
			pod: changes{slurmpods.Reported(api.StateDraining, string(lifecycle.NodeCordoned), busy), held(api.HeldForCordon)}, lease: slurmpods.Fresh,
			reason: WorkerDraining, heldBy: HeldBySlurmgate, jobs: "7 8", texts: texts{"(Cordoned)", "kubectl uncordon node-a", "job 7, 8 and 1 more"},
		},
		"reported drained on another Node": {
			pod: changes{slurmpods.Reported(api.StateDrained, "bad DIMM", api.WorkerReport{HeldOn: "node-b"}), held(api.HeldByAdmin)}, lease: slurmpods.Fresh,
			reason: WorkerDrained, heldBy: HeldByAdmin, texts: texts{"ran on the Node node-b"},
		},
		"the code decides who holds it, and not the words": {
			pod: changes{reported(api.StateDrained, "Prolog error"), held(api.HeldByAdmin)}, lease: slurmpods.Fresh, reason: WorkerDrained, heldBy: HeldByAdmin,
		},
		"a report without Held blames nobody": {pod: changes{reported(api.StateDrained, "bad DIMM")}, lease: slurmpods.Fresh, reason: WorkerDrained, texts: texts{"bad DIMM", resume}},
		"reported down":                       {pod: changes{reported(api.StateDown, "Not responding"), held(api.HeldForSlurmd)}, lease: slurmpods.Fresh, reason: WorkerDown, heldBy: HeldBySlurm},
		"reported starting":                   {pod: changes{reported(api.StateStarting, ""), justStarted}, lease: slurmpods.Fresh, reason: Starting},
		"reported starting for an hour":       {pod: changes{reported(api.StateStarting, "")}, lease: slurmpods.Fresh, asks: true, reason: NotRegistered},
		"reported starting, without MaxNodeCount": {
			pod: changes{reported(api.StateStarting, "")}, lease: slurmpods.Fresh, asks: true,
			inside: inside{nodes: "No nodes in the system\n", maxNodes: "0"}, reason: NotRegistered, texts: texts{"set MaxNodeCount"},
		},
		"reported failed": {
			pod: changes{reported(api.StateFailed, "late"), slurmpods.Decided(api.Failing, api.FailedRegistration, "late")}, lease: slurmpods.Fresh,
			inside: inside{logs: logged(waitLine(api.Registration, api.Unreachable, "scontrol says: Protocol authentication error"))},
			reason: NotRegistered, texts: texts{"it is failing (NotRegistered): late", "Protocol authentication error", "the same munge key"},
		},
		"reported outdated": {
			pod: changes{idle, slurmpods.Decided(api.Outdated, api.UpdateWaiting, "")}, lease: slurmpods.Fresh, reason: Running, texts: texts{"it is outdated (Waiting): it waits for its turn"},
		},
		"reported as not known": {pod: changes{slurmpods.Unanswered}, lease: slurmpods.Fresh, noExec: true, reason: SlurmUnreachable},
		"reported as not known, and slurmctld hangs": {
			pod: changes{slurmpods.Unanswered}, lease: slurmpods.Fresh, asks: true, inside: inside{failure: timedOut}, reason: SlurmUnreachable, texts: texts{"it hangs"},
		},
		"an old report is checked": {
			pod: changes{reported(api.StateIdle, "")}, lease: slurmpods.Expired,
			inside: inside{nodes: own("IDLE+DRAIN", "bad DIMM", "root")}, reason: WorkerDrained, heldBy: HeldByAdmin,
		},
		"an old report is called old": {pod: changes{reported(api.StateIdle, "")}, lease: slurmpods.Expired, noExec: true, reason: Running, texts: texts{"it was idle, but no worker controller"}},

		// By the agent's codes.
		"the probe says invalid": {pod: changes{slurmpods.NotStarted}, probe: api.Invalid, noExec: true, reason: WorkerInvalid, heldBy: HeldBySlurm, texts: texts{"any: words"}},
		"the probe says taken":   {pod: changes{slurmpods.NotStarted}, probe: api.NameTaken, noExec: true, reason: NameTaken},
		"the probe says missing": {pod: changes{slurmpods.NotStarted}, probe: api.Missing, noExec: true, reason: NotRegistered},
		"the probe has passed":   {probe: api.Invalid, noExec: true, reason: Running},
		"the Pod's own probe":    {pod: changes{slurmpods.NotStarted}, noExec: true, reason: Starting},
		"the agent finds the name taken": {
			inside: inside{logs: logged(waitLine(api.OldRecord, api.NameTaken, "it belongs to other/w"))}, reason: NameTaken, texts: texts{"other/w", "another name"},
		},
		"the agent waits for slurmd": {
			noExec: true, reason: NotRegistered, texts: texts{"none yet"},
			inside: inside{logs: logged(waitLine(api.OldRecord, api.Pending, "no"), waitLine(api.Registration, api.Missing, "none yet"), "slurmd: started\n")},
		},
		"the agent has stopped waiting": {
			noExec: true, reason: Running, inside: inside{logs: logged(waitLine(api.Registration, api.Missing, "none"), "w is registered\nslurmd: launch task\n")},
		},
		"slurmd keeps ending": {
			pod: changes{idle}, lease: slurmpods.Fresh, inside: inside{logs: map[string]string{"slurm": strings.Repeat(restart, 4), "slurm/recent": strings.Repeat(restart, 3)}},
			reason: SlurmdRestarting, texts: texts{"again 3 times in 10 minutes", "(exit status 1)", "fatal: no memory"},
		},
		"slurmd kept ending long ago": {
			pod: changes{idle}, lease: slurmpods.Fresh, inside: inside{logs: logged(strings.Repeat(restart, 4))}, reason: Running, texts: texts{"slurmd has ended (exit status 1)"},
		},
		"a GPU and no device": {
			pod: changes{idle}, lease: slurmpods.Fresh, inside: inside{logs: logged(noGPU)},
			reason: GPUMissing, texts: texts{"the Pod was given 1 GPU of nvidia, and its container has 0", "device plugin"},
		},
		"a GPU and no device, at the start of a long log": {
			pod: changes{idle}, lease: slurmpods.Fresh, inside: inside{logs: map[string]string{"slurm": strings.Repeat("task\n", logLines), "slurm/start": noGPU}}, reason: GPUMissing,
		},
		"shared units of one card": {
			pod: changes{idle}, lease: slurmpods.Fresh, inside: inside{logs: logged("warning: the Pod was given 2 GPUs of nvidia, and its container has 1; declaring 1\n")},
			reason: Running, texts: texts{"its container has 1"},
		},
		"an init container finds the name taken": {
			pod: changes{func(p *corev1.Pod) {
				slurmpods.Sidecar("prepare")(p)
				p.Spec.InitContainers[1].RestartPolicy = nil
			}},
			inside: inside{logs: map[string]string{"prepare": waitLine(api.OldRecord, api.NameTaken, "it belongs to other/w")}},
			reason: NameTaken, texts: texts{"other/w", "another name"},
		},

		"terminating, by the report": {
			pod: changes{forAnHour, slurmpods.Reported(api.StateDraining, string(lifecycle.PodTerminating), busy)}, lease: slurmpods.Fresh, deleted: true,
			reason: Terminating, jobs: "7 8", texts: texts{"until " + showTime(end), "slurm.drain-timeout is over at", "its grace period ends at", down, "delete pod w --grace-period=1"},
		},
		"terminating, with the default time limit": {
			pod: changes{byDefault, slurmpods.Reported(api.StateDraining, "", api.WorkerReport{Jobs: 1, JobIDs: texts{"7"}})}, lease: slurmpods.Fresh, deleted: true,
			reason: Terminating, jobs: "7", texts: texts{"job 7, with no time limit"}, never: " at 2",
		},
		"terminating, by the hook's log": {
			pod: changes{byDefault}, deleted: true, inside: inside{logs: logged(waitLine(api.Jobs, api.Pending, "job 7, 8"), "slurmd: more\n")},
			reason: Terminating, jobs: "7 8", texts: texts{"it waits for job 7, 8", down}, never: "--grace-period",
		},
		"terminating, with a hook that has only --timeout": {
			pod: changes{drains("--timeout", time.Hour)}, deleted: true, inside: inside{logs: logged(waitLine(api.Jobs, api.Pending, "job 7, until 2033-05-18T03:33:20Z at the latest"))},
			reason: Terminating, jobs: "7", texts: texts{"slurm.drain-timeout is over at"},
		},
		"terminating, and slurmctld is down": {
			pod: changes{forAnHour}, deleted: true, inside: inside{logs: logged(waitLine(api.Jobs, api.Unreachable, "no answer"))},
			reason: Terminating, texts: texts{"keeps waiting", "bring slurmctld back"}, never: "--force",
		},
		"terminating, and drained": {
			pod: changes{forAnHour}, deleted: true, inside: inside{logs: logged(waitLine(api.Jobs, api.Pending, "job 7"), "w is drained\n")}, reason: Terminating, texts: texts{"waits for no job"},
		},
		"terminating, and opted out": {
			pod: changes{func(p *corev1.Pod) { p.Annotations[annotations.DrainTimeout] = "0" }}, deleted: true,
			reason: Terminating, texts: texts{`does not wait for its jobs: it has opted out with slurm.drain-timeout: "0"`},
		},
		"terminating, and preempted": {
			pod: changes{byDefault, preempted}, deleted: true, reason: Terminating, texts: texts{"the jobs win", "higher priorityClass", "slurm.drain-timeout"},
		},
		"terminating, and a container without a command runs on": {
			pod: changes{byDefault, outlivedBy()}, deleted: true, reason: Terminating, texts: texts{"the container exporter still runs: it ignores SIGTERM", "give exporter a command"},
		},
		"terminating, and a container with a command is about to end": {pod: changes{byDefault, outlivedBy("sleep")}, deleted: true, reason: Terminating, never: "SIGTERM"},

		"a crash loop": {
			pod: changes{slurmpods.Crashing("")}, reason: ContainerFailing,
			inside: inside{logs: map[string]string{"slurm/previous": "slurmd: error: Parsing error at unrecognized key: MaxTme\n[2026-01-01T00:00:00] fatal: Unable to process configuration file\n"}},
			texts:  texts{"(Error): fatal: Unable to process configuration file", "unrecognized key: MaxTme", "--previous"},
		},
		"a crash loop, between two crashes": {
			pod: changes{slurmpods.Crashing(""), func(p *corev1.Pod) {
				p.Status.ContainerStatuses[0].State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(time.Now().Add(time.Hour))}}
			}},
			inside: inside{logs: map[string]string{"slurm/previous": "fatal: can't stat gres.conf file\n"}}, reason: ContainerFailing, texts: texts{"fatal: can't stat"},
		},
		"it crashed long ago": {
			pod: changes{slurmpods.Crashing(""), func(p *corev1.Pod) {
				p.Status.ContainerStatuses[0].State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: *p.Status.StartTime}}
			}},
			inside: inside{nodes: record("w", "w", "IDLE")}, reason: Running,
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := slurmpods.NewNamespace(t, server)
			k.Store(n.Name, &c.inside)
			pod := n.Pod("w", slurm.Worker, c.pod...)
			if c.lease != 0 {
				n.Lease(slurmpods.Cluster, c.lease)
			}
			if c.probe != "" {
				n.FailProbe(pod, c.probe, "any: words")
			}
			if c.deleted {
				expect.NoError(t, server.Client.Delete(t.Context(), pod))
			}
			// With only the verb create, a WebSocket is refused. The StatefulSets' test uses one.
			rules := []rbacv1.PolicyRule{{APIGroups: texts{""}, Resources: texts{"pods/exec"}, Verbs: texts{"create"}}}
			if c.noExec {
				rules = nil
			}
			f := explainAs(t, n.Reader(texts{"pods/log", "events", "leases"}, rules...), n.Name)[0]
			says(t, f, c.reason, c.texts...)
			expect.Equal(t, "who holds it", f.HeldBy, c.heldBy)
			expect.Equal(t, "the jobs", strings.Join(f.JobIDs, " "), c.jobs)
			expect.Equal(t, "it says "+c.never, c.never != "" && strings.Contains(fmt.Sprint(f), c.never), false)
			expect.Equal(t, "runs of squeue", c.squeues.Load(), 0)
			if c.lease == slurmpods.Fresh && !c.asks {
				expect.Equal(t, "execs while the report is current", c.execs.Load(), 0)
			}
		})
	}
}

// createSet creates an OnDelete StatefulSet w, whose newest revision is "new".
func createSet(n slurmpods.Namespace, replicas int32, maxUnavailable string) {
	selector := map[string]string{"slurmgate.io/role": "worker"}
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: n.Name, Name: "w"}, Spec: appsv1.StatefulSetSpec{
		Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: selector}, UpdateStrategy: appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: selector, Annotations: map[string]string{annotations.MaxUnavailable: maxUnavailable}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "slurm", Image: "slurm"}}},
		},
	}}
	expect.NoError(n.T, n.Server.Client.Create(n.T.Context(), set))
	set.Status.UpdateRevision = "new"
	expect.NoError(n.T, n.Server.Client.Status().Update(n.T.Context(), set))
}

func revision(name string) slurmpods.Change {
	return func(pod *corev1.Pod) { pod.Labels[appsv1.StatefulSetRevisionLabel] = name }
}

func testStatefulSets(t *testing.T, server *apiserver.Server, k *kubelet) {
	t.Run("no replicas", func(t *testing.T) {
		n := slurmpods.NewNamespace(t, server)
		createSet(n, 0, "")
		says(t, explainAs(t, server.Config, n.Name)[0], NoPods, "it has no replicas", "scale statefulset/w")
	})

	t.Run("Slurm is asked once for all workers that are fine", func(t *testing.T) {
		n, in := slurmpods.NewNamespace(t, server), &inside{}
		createSet(n, 8, "")
		for i := range 8 {
			name := n.Pod(fmt.Sprint("w-", i), slurm.Worker, revision("new")).Name
			in.nodes += record(name, name, "IDLE")
		}
		k.Store(n.Name, in)
		findings := explainAs(t, server.Config, n.Name)
		says(t, findings[7], Running, "w-7 is idle")
		expect.Equal(t, "execs, for the settings and the nodes", in.execs.Load(), 2)
	})

	const halt = "the new Pod w-6 fails (ImageNotPulled): no such image"
	idle := reported(api.StateIdle, "")
	for name, c := range map[string]struct {
		maxUnavailable string
		lease          time.Duration
		// outdated is the condition's reason on the old Pods.
		outdated api.UpdateReason
		newPod   slurmpods.Change
		// reason is that of the StatefulSet's own finding, if it has one.
		reason Reason
		text   string
	}{
		"under way":                           {"1", slurmpods.Fresh, api.UpdateWaiting, idle, "", ""},
		"halted":                              {"2", slurmpods.Fresh, api.UpdateHalted, idle, RolloutHalted, halt + "; 6 of its 7 Pods are outdated"},
		"only the controller calls it halted": {"1", slurmpods.Fresh, api.UpdateWaiting, reported(api.StateStarting, ""), "", ""},
		"an elastic pool rolls without an annotation": {"", slurmpods.Fresh, api.UpdateDraining, idle, "", ""},
		"the controller does not say":                 {"1", slurmpods.Fresh, "", slurmpods.Crashing(""), "", ""},
		"no worker controller":                        {"1", slurmpods.Expired, api.UpdateHalted, idle, NoWorkerController, "slurm.manage-workers"},
		"rolled by hand":                              {"", slurmpods.Fresh, api.UpdateManual, idle, Running, "nothing replaces them"},
	} {
		t.Run(name, func(t *testing.T) {
			n := slurmpods.NewNamespace(t, server)
			createSet(n, 7, c.maxUnavailable)
			n.Lease(slurmpods.Cluster, c.lease)
			old := []slurmpods.Change{revision("old"), idle}
			if c.outdated != "" {
				old = append(old, slurmpods.Decided(api.Outdated, c.outdated, halt))
			}
			for i := range 6 {
				n.Pod(fmt.Sprint("w-", i), slurm.Worker, old...)
			}
			n.Pod("w-6", slurm.Worker, revision("new"), c.newPod)
			var own Finding
			for _, f := range explainAs(t, server.Config, n.Name) {
				if f.Object == "statefulset/w" {
					own = f
				}
			}
			expect.Equal(t, "the reason", own.Reason, c.reason)
			expect.Contains(t, own.Message+own.Fix, c.text)
		})
	}
}

func TestAskingSlurmHasATimeLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := &Explainer{Client: fake.NewSimpleClientset(), Exec: func(ctx context.Context, _ *corev1.Pod, _ string, _ []string) (string, string, error) {
			<-ctx.Done()
			return "", "", context.Cause(ctx)
		}}
		says(t, e.worker(t.Context(), &corev1.Pod{
			Spec:   corev1.PodSpec{Containers: []corev1.Container{{Name: "slurm"}}},
			Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "slurm", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}},
		}), SlurmUnreachable, "nothing within 15s")
	})
}
