package webhook

import (
	"context"
	"os"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
)

// reloadInterval is how often the file is read. Reading it, unlike inotify,
// does not care how it was replaced: in place, by rename, or by the kubelet's links.
const reloadInterval = 250 * time.Millisecond

// liveConfig is the last good content of a configuration file.
type liveConfig struct {
	path    string
	current atomic.Pointer[Config]
	// applied is the last snapshot that was acted on, good or not.
	applied snapshot
}

// snapshot is a file's content, or why there is none.
type snapshot struct{ content, failure string }

func (l *liveConfig) read() snapshot {
	content, err := os.ReadFile(l.path)
	if err != nil {
		return snapshot{failure: err.Error()}
	}
	return snapshot{content: string(content)}
}

// load fails for a bad file: at start-up there is no last good one to keep.
func (l *liveConfig) load() error {
	l.applied = l.read()
	config, err := LoadConfig(l.path)
	if err == nil {
		l.current.Store(config)
	}
	return err
}

// follow reloads the file whenever it changes, until ctx ends.
func (l *liveConfig) follow(ctx context.Context, log logr.Logger) {
	ticker := time.NewTicker(reloadInterval)
	defer ticker.Stop()
	for previous := l.applied; l.path != ""; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		// Half a file can be valid too, so a change must stand for two readings.
		now := l.read()
		if now == previous && now != l.applied {
			if err := l.load(); err != nil {
				log.Error(err, "keeping the last good configuration")
			} else {
				log.Info("reloaded the configuration", "path", l.path)
			}
		}
		previous = now
	}
}
