package explain

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/test/apiserver"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/slurmpods"
)

// What Slurm's commands say if slurmctld hangs, and if nothing listens.
const (
	timedOut = "slurm_load_partitions: Socket timed out on send/recv operation"
	refused  = "slurm_load_partitions: Unable to contact slurm controller (connect failure)"
)

func testUnanswered(t *testing.T, server *apiserver.Server, k *kubelet) {
	const wrongPort = "sends the port 6817 to the targetPort "
	atGate := func(pod *corev1.Pod) {
		pod.Status.InitContainerStatuses[0].State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	}
	gateLog := map[string]string{api.GateName: "waiting for the controller: no [reason=Controller/Unreachable target=ctl:6817]\n"}
	for name, c := range map[string]*struct {
		role slurm.Role
		pod  []slurmpods.Change
		inside
		// targetPort is that of slurmctld's Service. The Pod names the right one rpc.
		targetPort string

		reason Reason
		text   string
	}{
		"a login Pod that works":          {role: slurm.Login, inside: inside{nodes: "debug\n"}, reason: Running},
		"a login Pod without sinfo":       {role: slurm.Login, inside: inside{lacks: []string{"sinfo"}}, reason: Running, text: "Slurm was not asked"},
		"a login Pod with another key":    {role: slurm.Login, reason: KeyRefused, text: "the same munge key or slurm.key"},
		"the same, before Slurm 24.11":    {role: slurm.Login, inside: inside{failure: "Zero Bytes were transmitted or received"}, reason: KeyRefused},
		"slurmctld hangs, in its own Pod": {role: slurm.Controller, inside: inside{failure: timedOut}, reason: SlurmUnreachable, text: "it hangs"},
		"slurmctld hangs, in a login Pod": {role: slurm.Login, inside: inside{failure: timedOut}, reason: SlurmUnreachable, text: "it hangs"},
		"slurmctld is away":               {role: slurm.Login, inside: inside{failure: refused}, targetPort: "rpc", reason: SlurmUnreachable, text: "check that slurmctld runs"},
		"a wrong targetPort":              {role: slurm.Worker, inside: inside{failure: refused}, targetPort: "6871", reason: SlurmUnreachable, text: wrongPort + "6871"},
		"a targetPort that no port has":   {role: slurm.Login, inside: inside{failure: refused}, targetPort: "rcp", reason: SlurmUnreachable, text: wrongPort + "rcp"},
		"a wrong targetPort, at the gate": {
			role: slurm.Worker, pod: []slurmpods.Change{atGate}, inside: inside{logs: gateLog}, targetPort: "6871", reason: ControllerNotServing, text: "set that targetPort to 6817",
		},
		"the right targetPort, at the gate": {
			role: slurm.Worker, pod: []slurmpods.Change{atGate}, inside: inside{logs: gateLog}, targetPort: "6817", reason: ControllerNotServing, text: "leads to the Pod ctl-0",
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := slurmpods.NewNamespace(t, server)
			k.Store(n.Name, &c.inside)
			n.Pod("w", c.role, c.pod...)
			if c.targetPort != "" {
				n.Pod("ctl-0", slurm.Controller, func(pod *corev1.Pod) {
					pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{Name: "rpc", ContainerPort: 6817}}
				})
				expect.NoError(t, server.Client.Create(t.Context(), &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: n.Name, Name: "ctl"}, Spec: corev1.ServiceSpec{
					Selector: map[string]string{string(labels.Role): string(slurm.Controller)}, Ports: []corev1.ServicePort{{Port: 6817, TargetPort: intstr.Parse(c.targetPort)}},
				}}))
			}
			says(t, explainAs(t, server.Config, n.Name)[0], c.reason, c.text)
		})
	}
}

func testMissingRole(t *testing.T, server *apiserver.Server, k *kubelet) {
	const bind = "kubectl -n lab create rolebinding slurmgate-workers.default"
	start := func(t *testing.T, controller string) slurmpods.Namespace {
		n := slurmpods.NewNamespace(t, server)
		k.Store(n.Name, &inside{nodes: "debug\n", logs: map[string]string{
			api.WorkersName: `{"msg":"the worker controller cannot start","err":"system:serviceaccount:lab:default may not watch pods; bind its role: ` + bind + `"}` + "\n",
		}})
		n.Pod(controller, slurm.Controller, slurmpods.Sidecar(api.WorkersName))
		return n
	}

	t.Run("on its own Pod, until it is bound", func(t *testing.T) {
		n := start(t, "w")
		f := explainAs(t, server.Config, n.Name)[0]
		says(t, f, MissingRole, "lacks a role: system:serviceaccount:lab:default may not watch pods")
		expect.Equal(t, "the fix", f.Fix, bind)
		expect.NoError(t, server.Client.Create(t.Context(), &rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: n.Name}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: n.Name, Name: "default"}},
		}))
		expect.EventuallyEqual(t, "the reason", func() Reason { return explainAs(t, server.Config, n.Name)[0].Reason }, Running)
	})

	t.Run("on a worker that it would wake", func(t *testing.T) {
		n := start(t, "controller")
		n.Pod("w", slurm.Worker, unscheduled, func(pod *corev1.Pod) { pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: api.SleepGate}} })
		says(t, explainAs(t, n.Reader([]string{"pods/log", "leases"}), n.Name)[0], NoWorkerController, "may not watch pods", bind)
	})
}

func unscheduled(pod *corev1.Pod) {
	pod.Spec.NodeName, pod.Status = "", corev1.PodStatus{Phase: corev1.PodPending}
}

func preempted(pod *corev1.Pod) {
	pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: corev1.PodReasonPreemptionByScheduler})
}

func testPreemptor(t *testing.T, server *apiserver.Server) {
	workers, other := slurmpods.NewNamespace(t, server), slurmpods.NewNamespace(t, server)
	victim := workers.Pod("victim", slurm.Worker, drains("--drain-timeout", noDeadline), preempted, func(pod *corev1.Pod) { pod.Spec.NodeName = "node-p" })
	other.Pod("w", slurm.Login, unscheduled, func(pod *corev1.Pod) {
		pod.Labels, pod.Spec.InitContainers, pod.Status.NominatedNodeName = nil, nil, "node-p"
	})
	says(t, explainAs(t, server.Config, other.Name)[0], NotInjected)
	expect.NoError(t, server.Client.Delete(t.Context(), victim))
	says(t, explainAs(t, server.Config, other.Name)[0], WaitingForDrain, "it has preempted the worker "+workers.Name+"/victim", "the jobs win", "higher priorityClass", "slurm.drain-timeout")
}
