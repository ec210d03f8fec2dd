package gate

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/slurmgate/slurmgate/internal/api"
)

// progress tells what a command is waiting for.
type progress struct {
	logger *log.Logger

	mu     sync.Mutex
	reason string
}

// because returns a function that logs why the command waits for subject, once per reason.
func (p *progress) because(subject api.Subject) func(detail string) {
	return func(detail string) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if reason := api.WaitingFor + string(subject) + ": " + detail; reason != p.reason {
			p.reason = reason
			p.logger.Print(reason)
		}
	}
}

// within returns the result of work, or after timeout what it was waiting for. Zero is no limit.
func (p *progress) within(ctx context.Context, timeout time.Duration, work func(context.Context) error) error {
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
		p.mu.Lock()
		defer p.mu.Unlock()
		return fmt.Errorf("gave up after %v %s", timeout, cmp.Or(p.reason, "waiting for a first answer"))
	}
}

// pause returns after a time, or as soon as ctx ends.
func pause(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}
