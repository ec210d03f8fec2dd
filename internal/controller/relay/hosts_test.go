package relay

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/test/expect"
)

func TestEachPodWithAnAddressHasANameForAsLongAsItExists(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	n := newNamespace(t, s, "names")
	names := func() string {
		list, err := n.Clientset.DiscoveryV1().EndpointSlices(n.name).List(t.Context(), metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + api.HostsService})
		expect.NoError(t, err)
		var all []string
		for _, slice := range list.Items {
			for _, e := range slice.Endpoints {
				all = append(all, *e.Hostname+"="+e.Addresses[0])
			}
		}
		slices.Sort(all)
		return strings.Join(all, " ")
	}
	remove := func(name string) {
		expect.NoError(t, n.Clientset.CoreV1().Pods(n.name).Delete(t.Context(), name, *metav1.NewDeleteOptions(0)))
	}
	r := start(t, s.ServiceAccount(system, account), Options{})
	n.addPod("a.b")
	n.addPod("named", func(pod *corev1.Pod) { pod.Spec.Hostname = "own" })
	n.addPod("pending")
	n.patchPod("a.b", `{"status": {"podIP": "10.0.0.1", "podIPs": [{"ip": "10.0.0.1"}, {"ip": "fd00::1"}]}}`, "status")
	n.patchPod("named", `{"status": {"podIP": "10.0.0.2"}}`, "status")
	expect.EventuallyEqual(t, "the names", names, "a=10.0.0.1 a=fd00::1 own=10.0.0.2")

	r.stop()
	remove("a.b")
	start(t, s.ServiceAccount(system, account), Options{})
	expect.EventuallyEqual(t, "the names after a restart", names, "own=10.0.0.2")
	remove("named")
	expect.Eventually(t, "not found", func() string {
		_, err := n.Clientset.CoreV1().Services(n.name).Get(t.Context(), api.HostsService, metav1.GetOptions{})
		return fmt.Sprint(err)
	})

	relay, dryRun := kubernetes.NewForConfigOrDie(s.ServiceAccount(system, account)), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	expect.Eventually(t, "only the EndpointSlices of slurmgate-hosts", func() string {
		other := metav1.ObjectMeta{Name: "other", Labels: map[string]string{discoveryv1.LabelServiceName: "database"}}
		_, err := relay.DiscoveryV1().EndpointSlices(n.name).Create(t.Context(), &discoveryv1.EndpointSlice{ObjectMeta: other, AddressType: discoveryv1.AddressTypeIPv4}, dryRun)
		return fmt.Sprint(err)
	})
	_, err := relay.CoreV1().Services(n.name).Create(t.Context(), &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "other"}}, dryRun)
	expect.ErrorContains(t, err, "forbidden")
}
