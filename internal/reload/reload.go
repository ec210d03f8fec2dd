// Package reload follows files that change under a running process. It reads
// them at an interval, which unlike inotify does not care how they were
// replaced: in place, by rename, or by the kubelet's links.
package reload

import (
	"context"
	"fmt"
	"maps"
	"os"
	"sync/atomic"
	"time"
)

const interval = 250 * time.Millisecond

// ReadFunc is like os.ReadFile.
type ReadFunc func(path string) ([]byte, error)

// Files holds the last good value that was loaded from some files.
type Files[T any] struct {
	paths []string
	load  func(ReadFunc) (*T, error)
	state atomic.Pointer[state[T]]
	// loaded is the last snapshot that was loaded, good or not, and seen the last that was read.
	loaded, seen snapshot
}

type state[T any] struct {
	value *T
	err   error
}

// New loads the files at paths, which are all that load may read.
func New[T any](load func(ReadFunc) (*T, error), paths ...string) *Files[T] {
	f := &Files[T]{paths: paths, load: load, seen: read(paths)}
	f.state.Store(&state[T]{})
	f.loadSeen()
	return f
}

// Current returns the last good value, nil if there has been none, and what is wrong with the files now.
func (f *Files[T]) Current() (*T, error) {
	s := f.state.Load()
	return s.value, s.err
}

// Poll loads the files if they have changed, and reports whether they have. Only one goroutine may poll.
func (f *Files[T]) Poll() (changed bool) {
	before := f.seen
	f.seen = read(f.paths)
	// Half a file can be valid too, so a change must last for two polls.
	if !f.seen.equal(before) || f.seen.equal(f.loaded) {
		return false
	}
	f.loadSeen()
	return true
}

// Follow polls until ctx ends, and passes on each result.
func (f *Files[T]) Follow(ctx context.Context, polled func(changed bool)) {
	for ticks := time.Tick(interval); ; polled(f.Poll()) {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

func (f *Files[T]) loadSeen() {
	f.loaded = f.seen
	value, err := f.load(func(path string) ([]byte, error) { return []byte(f.seen[path].content), f.seen[path].err })
	if err != nil {
		value, _ = f.Current()
	}
	f.state.Store(&state[T]{value, err})
}

type snapshot map[string]file

type file struct {
	content string
	err     error
}

func read(paths []string) snapshot {
	s := snapshot{}
	for _, path := range paths {
		content, err := os.ReadFile(path) //nolint:gosec // The admin names the file.
		s[path] = file{string(content), err}
	}
	return s
}

func (s snapshot) equal(other snapshot) bool {
	return maps.EqualFunc(s, other, func(a, b file) bool { return a.content == b.content && fmt.Sprint(a.err) == fmt.Sprint(b.err) })
}
