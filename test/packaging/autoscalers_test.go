package packaging

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/slurmgate/slurmgate/test/expect"
)

// Cluster Autoscaler removes no Node while a Pod there has local storage, unless the Pod is a DaemonSet's.
func TestNoServerHasLocalStorage(t *testing.T) {
	manifests, err := render(t, "pools: {enabled: true, nodes: ['0:1:a']}")
	expect.NoError(t, err)
	servers := 0
	for document := range strings.SplitSeq(manifests, "\n---\n") {
		if !strings.Contains(document, "\nkind: Deployment\n") {
			continue
		}
		var server appsv1.Deployment
		expect.NoError(t, yaml.Unmarshal([]byte(document), &server))
		servers++
		for _, volume := range server.Spec.Template.Spec.Volumes {
			local := volume.HostPath != nil || volume.EmptyDir != nil && volume.EmptyDir.Medium != corev1.StorageMediumMemory
			expect.Equal(t, server.Name+"'s volume "+volume.Name+" is local", local, false)
		}
	}
	expect.Equal(t, "the servers", servers, 3)
}
