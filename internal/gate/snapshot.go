package gate

import (
	"io"
	"io/fs"
	"os"

	"github.com/slurmgate/slurmgate/internal/api"
	"github.com/slurmgate/slurmgate/internal/slurm/conf"
)

// snapshot is every file that the gate waits for, at one moment.
type snapshot struct {
	// config is nil if the Pod has none.
	config   *conf.Config
	mungeKey []byte
	warnings []string
	// reason is why the files of subject are not ready.
	subject api.Subject
	reason  api.Reason
	// files has every path that was tried, and what was there: nil for nothing.
	files map[string]fs.FileInfo
}

// ready is the Reason of files that are as they should be.
var ready api.Reason

func unreadable(err error) api.Reason {
	return api.Reason{Cause: api.Unreadable, Message: err.Error()}
}

// read stops at the first thing that is not ready.
func read(o options) *snapshot {
	s := &snapshot{files: map[string]fs.FileInfo{}}
	for _, step := range []struct {
		subject api.Subject
		path    string
		read    func(options) api.Reason
	}{
		{api.Config, o.Config, s.readConfig},
		{api.Munge, o.MungeSecret, s.readMungeKey},
		{api.AuthKey, o.AuthSecret, s.readAuthKey},
		{api.Facts, o.NodeFacts, s.readFacts},
	} {
		if step.path != "" && s.reason == ready {
			s.subject, s.reason = step.subject, step.read(o)
		}
	}
	return s
}

// note records a file's state. Call it before the file is read, so that no later change is missed.
func (s *snapshot) note(path string) {
	if _, noted := s.files[path]; !noted {
		s.files[path], _ = os.Stat(path)
	}
}

func (s *snapshot) open(path string) (io.ReadCloser, error) {
	s.note(path)
	return conf.OpenFile(path)
}

// head returns a file's first bytes.
func (s *snapshot) head(path string, limit int64) ([]byte, error) {
	file, err := s.open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

// stale reports whether any of the files has changed. It costs a stat each,
// and unlike inotify it works on network file systems.
func (s *snapshot) stale() bool {
	for path, then := range s.files {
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
