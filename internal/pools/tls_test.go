package pools_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"testing"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"k8s.io/client-go/util/keyutil"

	"github.com/slurmgate/slurmgate/internal/pools"
	pb "github.com/slurmgate/slurmgate/internal/pools/externalgrpc"
	"github.com/slurmgate/slurmgate/test/expect"
)

// issue returns a certificate for a use, or with no issuer a CA.
func issue(t *testing.T, issuer *tls.Certificate, uses ...x509.ExtKeyUsage) *tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	expect.NoError(t, err)
	own := &x509.Certificate{DNSNames: []string{"pools"}, NotAfter: time.Now().AddDate(1, 0, 0), ExtKeyUsage: uses, IsCA: issuer == nil, BasicConstraintsValid: true}
	if own.Subject.CommonName = rand.Text(); issuer == nil {
		issuer = &tls.Certificate{Leaf: own, PrivateKey: key}
	}
	encoded, err := x509.CreateCertificate(rand.Reader, own, issuer.Leaf, key.Public(), issuer.PrivateKey)
	expect.NoError(t, err)
	own, err = x509.ParseCertificate(encoded)
	expect.NoError(t, err)
	return &tls.Certificate{Certificate: [][]byte{encoded}, Leaf: own, PrivateKey: key}
}

func TestOnlyAClientOfItsOwnCAIsServed(t *testing.T) {
	r := newRig(t, "")
	ca, dir := issue(t, nil), t.TempDir()
	server := issue(t, ca, x509.ExtKeyUsageServerAuth)
	key, err := keyutil.MarshalPrivateKeyToPEM(server.PrivateKey)
	expect.NoError(t, err)
	write := func(name string, c *tls.Certificate) {
		expect.WriteFile(t, dir+"/"+name, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Leaf.Raw})))
	}
	r.options.CertDir = dir
	expect.WriteFile(t, dir+"/tls.key", string(key))
	write("tls.crt", server)
	expect.ErrorContains(t, r.run(t.Context()), "the CA of the clients")
	write("ca.crt", ca)
	r.start()

	trusted := x509.NewCertPool()
	trusted.AddCert(ca.Leaf)
	as := func(c *tls.Certificate) credentials.TransportCredentials {
		return credentials.NewTLS(&tls.Config{RootCAs: trusted, ServerName: "pools", GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return c, nil }})
	}
	for name, c := range map[string]credentials.TransportCredentials{
		"the autoscaler": as(issue(t, ca, x509.ExtKeyUsageClientAuth)),
		"no TLS":         insecure.NewCredentials(), "no certificate": as(&tls.Certificate{}), "the server's certificate": as(server),
		"another CA's client": as(issue(t, issue(t, nil), x509.ExtKeyUsageClientAuth)),
	} {
		r.dial(c)
		_, err := r.client.NodeGroups(t.Context(), &pb.Empty{})
		expect.Equal(t, name+" is served", err == nil, name == "the autoscaler")
	}
}

func TestOffLoopbackItNeedsTLS(t *testing.T) {
	for address, fine := range map[string]bool{"127.0.0.1:1": true, "[::1]:1": true, "localhost:1": true, ":1": false, "0.0.0.0:1": false, "[::]:1": false, "localhost.invalid:1": false} {
		o := pools.Options{Address: address, APIURL: "https://api.invalid"}
		expect.Equal(t, address, o.Check() == nil, fine)
		o.CertDir = "certs"
		expect.NoError(t, o.Check())
	}
	for url, fine := range map[string]bool{"http://127.0.0.1:1/v1": true, "http://api.invalid/v1": false, "https://a:b@api.invalid": false, "api.invalid": false} {
		expect.Equal(t, url, pools.Options{Address: "127.0.0.1:1", APIURL: url}.Check() == nil, fine)
	}
}
