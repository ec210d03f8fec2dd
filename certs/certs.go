// Package certs loads the serving certificate that the manifests beside it ask
// cert-manager for, and follows its renewals.
package certs

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"path/filepath"
	"time"

	"github.com/go-logr/logr"

	"github.com/slurmgate/slurmgate/internal/reload"
)

// Pair is the last good certificate and key in a directory. controller-runtime's
// watcher would do, but it cannot start before the files exist.
type Pair struct {
	dir   string
	log   logr.Logger
	files *reload.Files[tls.Certificate]
	// logged is the last error in the log.
	logged string
}

// Load reads tls.crt and tls.key in dir, as a mounted Secret of cert-manager
// has them. If they are not there yet, Check says so.
func Load(dir string, log logr.Logger) *Pair {
	certFile, keyFile := filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key")
	p := &Pair{dir: dir, log: log, files: reload.New(func(read reload.ReadFunc) (*tls.Certificate, error) {
		certificate, certErr := read(certFile)
		key, keyErr := read(keyFile)
		loaded, err := tls.X509KeyPair(certificate, key)
		if err == nil {
			log.Info("loaded a serving certificate", "notAfter", loaded.Leaf.NotAfter)
		}
		return &loaded, cmp.Or(certErr, keyErr, err)
	}, certFile, keyFile)}
	p.logProblem()
	return p
}

// logProblem logs each problem once. A probe's Event shows only the status code, so the log has to say why.
func (p *Pair) logProblem() {
	_, loadErr := p.files.Current()
	err := cmp.Or(p.Check(time.Now()), loadErr)
	if err != nil && err.Error() != p.logged {
		p.log.Error(err, "the serving certificate needs attention")
	}
	p.logged = fmt.Sprint(err)
}

// Follow loads each new pair until ctx ends. A broken one leaves the last in use.
func (p *Pair) Follow(ctx context.Context) { p.files.Follow(ctx, func(bool) { p.logProblem() }) }

// GetCertificate is for the field of that name in a tls.Config.
func (p *Pair) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	certificate, err := p.files.Current()
	if certificate == nil {
		return nil, fmt.Errorf("there is no serving certificate in %s; is cert-manager running? (%w)", p.dir, err)
	}
	return certificate, nil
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
