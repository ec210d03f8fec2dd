package gate

import (
	"io"
	"io/fs"
	"os"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
)

// reading is every file that the gate waits for, at one moment.
type reading struct {
	// config is nil if the Pod has none.
	config   *conf.Config
	mungeKey []byte
	warnings []string
	// problem is why the files of subject are not ready; empty if all are.
	subject api.Subject
	problem string
	// files has every path that was tried, and what was there: nil for nothing.
	files map[string]fs.FileInfo
}

// read stops at the first thing that is not ready.
func read(o options) *reading {
	r := &reading{files: map[string]fs.FileInfo{}}
	for _, step := range []struct {
		subject api.Subject
		path    string
		read    func(options) (problem string)
	}{
		{api.Config, o.Config, r.readConfig},
		{api.Munge, o.MungeSecret, r.readMungeKey},
		{api.Facts, o.NodeFacts, r.readFacts},
	} {
		if step.path != "" && r.problem == "" {
			r.subject, r.problem = step.subject, step.read(o)
		}
	}
	return r
}

// note records a file's state. Call it before the file is read, so that no later change is missed.
func (r *reading) note(path string) {
	if _, noted := r.files[path]; !noted {
		r.files[path], _ = os.Stat(path)
	}
}

func (r *reading) open(path string) (io.ReadCloser, error) {
	r.note(path)
	return conf.OpenFile(path)
}

// head returns a file's first bytes.
func (r *reading) head(path string, limit int64) ([]byte, error) {
	file, err := r.open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

// stale reports whether any of the files has changed. It costs a stat each,
// and unlike inotify it works on network file systems.
func (r *reading) stale() bool {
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
