package sandbox

import (
	"context"
	"path/filepath"
)

// ControlPlane has the paths that package apiserver needs to run an API server without a sandbox.
type ControlPlane struct {
	APIServer, Etcd string
	// NFDCRDs is a manifest.
	NFDCRDs string
	// Checkout is the root of this repository.
	Checkout string
}

// BuildControlPlane builds or downloads what is not cached. It needs no root.
func BuildControlPlane(ctx context.Context, say func(message string)) (ControlPlane, error) {
	b, err := newBuilder(ctx, say)
	if err != nil {
		return ControlPlane{}, err
	}
	kubernetes, err := b.kubernetes(ctx)
	if err != nil {
		return ControlPlane{}, err
	}
	etcd, err := b.etcd(ctx)
	if err != nil {
		return ControlPlane{}, err
	}
	nfd, err := b.moduleDir(ctx, "nfd", nfdModule)
	return ControlPlane{
		APIServer: filepath.Join(kubernetes, "kube-apiserver"),
		Etcd:      filepath.Join(etcd, "etcd"),
		NFDCRDs:   filepath.Join(nfd, "deployment", "base", "nfd-crds", "nfd-api-crds.yaml"),
		Checkout:  b.root,
	}, err
}
