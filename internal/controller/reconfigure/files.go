package reconfigure

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm/conf"
)

// files are contents, by their path in the controller's container.
type files map[string]string

// digests are the digests of files, by path.
type digests map[string]string

func digestOf(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }

func (f files) digests() digests {
	all := digests{}
	for name, content := range f {
		all[name] = digestOf(content)
	}
	return all
}

// String is one digest for all. Package fmt prints a map in the order of its keys.
func (d digests) String() string { return digestOf(fmt.Sprint(map[string]string(d))) }

// changedFrom returns the paths that are new, different or gone, sorted.
func (d digests) changedFrom(old digests) []string {
	all := slices.AppendSeq(slices.Collect(maps.Keys(d)), maps.Keys(old))
	slices.Sort(all)
	return slices.DeleteFunc(slices.Compact(all), func(name string) bool { return d[name] == old[name] })
}

// opener reads the files as Slurm would. A name in ours that they lack does not exist, and any other comes from elsewhere.
func (f files) opener(ours []string, elsewhere conf.OpenFunc) conf.OpenFunc {
	return func(name string) (io.ReadCloser, error) {
		if content, ok := f[name]; ok {
			return io.NopCloser(strings.NewReader(content)), nil
		}
		if _, removed := slices.BinarySearch(ours, name); removed {
			return nil, fs.ErrNotExist
		}
		return elsewhere(name)
	}
}

// readLocal returns those of the named files that this container has.
func readLocal(names []string) files {
	local := files{}
	for _, name := range names {
		if content, err := os.ReadFile(name); err == nil { //nolint:gosec // The Pod mounts it.
			local[name] = string(content)
		}
	}
	return local
}
