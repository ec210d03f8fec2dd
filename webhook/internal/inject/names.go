package inject

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/api"
)

// mostSearches leaves room, below Kubernetes' 32, for the domains of the cluster and of the Node.
const mostSearches = 20

// addSearchDomain lets the Pod find the namespace's other Slurm Pods by their bare names, which the relay keeps in one Service.
func addSearchDomain(in *Input, plan *Plan) error {
	spec := &in.Pod.Spec
	own := cmp.Or(spec.DNSConfig, &corev1.PodDNSConfig{}).Searches
	domain := api.HostsService + "." + in.Namespace + ".svc." + cmp.Or(in.ClusterDomain, "cluster.local")
	switch policy := cmp.Or(spec.DNSPolicy, corev1.DNSClusterFirst); {
	case policy != corev1.DNSClusterFirstWithHostNet && (policy != corev1.DNSClusterFirst || spec.HostNetwork):
		// It does not ask the cluster's DNS.
	case in.anywhere:
		// A guess could lead it to the controller of another Slurm cluster.
	case in.Unrelayed && len(own) == 0 && in.Owner != "":
		plan.warn("the relay does not serve this namespace, so there is no Service %s, and Slurm Pods do not find each other by name; add it to --relay-namespaces", api.HostsService)
	case !in.Unrelayed && len(own) < mostSearches && !slices.Contains(own, domain):
		plan.SearchDomain = domain
	}
	return nil
}
