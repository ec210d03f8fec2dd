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
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/slurm"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
	"github.com/slurmgate/slurmgate/internal/slurm/rest"
)

// partitionSource publishes one Slurm cluster's partitions.
func partitionSource(a api, cluster slurmCluster, interval time.Duration) *source {
	follow := func(ctx context.Context, s *source) { cluster.poll(ctx, s, a, interval) }
	if cluster.client == nil {
		follow = func(ctx context.Context, s *source) { cluster.followFile(ctx, s, a) }
	}
	return &source{id: cluster.id, follow: follow}
}

func (c slurmCluster) accept(s *source, layout slurm.Layout) {
	layout.Cluster = cmp.Or(c.name, layout.Cluster)
	s.accept(describePartitions(layout))
}

// followFile is for a cluster with no slurmrestd. Without its ConfigMap it has no partitions.
func (c slurmCluster) followFile(ctx context.Context, s *source, a api) {
	a.followConfigMap(ctx, c.configMap, func(configMap *corev1.ConfigMap) error {
		if configMap == nil {
			c.accept(s, slurm.Layout{})
			return nil
		}
		file, err := readSlurmConf(filesOf(configMap))
		if err == nil {
			c.accept(s, file.layout)
		}
		return err
	}, func(err error) { s.reject(err, time.Now()) })
}

// poll asks slurmrestd at each interval, and whenever slurm.conf changes.
func (c slurmCluster) poll(ctx context.Context, s *source, a api, interval time.Duration) {
	type update struct {
		file *slurmConf
		err  error
	}
	updates := make(chan update)
	send := func(u update) {
		select {
		case updates <- u:
		case <-ctx.Done():
		}
	}
	var latest update
	if c.configMap.Name != "" {
		go a.followConfigMap(ctx, c.configMap, func(configMap *corev1.ConfigMap) error {
			file, err := readSlurmConf(filesOf(configMap))
			if err == nil {
				send(update{file: file})
			}
			return err
		}, func(err error) { send(update{err: err}) })
		latest.err = errors.New("slurm.conf has not been read yet")
	}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	lastGood := time.Now()
	for due := latest.err == nil; ; due = true {
		if due {
			var snapshot rest.Snapshot
			err := latest.err
			if err == nil {
				snapshot, err = c.client.Fetch(ctx)
			}
			if err == nil {
				lastGood = time.Now()
				c.accept(s, combine(snapshot, latest.file))
			} else if ctx.Err() == nil {
				s.reject(err, lastGood)
			}
		}
		select {
		case <-ctx.Done():
			return
		case latest = <-updates:
		case <-ticker.C:
		}
	}
}

// combine adds to the live partitions what only slurm.conf knows. file is nil if there is none.
func combine(live rest.Snapshot, file *slurmConf) slurm.Layout {
	if file == nil {
		file = &slurmConf{Config: &conf.Config{}}
	}
	inFile := map[string]slurm.Reach{}
	for _, partition := range file.layout.Partitions {
		inFile[partition.Name] = partition.Reach
	}
	layout := live.Layout
	layout.Cluster, layout.Dynamic = cmp.Or(live.Cluster, file.Cluster), live.Dynamic || file.layout.Dynamic
	for i := range layout.Partitions {
		p := &layout.Partitions[i]
		if nodeSets, told := live.NodeSets[p.Name]; told {
			p.Reach = file.ReachOf(nodeSets)
		} else {
			p.Reach = inFile[p.Name]
		}
	}
	return layout
}

// slurmConf is a good slurm.conf.
type slurmConf struct {
	*conf.Config
	layout slurm.Layout
}

// readSlurmConf reads the files of a ConfigMap. Where Pods mount it is not known, so an include is the key of its last name.
func readSlurmConf(files map[string][]byte) (*slurmConf, error) {
	const main = "slurm.conf"
	if ready, ok := files["ready"]; ok && !conf.IsReady(ready) {
		return nil, errors.New("its key ready is not true")
	}
	config := conf.ParseWithAddresses(main, func(name string) (io.ReadCloser, error) {
		content, ok := files[path.Base(name)]
		switch {
		case ok:
			return io.NopCloser(bytes.NewReader(content)), nil
		case strings.Contains(name, "/"):
			return nil, conf.ErrOutOfSight
		}
		return nil, fs.ErrNotExist
	})
	if len(config.Errors) > 0 {
		return nil, errors.New(config.Errors[0].String())
	}
	layout, err := config.Layout()
	return &slurmConf{config, layout}, err
}
