// Package certs loads the serving certificate that the manifests beside it ask
// cert-manager for, and follows its renewals.
package certs

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
)

// reloadInterval is how often the files are read. controller-runtime's watcher
// would do, but it cannot start before they exist.
const reloadInterval = time.Second

// Pair is the last good certificate and key in a folder.
type Pair struct {
	dir   string
	log   logr.Logger
	state atomic.Pointer[state]
	// logged is the last fault in the log.
	logged string
}

type state struct {
	// certificate is nil until there has been a good one.
	certificate *tls.Certificate
	// fault is what is wrong with the files now.
	fault error
}

// Load reads tls.crt and tls.key in dir, as a mounted Secret of cert-manager
// has them. If they are not there yet, Check says so.
func Load(dir string, log logr.Logger) *Pair {
	p := &Pair{dir: dir, log: log}
	p.state.Store(&state{})
	p.reload()
	return p
}

func (p *Pair) reload() {
	current := p.state.Load().certificate
	loaded, err := tls.LoadX509KeyPair(filepath.Join(p.dir, "tls.crt"), filepath.Join(p.dir, "tls.key"))
	if err == nil && (current == nil || !bytes.Equal(current.Leaf.Raw, loaded.Leaf.Raw)) {
		current = &loaded
		p.log.Info("loaded a serving certificate", "notAfter", loaded.Leaf.NotAfter)
	}
	p.state.Store(&state{current, err})

	// A probe's event shows only the status code, so the log has to say why.
	fault := cmp.Or(p.Check(time.Now()), err)
	if text := fmt.Sprint(fault); text != p.logged {
		if p.logged = text; fault != nil {
			p.log.Error(fault, "the serving certificate needs attention")
		}
	}
}

// Follow takes up each new pair until ctx ends. A broken one leaves the last in use.
func (p *Pair) Follow(ctx context.Context) {
	for ticks := time.Tick(reloadInterval); ; p.reload() {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

// GetCertificate is for the field of that name in a tls.Config.
func (p *Pair) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	s := p.state.Load()
	if s.certificate == nil {
		return nil, fmt.Errorf("there is no serving certificate in %s; is cert-manager running? (%w)", p.dir, s.fault)
	}
	return s.certificate, nil
}

// Check returns an error if there is no certificate, or clients would refuse it for its dates.
func (p *Pair) Check(now time.Time) error {
	current, err := p.GetCertificate(nil)
	switch {
	case err != nil:
		return err
	case now.After(current.Leaf.NotAfter):
		return fmt.Errorf("the serving certificate expired at %s; is cert-manager running?", current.Leaf.NotAfter.Format(time.RFC3339))
	case now.Before(current.Leaf.NotBefore):
		return fmt.Errorf("the serving certificate is not valid until %s; is this node's clock right?", current.Leaf.NotBefore.Format(time.RFC3339))
	}
	return nil
}
