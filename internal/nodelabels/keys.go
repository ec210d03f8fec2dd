package nodelabels

import (
	"encoding/binary"
	"hash/maphash"
	"slices"
	"strings"

	k8slabels "k8s.io/apimachinery/pkg/labels"

	"github.com/slurmgate/slurmgate/internal/api/labels"
)

// partitionDomain is in the key of every partition label.
const partitionDomain = "partition." + labels.Prefix

// ClusterPrefix returns what begins the partition labels of a cluster, like "lab.". It is empty for no name.
func ClusterPrefix(cluster string) string {
	prefix, _ := CutClusterPrefix(string(labels.Partition(cluster, "")))
	return prefix
}

// CutClusterPrefix returns the ClusterPrefix in a label's key, and whether the label is that of a partition.
func CutClusterPrefix(key string) (prefix string, isPartition bool) {
	prefix, _, isPartition = strings.Cut(key, partitionDomain)
	return prefix, isPartition
}

// packedKey is no valid key, so no Node has it.
const packedKey = "packed partitions"

// Pack returns a Node's labels in a form that is only for the For methods of this package.
// A partition's label then takes 8 bytes instead of 100, and a Node may have thousands.
func Pack(all map[string]string) map[string]string {
	packed := map[string]string{}
	var hashes []uint64
	for key, value := range all {
		if _, isPartition := CutClusterPrefix(key); isPartition && value == labels.True {
			hashes = append(hashes, maphash.String(seed, key))
		} else {
			packed[key] = value
		}
	}
	if len(hashes) > 0 {
		slices.Sort(hashes)
		content, _ := binary.Append(nil, binary.BigEndian, hashes) // Integers always encode.
		packed[packedKey] = string(content)
	}
	return packed
}

// selectable lets a label selector read labels, packed or not.
type selectable struct{ k8slabels.Set }

func (s selectable) Lookup(key string) (string, bool) {
	if _, isPartition := CutClusterPrefix(key); isPartition {
		hash := binary.BigEndian.AppendUint64(nil, maphash.String(seed, key))
		if strings.Contains(s.Set[packedKey], string(hash)) {
			return labels.True, true
		}
	}
	return s.Set.Lookup(key)
}

func (s selectable) Has(key string) bool {
	_, has := s.Lookup(key)
	return has
}

func (s selectable) Get(key string) string {
	value, _ := s.Lookup(key)
	return value
}

// isBoolean reports whether slurmgate reads a label as set only if its value is "true".
func isBoolean(key labels.Key) bool {
	_, isPartition := CutClusterPrefix(string(key))
	return isPartition || slices.Contains([]labels.Key{labels.GPUPresent, labels.GPUMIG, labels.GPUVirtual}, key) ||
		strings.HasPrefix(string(key), string(labels.Feature(""))) ||
		slices.ContainsFunc(labels.StorageKinds, func(kind labels.StorageKind) bool { return kind.Key() == key }) ||
		slices.ContainsFunc(labels.NetworkKinds, func(kind labels.NetworkKind) bool { return kind.Key() == key })
}
