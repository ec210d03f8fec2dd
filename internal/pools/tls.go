package pools

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"time"

	"github.com/go-logr/logr"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"k8s.io/client-go/util/cert"

	"github.com/slurmgate/slurmgate/certs"
)

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}

// transport returns mutual TLS, with files that are followed until ctx ends. With no directory there is no TLS.
func transport(ctx context.Context, dir string, log logr.Logger) (credentials.TransportCredentials, error) {
	if dir == "" {
		return insecure.NewCredentials(), nil
	}
	pair := certs.Load(dir, log)
	// The autoscaler keeps its connection, so this is seldom called.
	forClient := func(*tls.ClientHelloInfo) (*tls.Config, error) {
		trusted, err := cert.NewPool(filepath.Join(dir, "ca.crt"))
		if err != nil {
			return nil, fmt.Errorf("the CA of the clients: %w", err)
		}
		return &tls.Config{GetCertificate: pair.GetCertificate, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: trusted, MinVersion: tls.VersionTLS12}, nil
	}
	_, caErr := forClient(nil)
	if err := errors.Join(pair.Check(time.Now()), caErr); err != nil {
		return nil, err
	}
	go pair.Follow(ctx)
	return credentials.NewTLS(&tls.Config{GetConfigForClient: forClient, MinVersion: tls.VersionTLS12}), nil
}
