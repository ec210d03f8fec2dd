package nodefeatures

import (
	"fmt"
	"maps"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/slurmgate/slurmgate/internal/nodelabels"
)

// owners maps each cluster's name to the one source that may use it. A name is
// kept as its nodelabels.ClusterPrefix, since two names can give the same labels.
type owners map[string]sourceID

// ownersIn reads the StatusLease. A name that the admin gave wins over what is recorded.
func (s settings) ownersIn(lease *coordinationv1.Lease) owners {
	o := owners{}
	for _, cluster := range s.clusters {
		recorded := lease.Annotations[clusterAnnotation+string(cluster.id)]
		if cluster.name != "" {
			o[nodelabels.ClusterPrefix(cluster.name)] = cluster.id
		} else if recorded != "" && o[recorded] == "" {
			o[recorded] = cluster.id
		}
	}
	return o
}

// claim gives a source a name in place of its old one, unless the name is another's.
func (o owners) claim(id sourceID, cluster string) error {
	if owner := o[cluster]; owner != "" && owner != id {
		return refusal{reasonConflict, fmt.Errorf("the cluster name %q belongs to %s; change ClusterName, or have the admin set name in the list of clusters",
			strings.TrimSuffix(cluster, "."), owner)}
	}
	maps.DeleteFunc(o, func(_ string, owner sourceID) bool { return owner == id })
	o[cluster] = id
	return nil
}
