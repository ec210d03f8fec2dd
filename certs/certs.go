// Package certs loads the serving certificate that the manifests beside it ask
// cert-manager for, and follows its renewals.
package certs

import (
	"context"
	"crypto/tls"
	"fmt"
	"path/filepath"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/certwatcher"
)

// Pair is a certificate and its key.
type Pair struct{ watcher *certwatcher.CertWatcher }

// Load reads tls.crt and tls.key in dir, as a mounted Secret of cert-manager has them.
func Load(dir string) (*Pair, error) {
	watcher, err := certwatcher.New(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
	if err != nil {
		return nil, fmt.Errorf("no serving certificate in %s: %w", dir, err)
	}
	return &Pair{watcher}, nil
}

// Follow takes up each new pair until ctx ends. A broken one leaves the last in use.
func (p *Pair) Follow(ctx context.Context) error { return p.watcher.Start(ctx) }

// GetCertificate is for the field of that name in a tls.Config.
func (p *Pair) GetCertificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	return p.watcher.GetCertificate(hello)
}

// Check returns an error if clients would refuse the certificate for its dates.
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
