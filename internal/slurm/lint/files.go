package lint

import (
	"bytes"
	"io"
	"maps"
	"path"

	"github.com/slurmgate/slurmgate/internal/slurm/conf"
)

// The files that are checked. Slurm looks for the others beside the main one.
const (
	MainFile     = "slurm.conf"
	cgroupConf   = "cgroup.conf"
	gresConf     = "gres.conf"
	topologyConf = "topology.conf"
	topologyYAML = "topology.yaml"
)

// FileNames are the files that Check reads, apart from those that they include. MainFile is the first.
var FileNames = []string{MainFile, cgroupConf, gresConf, topologyConf, topologyYAML}

// Files is the content of a ConfigMap's keys.
type Files map[string][]byte

// Equal reports whether both have the same keys and content.
func (f Files) Equal(other Files) bool { return maps.EqualFunc(f, other, bytes.Equal) }

// Opener returns the OpenFunc for one reading. Where the ConfigMap is mounted is not known, so a
// path is taken for the key of its base name. Any other file may come from another volume.
func (f Files) Opener() conf.OpenFunc {
	// A key is at one path only: nodes.conf may well include /shared/nodes.conf.
	paths := map[string]string{}
	return func(name string) (io.ReadCloser, error) {
		key := path.Base(name)
		content, ok := f[key]
		if first, opened := paths[key]; !ok || opened && first != name {
			return nil, conf.NotMountedError("is not in this ConfigMap")
		}
		paths[key] = name
		return io.NopCloser(bytes.NewReader(content)), nil
	}
}
