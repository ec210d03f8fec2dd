package gate

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/slurmgate/slurmgate/internal/slurm/conf"
)

// reading is slurm.conf and its ready file at one moment.
type reading struct {
	config *conf.Config
	// problem is why the configuration is not ready; empty if it is.
	problem string
	// files has every path that was tried, and what was there: nil for nothing.
	files map[string]fs.FileInfo
}

// readConfig reads the slurm.conf at path. With no path there is nothing to wait for.
func readConfig(path string, mounts view) reading {
	r := reading{files: map[string]fs.FileInfo{}}
	if path == "" {
		return r
	}
	main := mounts.there(path)
	r.config = conf.Parse(main, func(wanted string) (io.ReadCloser, error) {
		if wanted == main {
			return r.open(path)
		}
		if here, ok := mounts.here(wanted); ok {
			return r.open(here)
		}
		return nil, conf.ErrOutOfSight
	})
	r.problem = r.checkReadyFile(filepath.Join(filepath.Dir(path), "ready"))
	if mounted, ok := mounts.here(filepath.Join(filepath.Dir(main), "ready")); ok && r.problem == "" {
		r.problem = r.checkReadyFile(mounted)
	}
	if errs := r.config.Errors; r.problem == "" && len(errs) > 0 {
		r.problem = errs[0].String()
		if len(errs) > 1 {
			r.problem += fmt.Sprintf(" (and %d more)", len(errs)-1)
		}
	}
	return r
}

// open notes the file's state before it is read, so that no later change is missed.
func (r reading) open(path string) (io.ReadCloser, error) {
	if _, noted := r.files[path]; !noted {
		r.files[path], _ = os.Stat(path)
	}
	return conf.OpenFile(path)
}

func (r reading) checkReadyFile(path string) (problem string) {
	file, err := r.open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return ""
	}
	if err != nil {
		return err.Error()
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, 64))
	if err != nil {
		return err.Error()
	}
	if value := strings.TrimSpace(strings.TrimPrefix(string(content), "\ufeff")); !strings.EqualFold(value, "true") {
		return fmt.Sprintf("%s reads %q, not true", path, value)
	}
	return ""
}

// stale reports whether any of the files has changed. It costs a stat each,
// and unlike inotify it works on network file systems.
func (r reading) stale() bool {
	for path, then := range r.files {
		now, _ := os.Stat(path)
		if now == nil && then == nil {
			continue
		}
		if now == nil || then == nil || !os.SameFile(now, then) ||
			now.Size() != then.Size() || now.Mode() != then.Mode() || !now.ModTime().Equal(then.ModTime()) {
			return true
		}
	}
	return false
}
