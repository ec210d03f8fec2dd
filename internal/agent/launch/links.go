package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Links is the directory in which the slurmd of run-slurmd and its jobs find their configuration.
// slurmd looks for gres.conf only beside slurm.conf, so the directory has a gres.conf with the Pod's own GPUs,
// and a link to each of the user's other files.
type Links struct {
	dir string
	// checked has both gres.conf files as Refresh last compared them.
	checked [2]string
}

// LinksIn returns the directory of a Launcher with this Dir.
func LinksIn(launchDir string) *Links { return &Links{dir: filepath.Join(launchDir, "conf")} }

// optionalFiles are those that slurmd looks for beside slurm.conf. They get a link even if they do not exist yet.
var optionalFiles = []string{
	"acct_gather.conf", "cgroup.conf", "cli_filter.lua", "helpers.conf", "job_container.conf", "mpi.conf", "namespace.yaml",
	"oci.conf", "plugstack.conf", "slurm.jwks", "slurm.key", "topology.conf", "topology.yaml",
}

// create returns the link to slurmConf. The jobs of an earlier slurmd may be reading the directory.
func (l *Links) create(slurmConf, gpuLines string) (string, error) {
	// Anybody may write to an emptyDir, and a job must not change what slurmd reads. Only root has jobs of other users.
	_ = os.Chmod(filepath.Dir(l.dir), 0o755) //nolint:gosec // It is a directory.
	link := filepath.Join(l.dir, filepath.Base(slurmConf))
	if target, _ := os.Readlink(link); target != slurmConf {
		if err := errors.Join(os.RemoveAll(l.dir), os.Mkdir(l.dir, 0o755)); err != nil { //nolint:gosec // Jobs read the configuration.
			return "", err
		}
	}
	from := filepath.Dir(slurmConf)
	users, err := readGres(from)
	if err != nil {
		return "", err
	}
	return link, errors.Join(l.link(from), l.writeGres(mergeGres(gpuLines, users)))
}

// Refresh follows the user's files, if slurmConf is one of the links. It reports whether it has replaced gres.conf.
//
// A new link need not be in time: Slurm waits for a minute for an included file that it does not find.
func (l *Links) Refresh(slurmConf string) (replaced bool, err error) {
	if filepath.Dir(slurmConf) != l.dir {
		return false, nil
	}
	target, err := os.Readlink(slurmConf)
	if err != nil {
		return false, err
	}
	from := filepath.Dir(target)
	users, usersErr := readGres(from)
	own, ownErr := readGres(l.dir)
	if err := errors.Join(l.link(from), usersErr, ownErr); err != nil || l.checked == [2]string{users, own} {
		return false, err
	}
	wanted := mergeGres(own, users)
	if wanted != own {
		if err := l.writeGres(wanted); err != nil {
			return false, err
		}
	}
	l.checked = [2]string{users, wanted}
	return wanted != own, nil
}

// link adds the links that are missing. A link to a file that is gone stays, since Slurm takes it for no file.
func (l *Links) link(from string) error {
	wanted, fromErr := namesIn(from)
	present, err := namesIn(l.dir)
	if err := errors.Join(fromErr, err); err != nil {
		return err
	}
	for _, name := range slices.Concat(wanted, optionalFiles) {
		// The kubelet keeps its own files under names that start with two dots, and renames them at each edit.
		if _, has := slices.BinarySearch(present, name); has || name == gresConf || strings.HasPrefix(name, "..") {
			continue
		}
		if err := os.Symlink(filepath.Join(from, name), filepath.Join(l.dir, name)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// namesIn returns them in order.
func namesIn(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}

// writeGres replaces the file in one step, so that slurmd never finds half of it.
func (l *Links) writeGres(content string) error {
	temporary := filepath.Join(l.dir, fmt.Sprint("..", gresConf, os.Getpid()))
	if err := os.WriteFile(temporary, []byte(content), 0o644); err != nil { //nolint:gosec // Jobs read it.
		return err
	}
	return os.Rename(temporary, filepath.Join(l.dir, gresConf))
}
