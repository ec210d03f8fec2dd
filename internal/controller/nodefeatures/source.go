package nodefeatures

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"

	"github.com/slurmgate/slurmgate/internal/nodelabels"
)

// sourceID names a source in objects, logs and metrics. It is a valid label value.
type sourceID string

// kind returns the first word, which sources of one sort share.
func (id sourceID) kind() string {
	kind, _, _ := strings.Cut(string(id), "-")
	return kind
}

// byNode maps the names of Nodes to what one source gives each.
type byNode map[string]nodelabels.Properties

// describer is a source's reading of its input. It is a pure function of the
// Nodes, and of what every source has published so far.
type describer func(nodes []*corev1.Node, published publications) byNode

// source is one kind of knowledge. Each has NodeFeature objects of its own, and
// leaves them alone until it has read its input. That is why a restart removes
// nothing, even while that input is broken or out of reach.
type source struct {
	id sourceID
	// follow calls accept or reject for each state of the input, until ctx ends.
	follow func(ctx context.Context, s *source)

	log     logr.Logger
	changed func()

	mu       sync.Mutex
	describe describer
	// goodUntil is when the input was last known to be good; zero while it is.
	goodUntil time.Time
	fault     string
}

func (s *source) start(ctx context.Context, log logr.Logger, changed func()) {
	s.log, s.changed = log.WithValues("source", s.id), changed
	s.mu.Lock()
	defer s.mu.Unlock()
	s.goodUntil = time.Now()
	go s.follow(ctx, s)
}

func (s *source) accept(describe describer) {
	s.mu.Lock()
	if s.describe == nil || s.fault != "" {
		s.log.Info("the input is good")
	}
	s.describe, s.goodUntil, s.fault = describe, time.Time{}, ""
	s.mu.Unlock()
	s.changed()
}

// reject keeps the last good reading, which is known to have held until the given time.
func (s *source) reject(err error, heldUntil time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.goodUntil.IsZero() {
		s.goodUntil = heldUntil
	}
	if fault := err.Error(); fault != s.fault {
		s.fault = fault
		s.log.Error(err, "leaving the labels as they are")
	}
}

// reading returns the last good one; nil if there has been none.
func (s *source) reading() describer {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.describe
}

func (s *source) staleSeconds() float64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.goodUntil.IsZero() {
		return 0
	}
	return time.Since(s.goodUntil).Seconds()
}
