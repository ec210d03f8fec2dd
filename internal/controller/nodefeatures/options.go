package nodefeatures

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"strings"
	"time"

	k8slabels "k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/slurmgate/slurmgate/internal/kube"
	"github.com/slurmgate/slurmgate/internal/nodelabels"
	"github.com/slurmgate/slurmgate/internal/slurm/rest"
	"github.com/slurmgate/slurmgate/internal/yamldoc"
)

// DefaultStorageSelector finds MinIO's Pods.
const DefaultStorageSelector = "app=minio"

// Options are the flags of slurmgate serve cluster-source, as they were typed.
type Options struct {
	// Namespace holds the NodeFeatures and the lease.
	Namespace string
	// Owner is a ClusterRole, with which all that was published is deleted.
	Owner                         string
	LeaderElect                   bool
	MetricsAddress, HealthAddress string

	NodeConfig, Prefix string

	StorageNamespaces []string
	StorageSelector   string
	Skippy            bool

	Clusters       []Cluster
	UpdateInterval time.Duration
}

// Cluster says where a Slurm cluster's partitions are read.
type Cluster struct {
	// Name replaces Slurm's own ClusterName in labels.
	Name string `json:"name"`
	// SlurmConf is a ConfigMap, as [namespace/]name.
	SlurmConf string `json:"slurmConf"`
	rest.Options
}

// ReadClusters reads a file with a YAML list of clusters. An empty path gives none.
func ReadClusters(path string) (clusters []Cluster, err error) {
	if path == "" {
		return nil, nil
	}
	content, err := os.ReadFile(path) //nolint:gosec // The admin names the file.
	if err != nil {
		return nil, err
	}
	if clusters, err = yamldoc.DecodeSingle[[]Cluster](content); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return clusters, nil
}

// settings are checked Options.
type settings struct {
	Options
	nodeConfig types.NamespacedName
	prefix     nodelabels.Prefix
	selector   k8slabels.Selector
	clusters   []slurmCluster
}

// slurmCluster is a checked Cluster. It has a ConfigMap, a client, or both.
type slurmCluster struct {
	id        sourceID
	name      string
	configMap types.NamespacedName
	client    *rest.Client
}

// Check returns what is wrong with the options, without reading the cluster.
func (o Options) Check() error {
	_, err := o.parse()
	return err
}

func (o Options) parse() (s settings, err error) {
	s.Options = o
	if s.nodeConfig, err = parseConfigMap(o.NodeConfig, o.Namespace); err != nil {
		return s, fmt.Errorf("--node-config: %w", err)
	}
	if s.prefix, err = nodelabels.ParsePrefix(o.Prefix); err != nil {
		return s, fmt.Errorf("--prefix: %w", err)
	}
	if s.StorageNamespaces, err = kube.ParseNamespaces(o.StorageNamespaces); err != nil {
		return s, fmt.Errorf("--storage-namespaces: %w", err)
	}
	if s.selector, err = k8slabels.Parse(o.StorageSelector); err != nil || s.selector.Empty() {
		return s, fmt.Errorf("--storage-selector: %.80q is not a label selector; write it like app=minio", o.StorageSelector)
	}
	if o.UpdateInterval < time.Second {
		return s, fmt.Errorf("--update-interval: %v is less than 1s", o.UpdateInterval)
	}
	for i, each := range o.Clusters {
		cluster, err := each.parse(o.Namespace)
		if err == nil && slices.ContainsFunc(s.clusters, func(other slurmCluster) bool { return other.id == cluster.id }) {
			err = errors.New("it is listed twice")
		}
		if err != nil {
			return s, fmt.Errorf("Slurm cluster %d: %w", i+1, err) //nolint:staticcheck // Slurm is a name.
		}
		s.clusters = append(s.clusters, cluster)
	}
	return s, nil
}

func (c Cluster) parse(namespace string) (parsed slurmCluster, err error) {
	parsed.name = strings.ToLower(strings.TrimSpace(c.Name))
	if parsed.configMap, err = parseConfigMap(c.SlurmConf, namespace); err != nil {
		return parsed, err
	}
	identity := cmp.Or(c.Endpoint, c.Sock)
	if parsed.configMap.Name != "" {
		identity = parsed.configMap.String()
	}
	parsed.id = idOf(partitionsKind, cmp.Or(parsed.name, identity))
	switch {
	case c.Options != rest.Options{}:
		parsed.client, err = rest.NewClient(c.Options)
	case parsed.configMap.Name == "":
		err = errors.New("it needs the ConfigMap of its slurm.conf, or slurmrestd's endpoint or socket")
	}
	return parsed, err
}

// parseConfigMap reads [namespace/]name. Empty text gives the zero name.
func parseConfigMap(text, namespace string) (types.NamespacedName, error) {
	name := types.NamespacedName{Namespace: namespace, Name: strings.TrimSpace(text)}
	if name.Name == "" {
		return types.NamespacedName{}, nil
	}
	if before, after, found := strings.Cut(name.Name, "/"); found {
		name = types.NamespacedName{Namespace: before, Name: after}
	}
	if len(validation.IsDNS1123Label(name.Namespace))+len(validation.IsDNS1123Subdomain(name.Name)) > 0 {
		return name, fmt.Errorf("%.80q is not a ConfigMap; write it like slurm-conf or slurm/slurm-conf", text)
	}
	return name, nil
}

// idOf names one of several sources of a kind. The checksum keeps apart those that cleaning would make alike.
func idOf(kind, identity string) sourceID {
	const longest = 40
	words := strings.FieldsFunc(strings.ToLower(identity), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
	readable := strings.Join(words, "-")
	readable = readable[:min(len(readable), longest)]
	if readable != identity {
		readable += fmt.Sprintf("-%08x", crc32.ChecksumIEEE([]byte(identity)))
	}
	return sourceID(kind + "-" + readable)
}
