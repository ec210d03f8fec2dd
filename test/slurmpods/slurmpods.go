// Package slurmpods makes Slurm Pods in the states that the commands explain, for tests against an API server.
package slurmpods

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/cli/status"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/test/apiserver"
	"github.com/slurmgate/slurmgate/test/expect"
)

// What every Pod has.
const (
	Node    = "node-a"
	IP      = "10.0.0.5"
	Cluster = "lab"
)

// Namespace is one test's.
type Namespace struct {
	T      *testing.T
	Server *apiserver.Server
	Name   string
}

// NewNamespace creates one.
func NewNamespace(t *testing.T, server *apiserver.Server) Namespace {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	expect.NoError(t, server.Client.Create(t.Context(), namespace))
	return Namespace{t, server, namespace.Name}
}

// Change changes a Pod before it is created.
type Change func(*corev1.Pod)

// Pod creates an injected Pod that has been running and ready for an hour.
func (n Namespace) Pod(name string, role slurm.Role, changes ...Change) *corev1.Pod {
	n.T.Helper()
	started := metav1.NewTime(time.Now().Add(-time.Hour))
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: n.Name, Name: name, Labels: map[string]string{string(labels.Role): string(role)}, Annotations: map[string]string{}},
		Spec:       corev1.PodSpec{NodeName: Node, InitContainers: []corev1.Container{{Name: api.GateName, Image: "gate"}}, Containers: []corev1.Container{{Name: "slurm", Image: "slurm"}}},
		Status: corev1.PodStatus{
			Phase: corev1.PodRunning, PodIP: IP, StartTime: &started, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
			InitContainerStatuses: []corev1.ContainerStatus{{Name: api.GateName, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}}},
			ContainerStatuses:     []corev1.ContainerStatus{{Name: "slurm", Ready: true, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: started}}}},
		},
	}
	pod.Spec.DNSConfig = &corev1.PodDNSConfig{Searches: []string{"site.example"}}
	for _, change := range changes {
		change(pod)
	}
	wanted := *pod.Status.DeepCopy()
	expect.NoError(n.T, n.Server.Client.Create(n.T.Context(), pod))
	pod.Status = wanted
	expect.NoError(n.T, n.Server.Client.Status().Update(n.T.Context(), pod))
	return pod
}

// Reported gives a Pod what the worker controller writes.
func Reported(state api.WorkerState, reason string, report api.WorkerReport) Change {
	return func(pod *corev1.Pod) {
		if report.Cluster = Cluster; state != api.StateStarting && state != api.StateFailed {
			report.Node = pod.Name
		}
		encoded, _ := json.Marshal(report) // It has only strings, numbers and a time.
		pod.Labels[string(labels.State)], pod.Annotations[api.ReportAnnotation] = string(state), string(encoded)
		condition := corev1.PodCondition{Type: corev1.PodConditionType(api.TakesJobs), Status: corev1.ConditionFalse, Reason: state.Reason(), Message: reason}
		if state.TakesJobs() {
			condition.Status = corev1.ConditionTrue
		}
		pod.Status.Conditions = append(slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return api.Condition(c.Type) == api.TakesJobs }), condition)
	}
}

// Decided gives a Pod one of the worker controller's other conditions, as True.
func Decided[R ~string](kind api.Condition, reason R, message string) Change {
	return func(pod *corev1.Pod) {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.PodConditionType(kind), Status: corev1.ConditionTrue, Reason: string(reason), Message: message})
	}
}

// Unanswered is a worker that was idle when Slurm stopped answering the worker controller.
func Unanswered(pod *corev1.Pod) {
	Reported(api.StateIdle, "", api.WorkerReport{})(pod)
	pod.Status.Conditions[len(pod.Status.Conditions)-1].Status = corev1.ConditionUnknown
}

// Sidecar adds a native sidecar that runs.
func Sidecar(name string) Change {
	return func(pod *corev1.Pod) {
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, corev1.Container{Name: name, Image: "slurm", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)})
		pod.Status.InitContainerStatuses = append(pod.Status.InitContainerStatuses, corev1.ContainerStatus{Name: name, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}})
	}
}

// Crashing has the Slurm container wait in CrashLoopBackOff, after it ended with a termination message.
func Crashing(message string) Change {
	return func(pod *corev1.Pod) {
		pod.Status.ContainerStatuses[0] = corev1.ContainerStatus{
			Name: "slurm", RestartCount: 3, State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}},
			LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, Reason: "Error", Message: message}},
		}
	}
}

// NotStarted is a Slurm container that runs, and has not passed its startup probe.
func NotStarted(pod *corev1.Pod) {
	pod.Status.ContainerStatuses[0].Started, pod.Status.ContainerStatuses[0].Ready = new(false), false
}

// FailProbe records the kubelet's Event for the startup probe that waits for slurmd to register.
func (n Namespace) FailProbe(pod *corev1.Pod, cause api.Cause, message string) {
	n.T.Helper()
	expect.NoError(n.T, n.Server.Client.Create(n.T.Context(), &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: n.Name, GenerateName: "probe-"}, Type: corev1.EventTypeWarning, Reason: "Unhealthy", LastTimestamp: metav1.Now(),
		InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: n.Name, Name: pod.Name, UID: pod.UID, FieldPath: "spec.containers{slurm}"},
		Message:        "Startup probe failed: gave up after 5s " + api.Wait{For: api.Registration, Reason: api.Reason{Cause: cause, Message: message}}.String() + "\n",
	}))
}

// FailingWorkers creates a worker that is fine and five that are not, each named for its fault. No worker controller has seen them.
func (n Namespace) FailingWorkers() {
	n.T.Helper()
	waiting := func(reason string) Change {
		return func(pod *corev1.Pod) {
			pod.Status.Phase = corev1.PodPending
			pod.Status.ContainerStatuses[0] = corev1.ContainerStatus{Name: "slurm", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}}
		}
	}
	n.Pod("fine", slurm.Worker)
	n.Pod("crashing", slurm.Worker, Crashing("fatal: no plugin"))
	n.Pod("no-image", slurm.Worker, waiting("ImagePullBackOff"))
	n.Pod("no-key", slurm.Worker, waiting("PodInitializing"), func(pod *corev1.Pod) {
		pod.Status.InitContainerStatuses[0].State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: *pod.Status.StartTime}}
	})
	n.FailProbe(n.Pod("wrong-key", slurm.Worker, NotStarted), api.Unreachable, "Protocol authentication error")
	n.Pod("no-event", slurm.Worker, NotStarted, func(pod *corev1.Pod) {
		pod.Spec.Containers[0].StartupProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{api.Program, api.CheckCommand}}}}
	})
}

// Times at which a Lease was last renewed. A fresh one is in the future, so that no test is too slow for it.
const (
	Fresh   = time.Hour
	Expired = -time.Hour
)

// Lease creates the worker controller's Lease for a Slurm cluster.
func (n Namespace) Lease(cluster string, renewed time.Duration) *coordinationv1.Lease {
	n.T.Helper()
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: n.Name, Name: status.LeaseName(cluster)},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("controller-0"), LeaseDurationSeconds: new(int32(10)), RenewTime: new(metav1.NewMicroTime(time.Now().Add(renewed)))},
	}
	expect.NoError(n.T, n.Server.Client.Create(n.T.Context(), lease))
	return lease
}

// Reader returns a user who may read only the namespace's Pods and what is named, and whom rules allow more.
func (n Namespace) Reader(resources []string, rules ...rbacv1.PolicyRule) *rest.Config {
	n.T.Helper()
	meta, user := metav1.ObjectMeta{Namespace: n.Name, Name: "reader"}, "reader-"+n.Name
	rules = append(rules, rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: append(resources, "pods"), Verbs: []string{"get", "list", "watch"}})
	expect.NoError(n.T, n.Server.Client.Create(n.T.Context(), &rbacv1.Role{ObjectMeta: meta, Rules: rules}))
	expect.NoError(n.T, n.Server.Client.Create(n.T.Context(), &rbacv1.RoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: meta.Name}, Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}},
	}))
	config := n.Server.User(user)
	client, err := kubernetes.NewForConfig(config)
	expect.NoError(n.T, err)
	// The API server reads RBAC from a cache.
	expect.EventuallyEqual(n.T, "listing Pods", func() error {
		_, err := client.CoreV1().Pods(n.Name).List(n.T.Context(), metav1.ListOptions{})
		return err
	}, nil)
	return config
}
