package reconfigure

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/scontrol"
	"github.com/slurmgate/slurmgate/internal/slurm/slurmtest"
	"github.com/slurmgate/slurmgate/test/apiserver"
	"github.com/slurmgate/slurmgate/test/expect"
)

const (
	base    = "ClusterName=test\nSlurmctldHost=ctl\nSelectType=select/cons_tres\nMaxNodeCount=64\nPartitionName=all Nodes=ALL\n"
	good    = base + "KillWait=31\n"
	self    = "controller"
	account = "slurmctld"
	copied  = api.AcceptedPrefix + "conf"
	// promised is how long a good change may take.
	promised = 10 * time.Second
)

// rig is a namespace with a controller Pod, the ConfigMap conf and a fake Slurm. The test plays the kubelet, the relay and the passing of time.
type rig struct {
	*slurmtest.Slurm
	clock.RealClock
	t         *testing.T
	server    *apiserver.Server
	namespace string
	// dir is the controller Pod's volume. While stalled is set, its kubelet leaves that alone.
	dir, refreshed string
	stalled        bool
	now            time.Time
	reconciler     *Reconciler
	registry       *prometheus.Registry
	told           []string
}

func (g *rig) Now() time.Time                  { return g.now }
func (g *rig) Since(t time.Time) time.Duration { return g.now.Sub(t) }
func (g *rig) After(d time.Duration) <-chan time.Time {
	g.now = g.now.Add(d)
	return time.After(0)
}

func (g *rig) Eventf(regarding, _ runtime.Object, kind, reason, _, note string, args ...any) {
	text := fmt.Sprintf("%s %s %s: %s", regarding.(client.Object).GetName(), kind, reason, fmt.Sprintf(note, args...))
	g.told = append(g.told, strings.ReplaceAll(text, g.dir, "/etc/slurm"))
}

// trimmed reads Pods as the cache would hold them.
type trimmed struct{ client.Client }

func (c trimmed) List(ctx context.Context, list client.ObjectList, _ ...client.ListOption) error {
	err := c.Client.List(ctx, list, client.HasLabels{string(labels.Role)})
	for pods, i := list.(*corev1.PodList).Items, 0; i < len(pods); i++ {
		trimPod(&pods[i])
	}
	return err
}

var namespaces atomic.Int64

// newRig has a Slurm that runs with data, and a controller that has yet to make a pass.
func newRig(t *testing.T, server *apiserver.Server, version string, data map[string]string) *rig {
	g := &rig{Slurm: &slurmtest.Slurm{}, t: t, server: server, namespace: fmt.Sprint("n", namespaces.Add(1)), dir: t.TempDir(), now: time.Now()}
	g.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: g.namespace}})
	g.create(&rbacv1.RoleBinding{
		ObjectMeta: g.meta(account), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: api.WorkersRole},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: g.namespace, Name: account}},
	})
	g.create(&corev1.ConfigMap{ObjectMeta: g.meta("conf"), Data: data})
	g.create(&corev1.ConfigMap{ObjectMeta: g.meta(copied), Data: data})
	g.addPod(self, slurm.Controller, func(pod *corev1.Pod) {
		pod.Spec.InitContainers = []corev1.Container{{Name: api.WorkersName, Image: "slurm", VolumeMounts: pod.Spec.Containers[0].VolumeMounts}}
	})
	g.refresh()
	g.Start(version, g.file(), g.file())
	g.restart()
	expect.EventuallyEqual(t, "the role is in force", func() bool {
		return apierrors.IsNotFound(g.reconciler.live.Get(t.Context(), client.ObjectKey{Namespace: g.namespace, Name: "none"}, &corev1.ConfigMap{}))
	}, true)
	return g
}

func (g *rig) file() string { return filepath.Join(g.dir, "slurm.conf") }

func (g *rig) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: g.namespace, Name: name}
}

func (g *rig) create(object client.Object) {
	g.t.Helper()
	expect.NoError(g.t, g.server.Client.Create(g.t.Context(), object))
}

// restart replaces the controller with one that remembers nothing.
func (g *rig) restart() {
	own, err := client.New(g.server.ServiceAccount(g.namespace, account), client.Options{Mapper: g.server.Client.RESTMapper()})
	expect.NoError(g.t, err)
	g.registry = prometheus.NewRegistry()
	r := New(Options{Namespace: g.namespace, Pod: self, File: g.file(), Lease: "record", Scratch: g.t.TempDir(), Slurm: g.runCommand, Clock: g, Log: logr.Discard()}, g.registry)
	r.writer, r.live, r.cached, r.events = own, own, trimmed{client.NewNamespacedClient(own, g.namespace)}, g
	g.reconciler = r
}

// addPod adds a ready Pod that has run for an hour, with the copy of conf mounted.
func (g *rig) addPod(name string, role slurm.Role, changes ...func(*corev1.Pod)) {
	g.t.Helper()
	pod := &corev1.Pod{ObjectMeta: g.meta(name), Spec: corev1.PodSpec{
		NodeName:   "node",
		Volumes:    []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: copied}}}}},
		Containers: []corev1.Container{{Name: "slurm", Image: "slurm", VolumeMounts: []corev1.VolumeMount{{Name: "v", MountPath: g.dir}}}},
	}}
	pod.Labels = map[string]string{string(labels.Role): string(role)}
	pod.Status = statusOf(corev1.ConditionTrue, g.now.Add(-time.Hour))
	for _, change := range changes {
		change(pod)
	}
	status := pod.Status
	g.create(pod)
	g.setStatus(name, status)
}

func statusOf(ready corev1.ConditionStatus, started time.Time) corev1.PodStatus {
	return corev1.PodStatus{
		Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}},
		ContainerStatuses: []corev1.ContainerStatus{{Name: "slurm", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(started)}}}},
	}
}

func (g *rig) pod(name string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: g.meta(name)}
	expect.NoError(g.t, g.server.Client.Get(g.t.Context(), client.ObjectKeyFromObject(pod), pod))
	return pod
}

func (g *rig) setStatus(name string, status corev1.PodStatus) {
	pod := g.pod(name)
	pod.Status = status
	expect.NoError(g.t, g.server.Client.Status().Update(g.t.Context(), pod))
}

func (g *rig) stamp(pod string) string { return g.pod(pod).Annotations[api.RefreshAnnotation] }

const jobID = "4711"

// addJob starts a job in the partition all.
func (g *rig) addJob() {
	g.Put("w", slurm.Node{})
	g.PutJob(slurmtest.Job{ID: jobID, State: "RUNNING", Nodes: []string{"w"}, Partition: "all"})
}

// runCommand is that of an image without the plugin mpi/absent.
func (g *rig) runCommand(ctx context.Context, program string, args ...string) (string, error) {
	statements, _ := conf.Statements(cmp.Or(scontrol.ConfigIn(ctx), g.file()), conf.OpenFile)
	for _, s := range statements {
		if slices.Equal(s.Values, []string{"absent"}) {
			return "", fmt.Errorf("scontrol says: %s: cannot find the plugin mpi/absent", s.File)
		}
	}
	return g.Run(ctx, program, args...)
}

// accepted returns the slurm.conf that a Pod would get now.
func (g *rig) accepted() string { return g.configMap(copied).Data["slurm.conf"] }

func (g *rig) status() (status api.ConfigStatus) {
	expect.NoError(g.t, json.Unmarshal([]byte(g.configMap(copied).Annotations[api.ConfigStatusAnnotation]), &status))
	return status
}

// end has the kubelet report that slurmctld has ended, after it ran for a time.
func (g *rig) end(ran time.Duration, code int32, log string) {
	g.SetUnreachable(true)
	status := statusOf(corev1.ConditionFalse, g.now)
	status.ContainerStatuses[0].State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode: code, Message: log, StartedAt: metav1.NewTime(g.now.Add(-ran)), FinishedAt: metav1.NewTime(g.now),
	}}
	g.setStatus(self, status)
}

// start has the kubelet start slurmctld with the files that its Pod has.
func (g *rig) start(version string) {
	g.now = g.now.Add(time.Second)
	g.Start(version, g.file(), g.file())
	g.SetUnreachable(false)
	g.setStatus(self, statusOf(corev1.ConditionTrue, g.now))
}

// replacePod is the deletion of the controller's Pod.
func (g *rig) replacePod(version string) {
	g.restart()
	expect.NoError(g.t, AtStart(g.t.Context(), g.reconciler.writer, g.reconciler.Options))
	g.refresh()
	g.start(version)
}

func (g *rig) configMap(name string) *corev1.ConfigMap {
	configMap := &corev1.ConfigMap{ObjectMeta: g.meta(name)}
	expect.NoError(g.t, client.IgnoreNotFound(g.server.Client.Get(g.t.Context(), client.ObjectKeyFromObject(configMap), configMap)))
	return configMap
}

// edit sets keys of the ConfigMap, and removes those whose value is empty.
func (g *rig) edit(pairs ...string) {
	configMap := g.configMap("conf")
	for i := 0; i < len(pairs); i += 2 {
		configMap.Data[pairs[i]] = pairs[i+1]
	}
	maps.DeleteFunc(configMap.Data, func(_, content string) bool { return content == "" })
	expect.NoError(g.t, g.server.Client.Update(g.t.Context(), configMap))
	if mirror := g.configMap(copied); mirror.Annotations[api.KeptAnnotation] == "" {
		mirror.Data = configMap.Data
		expect.NoError(g.t, g.server.Client.Update(g.t.Context(), mirror))
	}
}

// refresh is the kubelet's work on the controller Pod's volume.
func (g *rig) refresh() {
	expect.NoError(g.t, os.RemoveAll(g.dir))
	for name, content := range g.configMap(copied).Data {
		expect.WriteFile(g.t, filepath.Join(g.dir, name), content)
	}
}

// run makes the passes that the controller asks for in that time, and returns their Events.
func (g *rig) run(d time.Duration) string {
	g.t.Helper()
	g.told = nil
	for end := g.now.Add(d); g.now.Before(end); {
		result, err := g.reconciler.Reconcile(g.t.Context(), reconcile.Request{})
		expect.NoError(g.t, err)
		if stamp := g.stamp(self); stamp != g.refreshed && !g.stalled {
			g.refreshed = stamp
			g.refresh()
		}
		if result.RequeueAfter <= 0 {
			g.t.Fatal("the controller asks for no further pass")
		}
		g.now = g.now.Add(min(result.RequeueAfter, max(end.Sub(g.now), 0)))
	}
	return strings.Join(g.told, "\n")
}

// expect checks the Events of the next d, and what Slurm is asked to do in it.
func (g *rig) expect(d time.Duration, changes string, events ...string) {
	g.t.Helper()
	told := g.run(d)
	expect.Equal(g.t, "the number of Events in "+told, len(g.told), len(events))
	expect.Contains(g.t, told, events...)
	expect.Equal(g.t, "the changes", g.Changes(), changes)
}

// metric returns the value of the series with that one label's value.
func (g *rig) metric(name, label string) float64 {
	families, err := g.registry.Gather()
	expect.NoError(g.t, err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if family.GetName() == "slurmgate_workers_"+name && m.GetLabel()[0].GetValue() == label {
				return m.GetGauge().GetValue() + m.GetCounter().GetValue()
			}
		}
	}
	return -1
}

func (g *rig) stateIs(want state) {
	g.t.Helper()
	expect.Equal(g.t, "the state "+string(want), g.metric("config_state", string(want)), 1)
}
