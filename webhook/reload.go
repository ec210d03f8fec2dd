package webhook

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
)

// reloadInterval is how often the files are read. Reading them, unlike inotify,
// does not care how they were replaced: in place, by rename, or by the kubelet's links.
const reloadInterval = 250 * time.Millisecond

// liveConfig is the last good content of the configuration's files.
type liveConfig struct {
	path    string
	current atomic.Pointer[Config]
	// applied is the last snapshot that was acted on, good or not.
	applied snapshot
}

func (l *liveConfig) apply(s snapshot) error {
	l.applied = s
	config, err := s.parse()
	if err == nil {
		l.current.Store(config)
	}
	return err
}

// follow applies each change until ctx ends, and reports its result.
func (l *liveConfig) follow(ctx context.Context, log logr.Logger, report func(error)) {
	ticker := time.NewTicker(reloadInterval)
	defer ticker.Stop()
	for previous := l.applied; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		// Half a file can be valid too, so a change must stand for two readings.
		now := readSnapshot(l.path)
		if now == previous && now != l.applied {
			err := l.apply(now)
			if report(err); err != nil {
				log.Error(err, "keeping the last good configuration")
			} else {
				log.Info("reloaded the configuration", "path", l.path)
			}
		}
		previous = now
	}
}
