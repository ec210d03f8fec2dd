// Package progress logs what the gate or the agent is waiting for, and ends a wait at its time limit.
package progress

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
)

// Log remembers the last thing that a command waited for.
type Log struct {
	*log.Logger

	mu   sync.Mutex
	last string
}

// Waiting logs why the command waits for subject, unless that is what it logged last.
func (l *Log) Waiting(subject api.Subject, reason api.Reason) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if line := (api.Wait{For: subject, Reason: reason}).String(); line != l.last {
		l.last = line
		l.Print(line)
	}
}

// Within returns the result of work, or after timeout what it was waiting for. Zero is no limit.
func (l *Log) Within(ctx context.Context, timeout time.Duration, work func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var limit <-chan time.Time
	if timeout > 0 {
		limit = time.After(timeout)
	}
	done := make(chan error, 1)
	go func() { done <- work(ctx) }()
	select {
	case err := <-done:
		return err
	case <-limit:
		l.mu.Lock()
		defer l.mu.Unlock()
		return fmt.Errorf("gave up after %v %s", timeout, cmp.Or(l.last, "waiting for a first answer"))
	}
}

// Pause returns after a time, or as soon as ctx ends.
func Pause(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}
