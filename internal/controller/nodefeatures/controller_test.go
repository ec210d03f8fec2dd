package nodefeatures

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/slurmgate/slurmgate/internal/kube"
	slurmrest "github.com/slurmgate/slurmgate/internal/slurm/rest"
	"github.com/slurmgate/slurmgate/test/apiserver"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/slurmconfs"
)

const system = "slurmgate-system"

// rig runs the cluster source under the shipped roles, with the Nodes a and b. It may read the
// ConfigMaps of the namespaces one and two, but not those of three. No NFD runs.
type rig struct {
	*testing.T
	*apiserver.Server
	account *rest.Config
	clock   *clocktesting.FakeClock
	metrics *prometheus.Registry
	stop    func()
}

// TestWithAnAPIServer shares one server, which takes seconds to start.
func TestWithAnAPIServer(t *testing.T) {
	ctrllog.SetLogger(logr.Discard())
	server := apiserver.New(t, apiserver.Options{NFD: true})
	server.ApplyFiles(t, "manifests/base/namespace.yaml", "manifests/base/cluster-source-rbac.yaml")
	for _, namespace := range []string{"one", "two", "three"} {
		server.Apply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: "+namespace+"}}")
	}
	for name, test := range map[string]func(*rig){
		"only what changed is written":                  onlyChangesAreWritten,
		"a restart with a broken input removes nothing": restartRemovesNothing,
		"a forbidden or slow input holds up no other":   inputsAreIndependent,
		"a role that is bound late needs no long wait":  lateBinding,
		"too many labels refuse only that cluster":      tooManyLabels,
		"too many labels refuse the node config":        tooManyConfigLabels,
		"a cluster name has one owner":                  nameHasOneOwner,
		"old objects stay until new ones are created":   failedCreation,
		"storage Pods mark their Nodes":                 storagePods,
		"skippy's locality yields to everybody":         skippyYields,
	} {
		t.Run(name, func(t *testing.T) {
			r := &rig{T: t, Server: server, account: server.ServiceAccount(system, "slurmgate-cluster-source"), clock: clocktesting.NewFakeClock(time.Now()), stop: func() {}}
			r.reset()
			defer func() { r.stop() }()
			test(r)
		})
	}
}

func (r *rig) reset() {
	for _, namespace := range []string{system, "one", "two", "three"} {
		for _, kind := range []client.Object{&corev1.ConfigMap{}, &nfd.NodeFeature{}, &eventsv1.Event{}, &coordinationv1.Lease{}, &rbacv1.RoleBinding{}} {
			if _, isBinding := kind.(*rbacv1.RoleBinding); !isBinding || namespace == "three" {
				expect.NoError(r, r.Client.DeleteAllOf(r.Context(), kind, client.InNamespace(namespace)))
			}
		}
	}
	expect.NoError(r, errors.Join(r.Client.DeleteAllOf(r.Context(), &corev1.Node{}), r.Client.Create(r.Context(), newNode("a")), r.Client.Create(r.Context(), newNode("b"))))
	r.bind("one", "slurmgate-config-reader")
	r.bind("two", "slurmgate-config-reader")
}

func (r *rig) bind(namespace, role string) {
	r.Apply(r, fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {namespace: %s, name: %s},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[2]s}, subjects: [{kind: ServiceAccount, namespace: %s, name: %s}]}`, namespace, role, system, name))
}

func (r *rig) set(namespace, key, text string) {
	r.Apply(r, fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %s, name: conf}, data: {%s: %q}}", namespace, key, text))
}

func (r *rig) setConfig(text string) { r.set(system, "config", text) }

// setCluster gives a namespace a cluster with the nodes a and b.
func (r *rig) setCluster(namespace, cluster, lines string) {
	r.set(namespace, "slurm.conf", "ClusterName="+cluster+"\nSlurmctldHost=ctl\nNodeName=a,b\n"+lines)
}

func withClusters(namespaces ...string) Options {
	o := Options{Namespace: system, Owner: name, NodeConfig: "conf", Prefix: "x.io", StorageSelector: DefaultStorageSelector, UpdateInterval: time.Second}
	for _, namespace := range namespaces {
		o.Clusters = append(o.Clusters, Cluster{SlurmConf: namespace + "/conf"})
	}
	return o
}

func clusterID(namespace string) sourceID { return idOf(partitionsKind, namespace+"/conf") }

func (r *rig) run(mgr manager.Manager) (stop func()) {
	ctx, cancel := context.WithCancel(r.Context())
	ended := make(chan error)
	go func() { ended <- mgr.Start(ctx) }()
	return sync.OnceFunc(func() {
		cancel()
		expect.NoError(r, <-ended)
	})
}

// start stops the cluster source if it runs, and starts it.
func (r *rig) start(o Options) {
	r.stop()
	mgr, err := NewManager(r.account, o, logr.Discard())
	expect.NoError(r, err)
	r.metrics = prometheus.NewRegistry()
	expect.NoError(r, SetupWithManager(r.Context(), mgr, o, r.clock, r.metrics))
	r.stop = r.run(mgr)
}

func (r *rig) objects() []nfd.NodeFeature {
	var list nfd.NodeFeatureList
	expect.NoError(r, r.Client.List(r.Context(), &list))
	return list.Items
}

// expectLabels waits for a source's labels, like "a:lab.p a:p b:x.io/k=v". It shortens those of partitions.
func (r *rig) expectLabels(id sourceID, want string) {
	r.Helper()
	expect.EventuallyEqual(r, "the labels of "+string(id), func() string {
		var all []string
		for _, object := range r.objects() {
			for _, key := range slices.Sorted(maps.Keys(object.Spec.Labels)) {
				if object.Labels[SourceLabel] == string(id) && !strings.HasSuffix(key, "workload-manager") {
					all = append(all, object.Labels[nfd.NodeFeatureObjNodeNameLabel]+":"+key+"="+object.Spec.Labels[key])
				}
			}
		}
		return strings.NewReplacer("partition.slurmgate.io/", "", "=true", "").Replace(strings.Join(all, " "))
	}, want)
}

// metric returns a counter, or the gauge of a source.
func (r *rig) metric(name string, id sourceID) float64 {
	families, err := r.metrics.Gather()
	expect.NoError(r, err)
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if family.GetName() == metricPrefix+name && (id == "" || m.GetLabel()[0].GetValue() == string(id)) {
				return m.GetCounter().GetValue() + m.GetGauge().GetValue()
			}
		}
	}
	r.Fatalf("there is no metric %s for %q", name, id)
	return 0
}

func (r *rig) problem(id sourceID) string {
	lease, err := readStatus(r.Context(), r.Client, system)
	expect.NoError(r, err)
	return Problems(lease)[string(id)].Message
}

// expectRefusal waits for an Event, and for the problem that doctor shows.
func (r *rig) expectRefusal(id sourceID, namespace, reason, want string) {
	r.Helper()
	expect.Eventually(r, want, func() string { return r.problem(id) })
	expect.Eventually(r, want, func() (notes string) {
		var list eventsv1.EventList
		expect.NoError(r, r.Client.List(r.Context(), &list, client.InNamespace(namespace), client.MatchingFields{"reason": reason}))
		for _, event := range list.Items {
			notes += event.Note + "\n"
		}
		return notes
	})
}

func (r *rig) editNode(name string, edit func(*corev1.Node)) {
	node := &corev1.Node{}
	expect.NoError(r, r.Client.Get(r.Context(), client.ObjectKey{Name: name}, node))
	edit(node)
	expect.NoError(r, r.Client.Status().Update(r.Context(), node))
}

func (r *rig) expectRules(want int) {
	r.Helper()
	expect.EventuallyEqual(r, "rules", func() int {
		rule := &nfd.NodeFeatureRule{}
		expect.NoError(r, client.IgnoreNotFound(r.Client.Get(r.Context(), client.ObjectKey{Name: ruleName(system)}, rule)))
		return len(rule.Spec.Rules)
	}, want)
}

func onlyChangesAreWritten(r *rig) {
	r.setConfig("a: {labels: {k: 1}}\nabsent:")
	r.setCluster("one", "lab", "PartitionName=p Nodes=b")
	r.start(withClusters("one"))
	r.expectLabels(configID, "a:x.io/k=1")
	r.expectLabels(clusterID("one"), "b:lab.p b:p")
	expect.Equal(r, "the owner", r.objects()[0].OwnerReferences[0].Name, name)

	r.start(withClusters("one"))
	r.setConfig("a: {labels: {k: 1}}\nb: {labels: {k: 2}}")
	r.setCluster("one", "lab", "PartitionName=p Nodes=a,b")
	r.expectLabels(configID, "a:x.io/k=1 b:x.io/k=2")
	r.expectLabels(clusterID("one"), "a:lab.p a:p b:lab.p b:p")
	for _, object := range r.objects() {
		expect.Equal(r, "the generation of "+object.Name, object.Generation, 1)
	}

	r.setConfig("partition.slurmgate.io/p: {labels: {k: 3}}")
	r.editNode("a", func(node *corev1.Node) { node.Labels = map[string]string{"partition.slurmgate.io/p": "true"} })
	r.expectLabels(configID, "a:x.io/k=3")
	expect.NoError(r, r.Client.Delete(r.Context(), newNode("b")))
	r.expectLabels(clusterID("one"), "a:lab.p a:p")
	expect.NoError(r, r.Client.DeleteAllOf(r.Context(), &corev1.ConfigMap{}, client.InNamespace("one")))
	r.expectLabels(clusterID("one"), "")
}

func restartRemovesNothing(r *rig) {
	setCapacity := func(amount string) {
		r.editNode("a", func(node *corev1.Node) {
			node.Status.Capacity = corev1.ResourceList{"x.io/r": resource.MustParse(amount)}
		})
	}
	setCapacity("4")
	r.setConfig("a: {labels: {k: 1}, resources: {r: 4}}")
	r.setCluster("one", "lab", "PartitionName=p Nodes=b")
	r.start(withClusters("one"))
	r.expectRules(1)
	r.expectLabels(clusterID("one"), "b:lab.p b:p")
	r.stop()

	r.setConfig("a: {resources: {r: many}}")
	r.setCluster("one", "lab", "NodeName=")
	r.start(withClusters("one"))
	r.expectRefusal(configID, system, reasonInvalid, `line 1: "many" cannot be the amount`)
	r.expectRefusal(clusterID("one"), "one", reasonInvalid, "slurm.conf:4: NodeName= has no value")
	r.clock.Step(time.Minute)
	expect.Equal(r, "staleness", r.metric("stale_seconds", configID), 60)
	expect.Equal(r, "writes", r.metric("writes_total", ""), 0)

	// A restarted kubelet zeroes the resource.
	setCapacity("0")
	expect.EventuallyEqual(r, "the generation", func() int64 { return r.objects()[0].Generation }, 2)
	r.expectLabels(configID, "a:x.io/k=1")
	r.expectLabels(clusterID("one"), "b:lab.p b:p")
	r.expectRules(1)

	r.setConfig("")
	r.expectRules(0)
	expect.Equal(r, "staleness", r.metric("stale_seconds", configID), 0)
	expect.Equal(r, "the problem", r.problem(configID), "")
}

func inputsAreIndependent(r *rig) {
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() }))
	r.Cleanup(silent.Close)
	r.setConfig("a: {labels: {k: 1}}")
	r.setCluster("one", "lab", "PartitionName=p Nodes=b")
	r.setCluster("three", "late", "PartitionName=q Nodes=a")
	o := withClusters("three", "one")
	o.StorageNamespaces, o.Clusters = []string{"three"}, append(o.Clusters, Cluster{Options: slurmrest.Options{Endpoint: silent.URL}})
	r.start(o)
	r.expectLabels(configID, "a:x.io/k=1")
	r.expectLabels(clusterID("one"), "b:lab.p b:p")
	r.expectRefusal(clusterID("three"), system, ReasonUnreadable, "forbidden")
	expect.Eventually(r, "forbidden", func() string { return r.problem("storage-three") })

	r.bind("three", "slurmgate-config-reader")
	r.expectLabels(clusterID("three"), "a:late.q a:q")
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func lateBinding(r *rig) {
	var watches atomic.Int64
	r.account.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			if strings.HasSuffix(request.URL.Path, "/three/configmaps") && request.URL.Query().Has("watch") {
				watches.Add(1)
			}
			return next.RoundTrip(request)
		})
	})
	r.setCluster("three", "late", "PartitionName=p Nodes=a")
	o := withClusters("three")
	o.UpdateInterval = time.Hour
	r.start(o)
	// After so many refusals, client-go's own back-off is 25 s or more.
	expect.EventuallyEqual(r, "6 watches were refused", func() bool { return watches.Load() >= 6 }, true)

	bound := time.Now()
	r.bind("three", "slurmgate-config-reader")
	r.expectLabels(clusterID("three"), "a:late.p a:p")
	r.setCluster("three", "late", "PartitionName=p Nodes=b")
	r.expectLabels(clusterID("three"), "b:late.p b:p")
	if took := time.Since(bound); took > 15*time.Second {
		r.Errorf("the first read and an edit took %v after the binding, want a few seconds", took)
	}
}

func tooManyLabels(r *rig) {
	r.setCluster("one", "lab", "PartitionName=p Nodes=a")
	r.setCluster("two", "other", "PartitionName=q Nodes=b")
	r.start(withClusters("one", "two", "three"))
	r.expectLabels(clusterID("one"), "a:lab.p a:p")

	r.setCluster("one", "lab", slurmconfs.Repeat(5000, "PartitionName=p%d Nodes=ALL\n"))
	r.expectRefusal(clusterID("one"), "one", reasonInvalid, "more than 1,000 partitions")
	r.setCluster("one", "lab", "PartitionName=small Nodes=a\n"+slurmconfs.Repeat(667, "PartitionName=p%d Nodes=b\n"))
	r.expectRefusal(clusterID("one"), "one", reasonQuota, "the Node b: it would get 1334 labels and resources, and the limit is 1333")
	r.setCluster("two", "other", "PartitionName=q Nodes=a")
	r.expectLabels(clusterID("two"), "a:other.q a:q")
	r.expectLabels(clusterID("one"), "a:lab.p a:p")

	// The Node that is over the limit joins later.
	r.setCluster("one", "lab", "PartitionName=small Nodes=a\nNodeName=c\n"+slurmconfs.Repeat(667, "PartitionName=p%d Nodes=c\n"))
	r.expectLabels(clusterID("one"), "a:lab.small a:small")
	expect.NoError(r, r.Client.Create(r.Context(), newNode("c")))
	r.expectRefusal(clusterID("one"), "one", reasonQuota, "the Node c")
	r.expectLabels(clusterID("one"), "a:lab.small a:small")
}

func tooManyConfigLabels(r *rig) {
	r.setConfig("a: {labels: {k: 1}}\nb: {labels: {" + slurmconfs.Repeat(300, "k%d: v,") + "}}\n'*': {partitions: [" + slurmconfs.Repeat(300, "p%d,") + "]}")
	r.start(withClusters())
	r.expectRefusal(configID, system, reasonQuota, "the Node b: it would get 602 labels and resources, and the limit is 500")
	expect.Equal(r, "objects", len(r.objects()), 0)
}

func nameHasOneOwner(r *rig) {
	conflict := func(loser, owner string) {
		r.Helper()
		r.expectRefusal(clusterID(loser), loser, reasonConflict, `the cluster name "lab" belongs to `+string(clusterID(owner)))
	}
	r.setCluster("one", "lab", "PartitionName=p Nodes=a")
	r.setCluster("two", "LAB", "PartitionName=p Nodes=b")
	r.start(withClusters("one", "two"))
	conflict("two", "one")
	r.expectLabels(clusterID("one"), "a:lab.p a:p")
	r.expectLabels(clusterID("two"), "")

	// The forecast promises only the owner's labels.
	mgr, err := kube.NewManager(r.account, manager.Options{})
	expect.NoError(r, err)
	s, err := withClusters("two", "one").parse()
	expect.NoError(r, err)
	expect.ErrorContains(r, observer{r.Client, s}.admit(r.Context(), &source{id: clusterID("two")}, reading{cluster: "lab."}), "belongs to")
	forecast, err := SetupForecast(r.Context(), mgr, s.Options, r.clock)
	expect.NoError(r, err)
	defer r.run(mgr)()
	expect.EventuallyEqual(r, "the forecast", func() string {
		node := newNode("a")
		forecast.Apply(node)
		return node.Labels["lab.partition.slurmgate.io/p"]
	}, "true")

	// The owner keeps the name with no ConfigMap, no labels, and the last place in the list.
	expect.NoError(r, r.Client.DeleteAllOf(r.Context(), &corev1.ConfigMap{}, client.InNamespace("one")))
	r.expectLabels(clusterID("one"), "")
	r.setCluster("two", "mine", "PartitionName=p Nodes=b")
	r.expectLabels(clusterID("two"), "b:mine.p b:p")
	r.start(withClusters("two", "one"))
	r.setCluster("two", "lab", "PartitionName=p Nodes=a,b")
	conflict("two", "one")
	r.expectLabels(clusterID("two"), "b:mine.p b:p")

	// The owner gives the name up.
	r.setCluster("one", "new", "")
	r.expectLabels(clusterID("two"), "a:lab.p a:p b:lab.p b:p")

	// The admin gives it back.
	o := withClusters("two", "one")
	o.Clusters[1].Name = "lab"
	r.start(o)
	r.expectRefusal(clusterID("two"), "two", reasonConflict, "belongs to partitions-lab")
	r.expectLabels(clusterID("two"), "")
}

func failedCreation(r *rig) {
	r.setCluster("one", "lab", "PartitionName=p Nodes=a,b")
	r.start(withClusters("one"))
	r.expectLabels(clusterID("one"), "a:lab.p a:p b:lab.p b:p")

	// The cluster gets a name, and so new objects. That for the Node a cannot be created, since another has its name.
	obstacle := &nfd.NodeFeature{ObjectMeta: metav1.ObjectMeta{Namespace: system, Name: objectName("partitions-lab", "a")}, Spec: *nfd.NewNodeFeatureSpec()}
	expect.NoError(r, r.Client.Create(r.Context(), obstacle))
	o := withClusters("one")
	o.Clusters[0].Name = "lab"
	r.start(o)
	r.expectLabels("partitions-lab", "b:lab.p b:p")
	r.expectLabels(clusterID("one"), "a:lab.p a:p")

	expect.NoError(r, r.Client.Delete(r.Context(), obstacle))
	r.editNode("a", func(node *corev1.Node) { node.Labels = map[string]string{"changed": ""} })
	r.expectLabels("partitions-lab", "a:lab.p a:p b:lab.p b:p")
	r.expectLabels(clusterID("one"), "")

	// A renamed cluster that cannot be read keeps the old objects, and a cluster that is dropped loses them.
	r.start(withClusters("three"))
	expect.Eventually(r, "forbidden", func() string { return r.problem(clusterID("three")) })
	r.setConfig("a: {labels: {k: 1}}")
	r.expectLabels(configID, "a:x.io/k=1")
	r.expectLabels("partitions-lab", "a:lab.p a:p b:lab.p b:p")
	r.start(withClusters())
	r.expectLabels("partitions-lab", "")
	expect.EventuallyEqual(r, "the problem of a dropped cluster", func() string { return r.problem(clusterID("three")) }, "")
}

func storagePods(r *rig) {
	r.bind("one", "slurmgate-storage-reader")
	o := withClusters()
	o.StorageNamespaces = []string{"one"}
	r.start(o)
	setReady := func(pod *corev1.Pod, status corev1.ConditionStatus) {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: status}}
		expect.NoError(r, r.Client.Status().Update(r.Context(), pod))
	}
	var pod *corev1.Pod
	for _, each := range [][2]string{{"other", "a"}, {"minio", "b"}} {
		pod = &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "one", Name: each[0], Labels: map[string]string{"app": each[0]}},
			Spec:       corev1.PodSpec{NodeName: each[1], Containers: []corev1.Container{{Name: "c", Image: "i"}}},
		}
		expect.NoError(r, r.Client.Create(r.Context(), pod))
		setReady(pod, corev1.ConditionTrue)
	}
	r.expectLabels("storage-one", "b:slurmgate.io/storage.object")
	setReady(pod, corev1.ConditionFalse)
	r.expectLabels("storage-one", "")
}

func skippyYields(r *rig) {
	label := func(node, value string) {
		r.editNode(node, func(node *corev1.Node) { node.Labels = map[string]string{skippyKey: value} })
	}
	label("b", "cloud")
	o := withClusters()
	o.Skippy = true
	r.start(o)
	r.expectLabels(skippyID, "a:"+skippyKey+"=edge")
	label("a", "fog")
	r.expectLabels(skippyID, "a:"+skippyKey+"=fog")
	r.setConfig("a: {labels: {" + skippyKey + ": cloud}}")
	r.expectLabels(skippyID, "")
}
