package guard

import (
	"io/fs"
	"path/filepath"
	"syscall"
	"time"

	"github.com/slurmgate/slurmgate/internal/agent/process"
)

// mostFiles bounds the time that a look at the files takes.
const mostFiles = 100_000

// file is one in /dev/shm or the like. It holds memory until it is removed.
type file struct {
	path    string
	size    int64
	owner   process.User
	changed time.Time
}

func (g *Guard) listFiles() (files []file) {
	seen := 0
	for _, dir := range g.Mounts {
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error { // What cannot be read is left out.
			if seen++; seen > mostFiles {
				return fs.SkipAll
			}
			var info syscall.Stat_t
			if err == nil && entry.Type().IsRegular() && syscall.Lstat(path, &info) == nil && info.Blocks > 0 {
				files = append(files, file{path, info.Blocks * 512, process.User{UID: int(info.Uid), GID: int(info.Gid)}, time.Unix(info.Ctim.Unix())})
			}
			return nil
		})
	}
	return files
}

// sortFiles gives each job its files, and returns a holder for each user whose ended jobs have left some.
//
// The kernel does not say who wrote a file. It goes to the job that has it open, or else to the
// job of its owner that was there when it was last changed. Among several, that is the one that has written most.
func (g *Guard) sortFiles(jobs []*holder) (leftovers []*holder) {
	opener, written := map[string]*holder{}, map[*holder]int64{}
	for _, h := range jobs {
		h.user.Do(func() {
			for _, p := range h.processes {
				written[h] += g.Proc.Written(p.PID)
				for _, path := range g.Proc.Files(p.PID) {
					opener[path] = h
				}
			}
		})
	}
	left := map[int]*holder{}
	for _, f := range g.listFiles() {
		writer := opener[f.path]
		if writer == nil {
			for _, h := range jobs {
				if h.user.UID == f.owner.UID && h.job.since.Before(f.changed) && (writer == nil || written[h] > written[writer]) {
					writer = h
				}
			}
		}
		if writer == nil && g.hadJob(f.owner.UID) {
			if left[f.owner.UID] == nil {
				left[f.owner.UID] = &holder{user: f.owner}
				leftovers = append(leftovers, left[f.owner.UID])
			}
			writer = left[f.owner.UID]
		}
		if writer != nil {
			writer.files = append(writer.files, f)
		}
	}
	return leftovers
}

// hadJob is false for root and for the users of the Pod's other containers, whose files are not the guard's to remove.
func (g *Guard) hadJob(uid int) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.users[uid]
}
