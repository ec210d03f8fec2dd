package gate

import (
	"errors"
	"path/filepath"
	"strings"
)

// mounts translates between the paths of the Slurm container and the gate's own.
// They differ because the gate mounts whole the volumes that the container
// takes single files from: such files never refresh. With no mounts, paths stay as they are.
type mounts []mount

type mount struct{ slurmPath, gatePath string }

func (v *mounts) add(text string) error {
	slurmPath, gatePath, differs := strings.Cut(text, "=")
	if !differs {
		gatePath = slurmPath
	}
	if !filepath.IsAbs(slurmPath) || !filepath.IsAbs(gatePath) {
		return errors.New("use absolute paths, like /etc/slurm or /etc/slurm/nodes.conf=/mnt/nodes.conf")
	}
	*v = append(*v, mount{filepath.Clean(slurmPath), filepath.Clean(gatePath)})
	return nil
}

// toGate returns the gate's path for one of the Slurm container, if the gate has it.
func (v mounts) toGate(path string) (string, bool) {
	found, longest := path, -1
	for _, m := range v {
		if moved, ok := rebase(path, m.slurmPath, m.gatePath); ok && len(m.slurmPath) > longest {
			found, longest = moved, len(m.slurmPath)
		}
	}
	return found, len(v) == 0 || longest >= 0
}

// toSlurm returns the Slurm container's path for one of the gate.
func (v mounts) toSlurm(path string) string {
	for _, m := range v {
		if moved, ok := rebase(path, m.gatePath, m.slurmPath); ok {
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
