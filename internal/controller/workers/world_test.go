package workers

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
	"github.com/slurmgate/slurmgate/internal/slurm/slurmtest"
	"github.com/slurmgate/slurmgate/test/expect"
)

const home = "slurm"

var now = time.Unix(1_800_000_000, 0)

// world is a fake Slurm and the objects of Kubernetes, with no API server. It has the StatefulSet w, whose revision is "1".
type world struct {
	*slurmtest.Slurm
	client.Reader
	t       testing.TB
	pods    map[string]*corev1.Pod
	set     appsv1.StatefulSet
	leaving map[string]bool
	r       *reconciler
	made    int
	// files are the data of ConfigMaps.
	files map[string]map[string]string
}

// newWorld starts the workers w-0 and so on, each on a Node m-0 and so on, and with its record claimed.
func newWorld(t testing.TB, replicas int, maxUnavailable string) *world {
	w := &world{Slurm: &slurmtest.Slurm{}, t: t, pods: map[string]*corev1.Pod{}, leaving: map[string]bool{}, set: *newSet(replicas, maxUnavailable)}
	w.set.UID, w.set.Status.UpdateRevision = "set", "1"
	w.restart()
	for i := range replicas {
		name := fmt.Sprint("w-", i)
		w.leaving[machineOf(name)] = false
		w.create(name)
		w.register(name)
		w.admin("NodeName="+name, "Comment="+ownerOf(w.pods[name]).Into(""))
	}
	return w
}

func newSet(replicas int, maxUnavailable string) *appsv1.StatefulSet {
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: home, Name: "w"}}
	set.Spec.Replicas, set.Spec.UpdateStrategy.Type = new(int32(replicas)), appsv1.OnDeleteStatefulSetStrategyType
	set.Spec.Template.Annotations = map[string]string{annotations.MaxUnavailable: maxUnavailable}
	return set
}

// newPod returns a running Pod of the set's latest revision. It has no agent.
func newPod(set *appsv1.StatefulSet, name, address string, started time.Time) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: set.Namespace, Name: name, CreationTimestamp: metav1.NewTime(started), Annotations: map[string]string{api.ReportAnnotation: `{"cluster":"test"}`},
			Labels:          map[string]string{string(labels.Role): string(slurm.Worker), appsv1.StatefulSetRevisionLabel: set.Status.UpdateRevision},
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("StatefulSet"))},
		},
		Spec: corev1.PodSpec{NodeName: machineOf(name), Containers: []corev1.Container{{Name: "slurm", Image: "slurm"}}},
		Status: corev1.PodStatus{
			Phase: corev1.PodRunning, PodIP: address, StartTime: new(metav1.NewTime(started)),
			Conditions:        []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
			ContainerStatuses: []corev1.ContainerStatus{{Name: "slurm", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}},
		},
	}
}

func machineOf(pod string) string { return "m" + strings.TrimPrefix(pod, "w") }

func ownerOf(pod *corev1.Pod) lifecycle.Owner {
	return lifecycle.Owner{Namespace: pod.Namespace, Pod: pod.Name, UID: string(pod.UID), Machine: pod.Spec.NodeName}
}

// crashed returns the status of a container that waits for its next try.
func crashed(name string) corev1.ContainerStatus {
	return corev1.ContainerStatus{Name: name, RestartCount: 3, LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, Reason: "Error"}}}
}

func giveAgent(pod *corev1.Pod) {
	pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: api.UIDVariable}}
	pod.Spec.Containers[0].Lifecycle = drainHook
}

// restart gives the world a controller that remembers nothing.
func (w *world) restart() {
	w.r = newReconciler(Options{Namespace: home, Slurm: w.Run, Clock: clock.RealClock{}, Log: logr.Discard()}, prometheus.NewRegistry())
	w.r.events = &events.FakeRecorder{}
	w.r.live, w.r.settings = w, scontrol.Settings{ClusterName: slurmtest.ClusterName, SlurmUser: slurmtest.SlurmUser, Hosts: "ctl-0,ctl", Version: "24.11.5"}
}

// Get is the API server's, for Pods and ConfigMaps.
func (w *world) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	if configMap, wanted := into.(*corev1.ConfigMap); wanted && w.files[key.Name] != nil {
		configMap.Data = w.files[key.Name]
		return nil
	}
	if w.pods[key.Name] == nil {
		return apierrors.NewNotFound(corev1.Resource("pods"), key.Name)
	}
	w.pods[key.Name].DeepCopyInto(into.(*corev1.Pod))
	return nil
}

// create makes a Pod, or replaces it. Each starts a second after the last, and all started long ago.
func (w *world) create(name string) {
	w.made++
	pod := newPod(&w.set, name, fmt.Sprint("10.0.", w.made/256, ".", w.made%256), now.Add(time.Duration(w.made)*time.Second-time.Hour))
	pod.UID = types.UID(fmt.Sprint("uid-", w.made))
	w.pods[name] = pod
}

func (w *world) register(name string) {
	w.Register(name, slurmtest.Slurmd{Address: w.pods[name].Status.PodIP, Started: w.pods[name].Status.StartTime.Time})
}

func (w *world) admin(fields ...string) {
	w.t.Helper()
	expect.NoError(w.t, w.Admin("ann", append([]string{"update"}, fields...)...))
}

func (w *world) drain(name string, reason lifecycle.Cause) {
	w.t.Helper()
	w.admin("NodeName="+name, "State=DRAIN", "Reason="+string(reason))
}

// flag turns some of the flags of w-0 on, or off.
func (w *world) flag(flags slurm.NodeState) {
	record := w.Node("w-0")
	record.State ^= flags
	w.Put("w-0", record)
}

// run starts a job, whose id is the node's name, with a time limit unless that is zero.
func (w *world) run(name string, limit time.Duration) {
	job := slurmtest.Job{ID: name, Nodes: []string{name}}
	if limit > 0 {
		job.End = now.Add(limit)
	}
	w.PutJob(job)
}

func (w *world) update() { w.set.Status.UpdateRevision += "+" }

// snapshot has the objects as the caches would.
func (w *world) snapshot() *snapshot {
	s := &snapshot{now: now, leaving: w.leaving, sets: []appsv1.StatefulSet{*w.set.DeepCopy()}}
	trimStatefulSet(&s.sets[0])
	for _, name := range slices.Sorted(maps.Keys(w.pods)) {
		pod := w.pods[name].DeepCopy()
		trimPod(pod)
		s.pods = append(s.pods, *pod)
	}
	return s
}

func (w *world) plan() plan {
	w.t.Helper()
	p, err := w.r.makePlan(w.t.Context(), w.snapshot())
	expect.NoError(w.t, err)
	return p
}

// act makes a plan, lets something happen, and carries the plan out.
func (w *world) act(at time.Time, meanwhile func()) (plan, error) {
	w.t.Helper()
	s := w.snapshot()
	s.now = at
	p, err := w.r.makePlan(w.t.Context(), s)
	expect.NoError(w.t, err)
	meanwhile()
	w.Changes()
	return p, w.r.carryOut(w.t.Context(), s, p.steps)
}

// describe returns a plan's actions, sorted. A drain is named after its cause.
func describe(p plan) string {
	drains := map[lifecycle.Cause]string{lifecycle.NodeCordoned: "cordon", lifecycle.PodOutdated: "drain", lifecycle.PodGone: "gone", lifecycle.NoMachine: "hold"}
	var actions []string
	for _, each := range p.steps {
		for _, w := range each.workers {
			for _, action := range each.Actions {
				if action == lifecycle.SetDrain {
					action = lifecycle.Action(drains[w.Cause(lifecycle.Controller)])
				}
				actions = append(actions, string(action)+" "+cmp.Or(w.Name, w.Pod.Name))
			}
		}
	}
	for _, r := range p.Rollouts {
		if r.Halt != "" {
			actions = append(actions, "halt: "+r.Halt)
		}
	}
	slices.Sort(actions)
	return strings.Join(actions, ", ")
}
