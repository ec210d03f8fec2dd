package nodefeatures

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/slurmgate/slurmgate/internal/nodelabels"
	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/rest"
)

const partitionsKind = "partitions"

// maxConfBytes is twice what a ConfigMap holds. Only a file that is included over and over gets there.
const maxConfBytes = 2 << 20

// parsing bounds how many clusters are parsed at once, and so the memory for that. A cluster takes one slot at most.
var parsing = make(chan struct{}, 4)

// partitionSource reads one Slurm cluster's partitions.
func (s settings) partitionSource(ctx context.Context, mgr manager.Manager, cluster slurmCluster) (*source, error) {
	partitions := newSource(cluster.id, nodelabels.ClusterQuota(len(s.clusters)))
	partitions.polled = cluster.client != nil
	if cluster.configMap.Name == "" {
		partitions.read = func(ctx context.Context) (reading, error) { return cluster.read(ctx, nil) }
		return partitions, nil
	}
	return partitions, partitions.followConfigMap(ctx, mgr, cluster.configMap, cluster.read)
}

// read asks slurmrestd if the cluster has one. Otherwise a cluster without its ConfigMap has no partitions.
func (c slurmCluster) read(ctx context.Context, all files) (_ reading, err error) {
	var live rest.Snapshot
	if c.client != nil {
		if all == nil && c.configMap.Name != "" {
			return reading{}, errors.New("the ConfigMap " + c.configMap.String() + " does not exist")
		}
		if live, err = c.client.Fetch(ctx); err != nil {
			return reading{}, refusal{reasonSlurmrestd, err}
		}
	}
	parsing <- struct{}{}
	defer func() { <-parsing }()
	file, err := readSlurmConf(all)
	if err != nil {
		return reading{}, err
	}
	layout, err := file.Layout()
	if err == nil && c.client != nil {
		layout, err = combine(live, file, layout)
	}
	if err != nil {
		return reading{}, err
	}
	layout.Cluster = cmp.Or(c.name, layout.Cluster)
	return reading{describe: nodelabels.NewPartitions(layout).For, cluster: nodelabels.ClusterPrefix(layout.Cluster)}, nil
}

// combine adds to the live partitions what only slurm.conf knows.
func combine(live rest.Snapshot, file *conf.Config, inFile slurm.Layout) (slurm.Layout, error) {
	reaches, err := file.Reaches(live.NodeSets)
	if err != nil {
		return slurm.Layout{}, err
	}
	for _, partition := range inFile.Partitions {
		if _, reported := reaches[partition.Name]; !reported {
			reaches[partition.Name] = partition.Reach
		}
	}
	layout := live.Layout
	layout.Cluster, layout.Dynamic = cmp.Or(live.Cluster, inFile.Cluster), live.Dynamic || inFile.Dynamic
	for i, partition := range layout.Partitions {
		layout.Partitions[i].Reach = reaches[partition.Name]
	}
	return layout, nil
}

// readSlurmConf reads the files of a ConfigMap. Where Pods mount it is not known, so an include is the key of its last name.
func readSlurmConf(all files) (*conf.Config, error) {
	if all == nil {
		return &conf.Config{}, nil
	}
	if ready, ok := all["ready"]; ok && !conf.IsReady(ready) {
		return nil, errors.New("its key ready is not true")
	}
	opened := 0
	config := conf.ParseForLabels("slurm.conf", func(name string) (io.ReadCloser, error) {
		content, ok := all[path.Base(name)]
		opened += len(content)
		switch {
		case opened > maxConfBytes:
			return nil, errors.New("slurm.conf and its includes are over 2 MiB, which is the limit")
		case ok:
			return io.NopCloser(bytes.NewReader(content)), nil
		case strings.Contains(name, "/"):
			return nil, conf.ErrNotMounted
		}
		return nil, fs.ErrNotExist
	})
	if len(config.Errors) > 0 {
		return nil, errors.New(config.Errors[0].String())
	}
	return config, nil
}
