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
	"sigs.k8s.io/controller-runtime/pkg/client"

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
	return fmt.Sprintf("NodeName=%s Arch=x86_64\n   NodeAddr=%s NodeHostName=%[1]s Version=24.11.5\n   State=%[3]s ThreadsPerCore=1\n   %s\n\n", name, address, state, strings.Join(more, "\n   "))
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

func drains(pod *corev1.Pod) {
	pod.Spec.TerminationGracePeriodSeconds = new(int64(3630))
	pod.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"gate", "drain-node", "--timeout=1h0m0s"}}}}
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
}

func testOneWorker(t *testing.T, server *apiserver.Server, k *kubelet) {
	type changes = []slurmpods.Change
	type texts = []string
	const resume, twoJobs = "scontrol update NodeName=w State=RESUME", "7|RUNNING|END|1:00:00|w|,\n8|RUNNING|END|1:00:00|w,x|,\n9|RUNNING|END|1:00:00|x|,\n"
	end := time.Unix(2000000000, 0)
	busy := api.WorkerReport{Jobs: 3, JobIDs: []string{"7", "8"}, Until: end}
	wrapped := func(p *corev1.Pod) {
		p.Spec.Containers[0].Command = []string{api.Program, api.AgentCommand, api.RunSlurmdPath}
	}
	keeper := slurmpods.Sidecar("slurm-keep-node")
	for name, c := range map[string]*struct {
		pod changes
		inside
		lease time.Duration
		// probe is why the startup probe fails.
		probe                             api.Cause
		noExec, deleted, controllerIsHere bool

		reason Reason
		heldBy Holder
		jobs   string
		texts  texts
	}{
		// With no worker controller and no agent, as the first release injected it.
		"idle": {inside: inside{nodes: record("w", slurmpods.IP, "IDLE+DYNAMIC_NORM")}, reason: Running, texts: texts{"w is idle"}},
		"named by -N": {
			pod:    changes{func(p *corev1.Pod) { p.Spec.Containers[0].Command = texts{"slurmd", "-DN", "n1"} }},
			inside: inside{nodes: record("w", "w", "DOWN") + record("n1", "n1", "MIXED")}, reason: Running, texts: texts{"n1 is busy"},
		},
		"invalid": {
			inside: inside{nodes: own("IDLE+DRAIN+INVALID_REG", "gres/gpu count reported lower than configured (0 < 1)", "slurm")},
			reason: WorkerInvalid, heldBy: HeldBySlurm, texts: texts{"lower than configured (0 < 1)", "gres.conf"},
		},
		"drained by an admin": {inside: inside{nodes: own("IDLE+DRAIN", "bad DIMM", "alice")}, reason: WorkerDrained, heldBy: HeldByAdmin, texts: texts{": bad DIMM", "(alice)", resume}},
		"drained by Slurm":    {inside: inside{nodes: own("IDLE+DRAIN", "Prolog error", "slurm")}, reason: WorkerDrained, heldBy: HeldBySlurm, texts: texts{"Prolog error", resume}},
		"an admin's words are Slurm's": {
			pod: changes{reported(api.StateDrained, "Prolog error")}, lease: slurmpods.Fresh,
			inside: inside{nodes: own("IDLE+DRAIN", "Prolog error", "alice")}, reason: WorkerDrained, heldBy: HeldByAdmin,
		},
		"down":           {inside: inside{nodes: own("DOWN+NOT_RESPONDING", "Not responding", "slurm")}, reason: WorkerDown, heldBy: HeldBySlurm, texts: texts{"slurmd port"}},
		"not responding": {inside: inside{nodes: record("w", "w", "IDLE+NOT_RESPONDING")}, reason: WorkerDown, heldBy: HeldBySlurm},
		"held down":      {inside: inside{nodes: own("DOWN", "Not responding to ipmi, keep off", "root")}, reason: WorkerDown, heldBy: HeldByAdmin},
		"draining": {
			inside: inside{nodes: own("MIXED+DRAIN", "disk swap", "root"), jobs: twoJobs},
			reason: WorkerDraining, heldBy: HeldByAdmin, jobs: "7 8", texts: texts{"job 7, 8, until " + showTime(end)},
		},
		"draining, in an image without env": {
			inside: inside{nodes: own("MIXED+DRAIN", "disk swap", "root"), jobs: twoJobs, lacks: texts{"env"}},
			reason: WorkerDraining, heldBy: HeldByAdmin, jobs: "7 8",
		},
		"no record":                       {inside: inside{nodes: "No nodes in the system\n"}, reason: NotRegistered, texts: texts{"Slurm has no node w"}},
		"a static node, never registered": {inside: inside{nodes: "NodeName=w CoresPerSocket=1\n   NodeAddr=w NodeHostName=w\n   State=UNKNOWN\n"}, reason: NotRegistered, texts: texts{"no slurmd has registered as w"}},
		"an earlier Pod's address":        {inside: inside{nodes: record("w", "10.0.0.4", "IDLE+DYNAMIC_NORM")}, reason: NotRegistered, texts: texts{"10.0.0.4", "slurm.manage-node"}},
		"an earlier Pod's slurmd":         {inside: inside{nodes: record("w", "w", "IDLE", "BootTime=1 SlurmdStartTime=1700000000")}, reason: NotRegistered},
		"a wrong munge key": {
			controllerIsHere: true, inside: inside{logs: map[string]string{"slurm": "slurmd: error: Unable to register: Protocol authentication error\n"}},
			reason: NotRegistered, texts: texts{"scontrol says: slurm_load_node error: Protocol authentication error", "error: Unable to register", "munge key"},
		},
		"a wrong key, or slurmctld is down": {reason: SlurmUnreachable, texts: texts{"Protocol authentication error", "munge key"}},
		"just started": {
			pod: changes{func(p *corev1.Pod) {
				p.Status.ContainerStatuses[0].State.Running.StartedAt.Time = time.Now().Add(time.Hour)
			}},
			inside: inside{nodes: "No nodes in the system\n"}, reason: Starting,
		},
		"the name is another Pod's": {
			inside: inside{nodes: record("w", "10.0.0.4", "MIXED+DYNAMIC_NORM", "Comment=slurmgate: pod=other/w uid=1 node=b")},
			reason: NameTaken, texts: texts{"belongs to the Pod other/w"},
		},
		"exec is forbidden": {noExec: true, reason: Running, texts: texts{"Slurm was not asked: you may not exec"}},
		"no scontrol":       {inside: inside{lacks: texts{"scontrol"}}, reason: Running, texts: texts{"Slurm was not asked: scontrol cannot be run"}},

		// By the worker controller's report.
		"reported busy": {pod: changes{slurmpods.Reported(api.StateBusy, "", busy)}, lease: slurmpods.Fresh, reason: Running, texts: texts{"w is busy"}},
		"reported invalid": {
			pod: changes{reported(api.StateInvalid, "Low RealMemory")}, lease: slurmpods.Fresh, noExec: true,
			reason: WorkerInvalid, heldBy: HeldBySlurm, texts: texts{"Low RealMemory"},
		},
		"reported cordoned": {
			pod: changes{slurmpods.Reported(api.StateDraining, string(lifecycle.NodeCordoned), busy)}, lease: slurmpods.Fresh, noExec: true,
			reason: WorkerDraining, heldBy: HeldBySlurmgate, jobs: "7 8", texts: texts{"kubectl uncordon node-a", "job 7, 8 and 1 more"},
		},
		"reported drained on another Node": {
			pod: changes{slurmpods.Reported(api.StateDrained, "bad DIMM", api.WorkerReport{HeldOn: "node-b"})}, lease: slurmpods.Fresh, noExec: true,
			reason: WorkerDrained, heldBy: HeldByAdmin, texts: texts{"ran on the Node node-b"},
		},
		"reported down":         {pod: changes{reported(api.StateDown, "Not responding")}, lease: slurmpods.Fresh, noExec: true, reason: WorkerDown, heldBy: HeldBySlurm},
		"reported starting":     {pod: changes{reported(api.StateStarting, "")}, lease: slurmpods.Fresh, reason: NotRegistered, texts: texts{"Protocol authentication error"}},
		"reported as not known": {pod: changes{slurmpods.Unanswered}, lease: slurmpods.Fresh, controllerIsHere: true, reason: SlurmUnreachable},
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
		"the sidecar waits": {
			pod: changes{keeper}, noExec: true, inside: inside{logs: map[string]string{"slurm-keep-node": waitLine(api.Registration, api.Pending, "scontrol says: no")}},
			reason: NotRegistered, texts: texts{"scontrol says: no"},
		},
		"the sidecar has stopped waiting": {
			pod: changes{keeper}, noExec: true, reason: Running,
			inside: inside{logs: map[string]string{"slurm-keep-node": waitLine(api.Registration, api.Missing, "none") + "w is registered\n"}},
		},
		"manage-node finds the name taken": {
			pod: changes{wrapped}, inside: inside{logs: map[string]string{"slurm": waitLine(api.OldRecord, api.NameTaken, "it belongs to other/w")}},
			reason: NameTaken, texts: texts{"other/w", "another name"},
		},
		"manage-node waits for slurmd": {
			pod: changes{wrapped}, noExec: true, reason: NotRegistered, texts: texts{"none yet"},
			inside: inside{logs: map[string]string{"slurm": waitLine(api.OldRecord, api.Pending, "no") + waitLine(api.Registration, api.Missing, "none yet") + "slurmd: started\n"}},
		},
		"manage-node has stopped waiting": {
			pod: changes{wrapped}, noExec: true, reason: Running,
			inside: inside{logs: map[string]string{"slurm": waitLine(api.Registration, api.Missing, "none") + "w is registered\nslurmd: launch task\n"}},
		},
		"the init container finds the name taken": {
			pod: changes{func(p *corev1.Pod) {
				slurmpods.Sidecar("slurm-clear-node")(p)
				p.Spec.InitContainers[1].RestartPolicy = nil
			}},
			inside: inside{logs: map[string]string{"slurm-clear-node": waitLine(api.OldRecord, api.NameTaken, "it belongs to other/w")}},
			reason: NameTaken, texts: texts{"other/w", "another name"},
		},

		"terminating, by the report": {
			pod: changes{drains, slurmpods.Reported(api.StateDraining, string(lifecycle.PodTerminating), busy)}, lease: slurmpods.Fresh, deleted: true,
			reason: Terminating, jobs: "7 8", texts: texts{"until " + showTime(end), "slurm.drain-timeout is over at", "scancel --nodelist=w", "requeue 7,8"},
		},
		"terminating, by Slurm": {
			pod: changes{drains}, deleted: true, inside: inside{nodes: own("MIXED+DRAIN", string(lifecycle.PodTerminating), "root"), jobs: "7|RUNNING|END|UNLIMITED|w|,\n"},
			reason: Terminating, jobs: "7", texts: texts{"job 7, with no time limit"},
		},
		"terminating, by the hook's log": {
			pod: changes{drains}, deleted: true, noExec: true, inside: inside{logs: map[string]string{"slurm": waitLine(api.Jobs, api.Pending, "job 7") + "slurmd: more\n"}},
			reason: Terminating, texts: texts{"job 7", "scancel"},
		},
		"terminating, and slurmctld is down": {
			pod: changes{drains}, deleted: true, inside: inside{logs: map[string]string{"slurm": waitLine(api.Jobs, api.Unreachable, "no answer")}},
			reason: Terminating, texts: texts{"keeps waiting", "--force"},
		},
		"terminating, and idle": {pod: changes{drains}, deleted: true, inside: inside{nodes: own("IDLE+DRAIN", string(lifecycle.PodTerminating), "root")}, reason: Terminating, texts: texts{"waits for no job"}},
		"terminating, without the hook": {
			pod: changes{func(p *corev1.Pod) {
				p.Annotations[annotations.DrainTimeout], p.Spec.TerminationGracePeriodSeconds = "1h", new(int64(3600))
			}},
			deleted: true, reason: Terminating, texts: texts{"does not wait for its jobs"},
		},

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
			if c.controllerIsHere {
				n.Pod("controller", slurm.Controller)
			}
			if c.deleted {
				expect.NoError(t, server.Client.Delete(t.Context(), pod))
				expect.NoError(t, server.Client.Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
				c.texts = append(c.texts, "its grace period ends at "+showTime(pod.DeletionTimestamp.Time))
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
			expect.Equal(t, "it claims that there is no time limit", strings.Contains(fmt.Sprint(f), "no time limit"), strings.Contains(c.inside.jobs, "UNLIMITED"))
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
		expect.Equal(t, "execs", in.execs.Load(), 1)
	})

	idle := reported(api.StateIdle, "")
	for name, c := range map[string]struct {
		maxUnavailable string
		lease          time.Duration
		newPod         slurmpods.Change
		// reason is that of the StatefulSet's own finding, if it has one.
		reason Reason
		text   string
	}{
		"under way":                         {"1", slurmpods.Fresh, idle, "", ""},
		"the new Pod is invalid":            {"2", slurmpods.Fresh, reported(api.StateInvalid, "Low CPUs"), RolloutHalted, "pod/w-6 (WorkerInvalid); 6 of its 7 Pods are outdated"},
		"the new Pod crashes":               {"2", slurmpods.Fresh, slurmpods.Crashing(""), RolloutHalted, "rollout undo statefulset/w"},
		"an admin has drained the new Pod":  {"1", slurmpods.Fresh, reported(api.StateDrained, "bad DIMM"), "", ""},
		"unregistered, with budget left":    {"2", slurmpods.Fresh, reported(api.StateStarting, ""), "", ""},
		"unregistered, with no budget left": {"1", slurmpods.Fresh, reported(api.StateStarting, ""), RolloutHalted, "(NotRegistered)"},
		"no worker controller":              {"1", slurmpods.Expired, idle, NoWorkerController, "slurm.manage-workers"},
		"rolled by hand":                    {"", slurmpods.Fresh, idle, Running, "nothing replaces them"},
	} {
		t.Run(name, func(t *testing.T) {
			n := slurmpods.NewNamespace(t, server)
			createSet(n, 7, c.maxUnavailable)
			n.Lease(slurmpods.Cluster, c.lease)
			for i := range 6 {
				n.Pod(fmt.Sprint("w-", i), slurm.Worker, revision("old"), idle)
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
