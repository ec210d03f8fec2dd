package doctor

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/api/annotations"
	"github.com/slurmgate/slurmgate/internal/cli/status"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/test/apiserver"
	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/slurmpods"
)

// notOK lists the checks that are not ok, and then all that they say.
func notOK(results []Result) (checks, text string) {
	var names []string
	for _, r := range results {
		if r.Status != OK {
			names = append(names, r.Check+":"+string(r.Status))
			text += r.Message + "\n" + r.Fix + "\n"
		}
	}
	return strings.Join(names, " "), text
}

func TestDoctorChecksTheSlurmPods(t *testing.T) {
	server := apiserver.New(t, apiserver.Options{})
	finds := func(n slurmpods.Namespace, o Options, want string, texts ...string) {
		n.T.Helper()
		o.Namespace = n.Name
		var text string
		// The API server reads RBAC from a cache.
		expect.EventuallyEqual(n.T, "the findings", func() (checks string) {
			checks, text = notOK(examineSlurm(n.T.Context(), server.Clientset, o))
			return checks
		}, want)
		expect.Contains(n.T, text, texts...)
	}

	t.Run("Pods with no worker controller, and no policy", func(t *testing.T) {
		n := slurmpods.NewNamespace(t, server)
		n.Pod("controller", slurm.Controller)
		n.Pod("w", slurm.Worker)
		finds(n, Options{AllNamespaces: true}, "")
	})

	t.Run("Pods that do not find each other by name", func(t *testing.T) {
		n := slurmpods.NewNamespace(t, server)
		n.Pod("old", slurm.Login, func(pod *corev1.Pod) { pod.Spec.DNSConfig = nil })
		finds(n, Options{}, "names:warning", n.Name+"/old", "recreate them")
		n.Pod("new", slurm.Login, func(pod *corev1.Pod) { pod.Spec.DNSConfig.Searches = []string{api.HostsService + ".a"} })
		finds(n, Options{}, "names:failed", "the Service "+n.Name+"/slurmgate-hosts is missing")
	})

	t.Run("a worker controller, as it is set up", func(t *testing.T) {
		n := slurmpods.NewNamespace(t, server)
		n.Pod("w", slurm.Worker, func(pod *corev1.Pod) { pod.Annotations[annotations.MaxUnavailable] = "1" })
		finds(n, Options{}, "worker-controller:failed", n.Name+"/w has slurm.max-unavailable", "set slurm.manage-workers")

		n.Pod("controller", slurm.Controller, slurmpods.Sidecar(api.WorkersName), func(pod *corev1.Pod) { pod.Spec.ServiceAccountName = "sa" })
		n.Lease(slurmpods.Cluster, slurmpods.Fresh)
		finds(n, Options{}, "workers-access:failed workers-policy:failed",
			"create rolebinding slurmgate-workers.sa --clusterrole=slurmgate-workers --serviceaccount="+n.Name+":sa", "create clusterrolebinding", `"slurmgate-workers" not found`)

		server.ApplyFiles(t, "manifests/base/workers.yaml")
		meta, subjects := metav1.ObjectMeta{Namespace: n.Name, Name: n.Name}, []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: n.Name, Name: "sa"}}
		expect.NoError(t, server.Client.Create(t.Context(), &rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: api.WorkersRole}}))
		finds(n, Options{}, "workers-access:failed", "a cordon drains no worker")
		expect.NoError(t, server.Client.Create(t.Context(), &rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: api.WorkersNodesRole}}))
		finds(n, Options{}, "")

		n.Pod("backup", slurm.Controller, slurmpods.Sidecar(api.WorkersName), func(pod *corev1.Pod) {
			pod.Spec.ServiceAccountName, pod.Spec.InitContainers[1].Command = "sa", []string{api.ReconfigureFlag + "/etc/slurm/slurm.conf"}
		})
		finds(n, Options{}, "")
		role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: api.WorkersRole}}
		expect.NoError(t, server.Client.Get(t.Context(), client.ObjectKeyFromObject(role), role))
		setRules := func(rules []rbacv1.PolicyRule) {
			role.Rules = rules
			expect.NoError(t, server.Client.Update(t.Context(), role))
		}
		shipped := slices.Clone(role.Rules)
		setRules(slices.DeleteFunc(role.DeepCopy().Rules, func(rule rbacv1.PolicyRule) bool { return rule.Resources[0] == "configmaps" }))
		finds(n, Options{}, "workers-access:failed", "may not get configmaps, so slurm.reconfigure applies no edit")
		setRules(shipped)

		n.Pod("invalid", slurm.Worker, slurmpods.Reported(api.StateInvalid, "Low CPUs", api.WorkerReport{}))
		finds(n, Options{}, "workers:failed", n.Name+"/invalid (Low CPUs)", "slurmgate explain -n "+n.Name+" invalid")

		// Its owner may read only this namespace, and nothing of the installation.
		owner, err := kubernetes.NewForConfig(n.Reader(nil))
		expect.NoError(t, err)
		results, err := Examine(t.Context(), owner, Options{Namespace: n.Name, AllNamespaces: true})
		expect.NoError(t, err)
		checks, _ := notOK(results)
		expect.Equal(t, "the findings", checks, "installation:failed workers-access:warning workers-policy:warning worker-controller:warning workers:failed")
	})

	t.Run("an invalid worker, without a worker controller", func(t *testing.T) {
		n := slurmpods.NewNamespace(t, server)
		n.FailProbe(n.Pod("w", slurm.Worker, slurmpods.NotStarted), api.Invalid, "Low RealMemory")
		finds(n, Options{}, "workers:failed", "/w (Low RealMemory)")
	})

	t.Run("five of six workers fail, without a worker controller", func(t *testing.T) {
		n := slurmpods.NewNamespace(t, server)
		n.FailingWorkers()
		finds(n, Options{}, "workers:failed", "these workers are failing: "+n.Name+"/crashing (ContainerFailing: ", "fatal: no plugin", "/no-event (NotRegistered: ",
			"/no-image (ImageNotPulled: ", "/no-key (GateClosed: ", "/wrong-key (NotRegistered: its slurmd has not registered: Protocol authentication error)\n")
	})

	t.Run("the worker controller says which workers fail", func(t *testing.T) {
		n := slurmpods.NewNamespace(t, server)
		n.Lease(slurmpods.Cluster, slurmpods.Fresh)
		n.Pod("controller", slurm.Controller, slurmpods.Sidecar(api.WorkersName))
		n.Pod("w", slurm.Worker, slurmpods.Reported(api.StateDown, "", api.WorkerReport{}), slurmpods.Decided(api.Failing, api.FailedResponse, "Not responding"))
		results := examineSlurm(t.Context(), server.Clientset, Options{Namespace: n.Name})
		says(t, results[slices.IndexFunc(results, func(r Result) bool { return r.Check == "workers" })], "failed: these workers are failing: "+n.Name+"/w (NotResponding: Not responding)")
	})

	t.Run("a crashing controller, in another namespace", func(t *testing.T) {
		n, other := slurmpods.NewNamespace(t, server), slurmpods.NewNamespace(t, server)
		other.Pod("controller", slurm.Controller, slurmpods.Crashing("slurmctld: fatal: Unable to process configuration file"))
		finds(n, Options{}, "")
		results := examineSlurm(t.Context(), server.Clientset, Options{Namespace: n.Name, AllNamespaces: true})
		crash := results[slices.IndexFunc(results, func(r Result) bool { return r.Check == "slurmctld" })]
		says(t, crash, fmt.Sprintf("failed: slurmctld keeps crashing in %s/controller (the container slurm ended with the code 1 (Error): fatal: Unable to process", other.Name))
	})

	for name, c := range map[string]struct {
		cluster string
		lease   time.Duration
		age     time.Duration
		worker  slurmpods.Change
		want    string
	}{
		"its Lease has run out":          {"lab", slurmpods.Expired, time.Hour, nil, "failed: the worker controller in %s/controller holds no fresh Lease"},
		"it is new":                      {"lab", slurmpods.Expired, -time.Hour, nil, "warning: the worker controller in %s/controller is starting"},
		"Slurm does not answer it":       {"lab", slurmpods.Fresh, time.Hour, slurmpods.Unanswered, "failed: slurmctld does not answer the worker controller in %s/controller"},
		"the Lease is another cluster's": {"other", slurmpods.Fresh, time.Hour, slurmpods.Reported(api.StateIdle, "", api.WorkerReport{}), "failed: no worker controller holds the Lease for the Slurm cluster of %s/w"},
	} {
		t.Run(name, func(t *testing.T) {
			n := slurmpods.NewNamespace(t, server)
			pods := []*corev1.Pod{n.Pod("controller", slurm.Controller, slurmpods.Sidecar(api.WorkersName))}
			pods[0].CreationTimestamp.Time = time.Now().Add(-c.age)
			if c.worker != nil {
				pods = append(pods, n.Pod("w", slurm.Worker, c.worker))
			}
			n.Lease(c.cluster, c.lease)
			controllers, err := status.ReadControllers(t.Context(), server.Clientset, n.Name, pods)
			expect.NoError(t, err)
			says(t, slurmNamespace{name: n.Name, pods: pods, controllers: controllers}.judgeController(), fmt.Sprintf(c.want, n.Name))
		})
	}
}
