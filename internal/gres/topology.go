package gres

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/internal/slurm"
)

const (
	// topologyRoot names the topology of a topology.conf, and the one switch that the file must have.
	topologyRoot = "default:root"
	// noSwitch is the leaf of the Nodes without labels: under topology/tree, a node on no switch gets no jobs.
	noSwitch = "unlabelled"
	// maxTiers is below the depth at which slurmctld takes a tree for a loop.
	maxTiers = 16
)

// topologyLabels are the known sets of label keys, each from the top of the network to the leaf. The first that a Node has is used.
var topologyLabels = [][]string{
	tiers("fabric.topograph.run/tier-"),
	prefixed("network.topology.nvidia.com/", "core", "spine", "leaf"),
	prefixed("topology.k8s.aws/network-node-layer-", "1", "2", "3", "4"),
	// gce-topology-host is left out: it would give most GPU nodes a leaf each.
	prefixed("cloud.google.com/gce-topology-", "block", "subblock"),
	prefixed("oci.oraclecloud.com/host.", "network_block_id", "rack_id"),
	tiers("topology.nebius.com/tier-"),
}

func prefixed(prefix string, names ...string) (keys []string) {
	for _, name := range names {
		keys = append(keys, prefix+name)
	}
	return keys
}

// tiers returns numbered keys, of which 0 is the leaf.
func tiers(prefix string) (keys []string) {
	for tier := maxTiers - 1; tier >= 0; tier-- {
		keys = append(keys, fmt.Sprint(prefix, tier))
	}
	return keys
}

// ParseTopologyLabels checks an admin's label keys.
func ParseTopologyLabels(values []string) ([]string, error) {
	keys := slurm.SplitList(strings.Join(values, ","))
	if len(keys) > maxTiers {
		return nil, fmt.Errorf("there are %d label keys, and the limit is %d", len(keys), maxTiers)
	}
	for i, key := range keys {
		if len(content.IsLabelKey(key)) > 0 {
			return nil, fmt.Errorf("%.80q is not a label's key; write it like example.com/rack", key)
		}
		if slices.Contains(keys[:i], key) {
			return nil, fmt.Errorf("%s is listed twice", key)
		}
	}
	return keys, nil
}

// topology returns the value of Slurm's Topology=.
func (l nodeLabels) topology(own []string) string {
	sets := topologyLabels
	if len(own) > 0 {
		sets = [][]string{own}
	}
	for _, keys := range sets {
		if path := l.switches("tier", keys); path != "" {
			return topologyRoot + path
		}
	}
	if path := l.switches("zone", []string{corev1.LabelTopologyZone}); path != "" {
		return topologyRoot + path
	}
	return topologyRoot + ":" + noSwitch
}

// switches returns ":SPINE:LEAF" for those of the keys that the Node has. Slurm finds a switch by its name alone, and a
// switch holds either nodes or switches. So a name also depends on its tier, on all above it, and on being the last.
func (l nodeLabels) switches(kind string, keys []string) (path string) {
	for i, key := range keys {
		if value := l[key]; value != "" {
			isLeaf := !slices.ContainsFunc(keys[i+1:], func(lower string) bool { return l[lower] != "" })
			path += ":" + switchName(value, fmt.Sprintln(path, kind, len(keys)-1-i, isLeaf, value))
		}
	}
	return path
}

// switchName ends in letters, because Slurm reads switches as a hostlist, where a long number at the end overflows.
func switchName(value, identity string) string {
	const readable, letters = 54, 8
	sum := sha256.Sum256([]byte(identity))
	for i := range letters {
		sum[i] = 'a' + sum[i]%26
	}
	return labels.Value(labels.Value(value[:min(len(value), readable)]) + "-" + string(sum[:letters]))
}
