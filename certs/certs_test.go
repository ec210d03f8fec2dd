package certs_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/util/cert"

	"github.com/slurmgate/slurmgate/certs"
	"github.com/slurmgate/slurmgate/test/expect"
)

func writePair(t *testing.T, dir, host string) {
	t.Helper()
	certificate, key, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
	expect.NoError(t, err)
	expect.WriteFile(t, dir+"/tls.crt", string(certificate))
	expect.WriteFile(t, dir+"/tls.key", string(key))
}

func TestAPairIsLoadedCheckedAndFollowed(t *testing.T) {
	dir := t.TempDir()
	var log expect.Buffer
	pair := certs.Load(dir, logr.FromSlogHandler(slog.NewTextHandler(&log, nil)))
	expect.ErrorContains(t, pair.Check(time.Now()), "no serving certificate in "+dir)
	go pair.Follow(t.Context())
	name := func() string {
		current, err := pair.GetCertificate(nil)
		if err != nil {
			return "none"
		}
		return current.Leaf.Subject.CommonName
	}

	writePair(t, dir, "first")
	expect.Eventually(t, "first", name)
	expect.NoError(t, pair.Check(time.Now()))
	expect.ErrorContains(t, pair.Check(time.Now().AddDate(2, 0, 0)), "expired at")
	expect.ErrorContains(t, pair.Check(time.Now().AddDate(-1, 0, 0)), "not valid until")

	expect.WriteFile(t, dir+"/tls.key", "broken")
	expect.Eventually(t, "failed to find any PEM data", log.String)
	expect.Contains(t, name(), "first")
	writePair(t, dir, "second")
	expect.Eventually(t, "second", name)
}
