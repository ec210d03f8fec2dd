package webhook_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/test/apiserver"
	"github.com/slurmgate/slurmgate/test/expect"
)

func TestAConfigMapIsOptionalUnlessItIsKnownToExist(t *testing.T) {
	cluster := apiserver.New(t, apiserver.Options{})
	cluster.ApplyFiles(t, "manifests/base/namespace.yaml", "manifests/base/relay.yaml")
	cluster.Apply(t, "apiVersion: v1\nkind: Namespace\nmetadata: {name: lab}")
	serve := func(account string, namespaces ...string) *server {
		s := newServer(t, "")
		s.Cluster, s.RelayNamespaces, s.DrainTime = cluster.ServiceAccount("slurmgate-system", account), namespaces, 0
		expect.Eventually(t, "200 OK", s.start().readiness)
		return s
	}
	optional := func(s *server, want bool) {
		t.Helper()
		for _, original := range [][]byte{pod(t, "role=login; config=own", plain), pod(t, "role=login", mounting("volumeMounts: [{name: cm, mountPath: /etc/slurm}]"))} {
			expect.EventuallyEqual(t, "the volume is optional", func() bool {
				reply := s.admitPod("CREATE", original)
				expect.Contains(t, reply, "init-slurm")
				return strings.Contains(reply, "optional")
			}, want)
		}
	}
	everywhere, here, elsewhere, forbidden := serve("slurmgate-webhook"), serve("slurmgate-webhook", "lab"), serve("slurmgate-webhook", "default"), serve("nobody")
	cluster.Apply(t, "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: own, namespace: default}")
	optional(everywhere, true)

	configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "lab", Name: "own"}}
	expect.NoError(t, cluster.Client.Create(t.Context(), configMap))
	optional(everywhere, false)
	optional(here, false)
	optional(elsewhere, true)
	optional(forbidden, true)

	expect.NoError(t, cluster.Client.Delete(t.Context(), configMap))
	optional(everywhere, true)
	optional(here, true)

	// A copy has outlasted its source.
	cluster.Apply(t, "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: slurmgate-accepted-own, namespace: lab}")
	optional(here, false)

	for s, want := range map[*server]bool{everywhere: true, here: true, elsewhere: false} {
		expect.Equal(t, "the Pod mounts the copy", strings.Contains(s.admit("CREATE", "role=login; config=own"), "slurmgate-accepted-own"), want)
	}
}
