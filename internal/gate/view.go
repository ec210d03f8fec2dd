package gate

import (
	"errors"
	"path/filepath"
	"strings"
)

// view translates between the paths of the Slurm container and the gate's own.
// They differ because the gate mounts whole the volumes that the container
// takes single files from: such files never refresh. An empty view is the identity.
type view []mount

type mount struct{ there, here string }

func (v *view) add(text string) error {
	there, here, differs := strings.Cut(text, "=")
	if !differs {
		here = there
	}
	if !filepath.IsAbs(there) || !filepath.IsAbs(here) {
		return errors.New("use absolute paths, like /etc/slurm or /etc/slurm/nodes.conf=/mnt/nodes.conf")
	}
	*v = append(*v, mount{filepath.Clean(there), filepath.Clean(here)})
	return nil
}

// here returns the gate's path for one of the Slurm container, if the gate has it.
func (v view) here(path string) (string, bool) {
	found, longest := path, -1
	for _, m := range v {
		if moved, ok := rebase(path, m.there, m.here); ok && len(m.there) > longest {
			found, longest = moved, len(m.there)
		}
	}
	return found, len(v) == 0 || longest >= 0
}

// there returns the Slurm container's path for one of the gate.
func (v view) there(path string) string {
	for _, m := range v {
		if moved, ok := rebase(path, m.here, m.there); ok {
			return moved
		}
	}
	return path
}

// rebase moves a path that is at or below from to the same place below to.
func rebase(path, from, to string) (string, bool) {
	relative, err := filepath.Rel(from, path)
	return filepath.Join(to, relative), err == nil && filepath.IsLocal(relative)
}
