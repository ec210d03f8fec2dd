package workers

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/health"
	"github.com/slurmgate/slurmgate/internal/lifecycle"
	"github.com/slurmgate/slurmgate/internal/slurm/slurmtest"
	"github.com/slurmgate/slurmgate/test/apiserver"
	"github.com/slurmgate/slurmgate/test/expect"
)

const account = "slurmctld"

// rig is a namespace of an API server, with a fake Slurm and the StatefulSet w. The test plays Kubernetes' controllers and kubelets.
type rig struct {
	*slurmtest.Slurm
	server    *apiserver.Server
	t         *testing.T
	namespace string
	set       *appsv1.StatefulSet
	clock     skippingClock
	made      int
	// interval is 30 ms unless set.
	interval     time.Duration
	maxUnhealthy *intstr.IntOrString
}

// skippingClock runs as the real one does, and can skip ahead.
type skippingClock struct {
	clock.RealClock
	skipped atomic.Int64
}

func (c *skippingClock) Now() time.Time                  { return time.Now().Add(time.Duration(c.skipped.Load())) }
func (c *skippingClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }
func (c *skippingClock) skip(d time.Duration)            { c.skipped.Add(int64(d)) }

// newServer returns an API server on which the shipped policy is in force.
func newServer(t *testing.T) *apiserver.Server {
	server := apiserver.New(t, apiserver.Options{})
	server.ApplyFiles(t, "manifests/base/workers.yaml")
	g := newRig(t, server, 1, "")
	g.bindRole(account)
	expect.Eventually(t, "only its own label", func() string { return fmt.Sprint(g.tryPatch(account, "w-0", `{"metadata":{"labels":{"a":"b"}}}`)) })
	return server
}

var namespaces atomic.Int64

// newRig has registered workers w-0 and so on, each on a Node of its own.
func newRig(t *testing.T, server *apiserver.Server, replicas int, maxUnavailable string) *rig {
	g := &rig{Slurm: &slurmtest.Slurm{}, server: server, t: t, namespace: fmt.Sprint("n", namespaces.Add(1)), set: newSet(replicas, maxUnavailable)}
	g.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: g.namespace}})
	g.set.Namespace, g.set.Spec.Template.Labels = g.namespace, map[string]string{"app": "w"}
	g.set.Spec.Selector = &metav1.LabelSelector{MatchLabels: g.set.Spec.Template.Labels}
	g.set.Spec.Template.Spec.Containers = []corev1.Container{{Name: "slurm", Image: "slurm"}}
	g.create(g.set)
	g.setRevision("1")
	for i := range replicas {
		name := fmt.Sprint("w-", i)
		g.create(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: g.machine(name)}})
		g.Register(name, g.addPod(name))
	}
	return g
}

func (g *rig) machine(pod string) string { return g.namespace + "-" + machineOf(pod) }

func (g *rig) socket() string { return fmt.Sprint(api.WorkersSocket, os.Getpid(), g.namespace) }

func (g *rig) create(object client.Object) {
	g.t.Helper()
	expect.NoError(g.t, g.server.Client.Create(g.t.Context(), object))
}

func (g *rig) subjects(name string) []rbacv1.Subject {
	return []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: g.namespace, Name: name}}
}

func (g *rig) bindRole(name string) { g.bind(name, api.WorkersRole) }

func (g *rig) bind(name, role string) {
	g.create(&rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Namespace: g.namespace, Name: role + "." + name}, Subjects: g.subjects(name), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role},
	})
}

func (g *rig) bindNodesRole() {
	g.create(&rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: g.namespace}, Subjects: g.subjects(account), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: api.WorkersNodesRole}})
}

func (g *rig) setRevision(revision string) {
	g.set.Status.UpdateRevision, g.set.Status.ObservedGeneration = revision, g.set.Generation
	expect.NoError(g.t, g.server.Client.Status().Update(g.t.Context(), g.set))
}

// addPod starts a Pod, and returns its slurmd, which has yet to register.
func (g *rig) addPod(name string, changes ...func(*corev1.Pod)) slurmtest.Slurmd {
	g.t.Helper()
	g.made++
	slurmd := slurmtest.Slurmd{Address: fmt.Sprint("10.0.0.", g.made), Started: time.Now().Add(time.Duration(g.made)*time.Minute - time.Hour)}
	pod := newPod(g.set, name, slurmd.Address, slurmd.Started)
	pod.Spec.NodeName = g.machine(name)
	for _, change := range changes {
		change(pod)
	}
	status := pod.Status
	g.create(pod)
	pod.Status, pod.ResourceVersion = status, ""
	expect.NoError(g.t, g.server.Client.Status().Update(g.t.Context(), pod))
	return slurmd
}

func (g *rig) removePod(name string) {
	expect.NoError(g.t, g.server.Client.Delete(g.t.Context(), g.pod(name), client.GracePeriodSeconds(0)))
}

func (g *rig) pod(name string) *corev1.Pod {
	g.t.Helper()
	var pod corev1.Pod
	expect.NoError(g.t, g.server.Client.Get(g.t.Context(), client.ObjectKey{Namespace: g.namespace, Name: name}, &pod))
	return &pod
}

func (g *rig) patch(object client.Object, patch string) {
	g.t.Helper()
	expect.NoError(g.t, g.server.Client.Patch(g.t.Context(), object, client.RawPatch(types.MergePatchType, []byte(patch))))
}

// setNode patches the spec of a Pod's Node.
func (g *rig) setNode(pod, spec string) {
	g.patch(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: g.machine(pod)}}, `{"spec":`+spec+`}`)
}

// tryPatch is a dry run through pods/status, as an account.
func (g *rig) tryPatch(name, pod, patch string) error {
	_, err := kubernetes.NewForConfigOrDie(g.server.ServiceAccount(g.namespace, name)).CoreV1().Pods(g.namespace).
		Patch(g.t.Context(), pod, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}, "status")
	return err
}

func (g *rig) tryDelete(name, pod string) error {
	return kubernetes.NewForConfigOrDie(g.server.ServiceAccount(g.namespace, name)).CoreV1().Pods(g.namespace).
		Delete(g.t.Context(), pod, metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
}

func (g *rig) waitForRole(name string) {
	expect.EventuallyEqual(g.t, "the role is in force", func() bool { return apierrors.IsNotFound(g.tryDelete(name, "none")) }, true)
}

func (g *rig) admin(fields ...string) {
	g.t.Helper()
	expect.NoError(g.t, g.Admin("ann", append([]string{"update"}, fields...)...))
}

func (g *rig) run(name string) { g.PutJob(slurmtest.Job{ID: name, Nodes: []string{name}}) }

// states returns the Pods' states in the order of their names, with "deleted" for a terminating Pod.
func (g *rig) states() string {
	var pods corev1.PodList
	expect.NoError(g.t, g.server.Client.List(g.t.Context(), &pods, client.InNamespace(g.namespace)))
	var states []string
	for _, pod := range pods.Items {
		states = append(states, string(stateOf(&pod)))
		if pod.DeletionTimestamp != nil {
			states[len(states)-1] = "deleted"
		}
	}
	return strings.Join(states, " ")
}

func (g *rig) waitFor(states string) {
	g.t.Helper()
	expect.EventuallyEqual(g.t, "the states", g.states, states)
}

// staysAt waits for the states, and checks them again some passes later.
func (g *rig) staysAt(states string) {
	g.t.Helper()
	g.waitFor(states)
	g.waitForPasses(5)
	expect.Equal(g.t, "the states, later", g.states(), states)
}

func (g *rig) waitForPasses(n int) {
	g.t.Helper()
	want := g.Snapshots() + n + 1
	expect.EventuallyEqual(g.t, "the passes are made", func() bool { return g.Snapshots() >= want }, true)
}

func (g *rig) waitForRecord(name, want string) {
	g.t.Helper()
	expect.EventuallyEqual(g.t, name, func() string { return g.Describe(name) }, want)
}

func (g *rig) waitForOwner(name string) {
	g.t.Helper()
	expect.EventuallyEqual(g.t, "the owner of "+name, func() string { return lifecycle.OwnerIn(g.Node(name).Comment).UID }, string(g.pod(name).UID))
}

func (g *rig) condition(pod string) string {
	c := conditionOf(g.pod(pod), api.TakesJobs)
	return strings.TrimSpace(fmt.Sprint(c.Status, " ", c.Reason, " ", c.Message))
}

// events returns the namespace's Events, one to a line.
func (g *rig) events() string {
	var events eventsv1.EventList
	expect.NoError(g.t, g.server.Client.List(g.t.Context(), &events, client.InNamespace(g.namespace)))
	var lines []string
	for _, e := range events.Items {
		if e.Regarding.Kind != "Lease" {
			lines = append(lines, fmt.Sprintf("%s %s %s: %s", e.Regarding.Name, e.Type, e.Reason, e.Note))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// replica is one running controller.
type replica struct {
	log  expect.Buffer
	stop func()
	// writes counts its requests that change a Pod, leaseReads those that read the Lease, and asked its looks at Slurm's nodes.
	writes, leaseReads, asked atomic.Int64
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// start binds both roles, and starts a controller.
func (g *rig) start() *replica {
	g.bindRole(account)
	g.bindNodesRole()
	return g.startReplica()
}

func (g *rig) startReplica() *replica {
	r, config := &replica{}, g.server.ServiceAccount(g.namespace, account)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			switch isRead := request.Method == http.MethodGet; {
			case !isRead && strings.Contains(request.URL.Path, "/pods/"):
				r.writes.Add(1)
			case isRead && strings.Contains(request.URL.Path, "/leases/"):
				r.leaseReads.Add(1)
			}
			return next.RoundTrip(request)
		})
	})
	o := Options{Namespace: g.namespace, Interval: cmp.Or(g.interval, 30*time.Millisecond), Socket: g.socket(), Clock: &g.clock, Log: logr.FromSlogHandler(slog.NewTextHandler(&r.log, nil))}
	signals, err := health.Parse("")
	expect.NoError(g.t, err)
	o.Signals, o.MaxUnhealthy = signals, g.maxUnhealthy
	o.Slurm = func(ctx context.Context, program string, args ...string) (string, error) {
		if slices.Contains(args, "nodes") {
			r.asked.Add(1)
		}
		return g.Run(ctx, program, args...)
	}
	ctx, cancel := context.WithCancel(g.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := Run(ctx, config, o); ctx.Err() == nil {
			g.t.Errorf("the controller ended by itself, with the error %v", err)
		}
	})
	r.stop = func() {
		cancel()
		running.Wait()
	}
	g.t.Cleanup(func() {
		if r.stop(); g.t.Failed() {
			g.t.Log(r.log.String())
		}
	})
	return r
}
