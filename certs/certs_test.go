package certs_test

import (
	"testing"
	"time"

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
	_, err := certs.Load(dir)
	expect.ErrorContains(t, err, "no serving certificate in "+dir)

	writePair(t, dir, "first")
	pair, err := certs.Load(dir)
	expect.NoError(t, err)
	expect.NoError(t, pair.Check(time.Now()))
	expect.ErrorContains(t, pair.Check(time.Now().AddDate(2, 0, 0)), "expired at")
	expect.ErrorContains(t, pair.Check(time.Now().AddDate(-1, 0, 0)), "not valid until")

	go func() { _ = pair.Follow(t.Context()) }() // A failure shows below.
	writePair(t, dir, "second")
	expect.Eventually(t, "second", func() string {
		current, err := pair.GetCertificate(nil)
		expect.NoError(t, err)
		return current.Leaf.Subject.CommonName
	})
}
