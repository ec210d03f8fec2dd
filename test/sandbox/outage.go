package sandbox

import (
	"context"
	"errors"
	"os"
)

// Daemon is one of the cluster's own programs.
type Daemon string

// The daemons that are not a node's.
const (
	APIServer         Daemon = "kube-apiserver"
	ControllerManager Daemon = "kube-controller-manager"
	Scheduler         Daemon = "kube-scheduler"
	CertManager       Daemon = "cert-manager"
	CoreDNS           Daemon = "coredns"
)

// Kubelet returns a node's kubelet.
func Kubelet(node string) Daemon { return Daemon(node + "-kubelet") }

// Kill ends daemons with SIGKILL, and returns once they are gone.
func (s *Sandbox) Kill(ctx context.Context, daemons ...Daemon) error {
	for _, daemon := range daemons {
		request, done := s.dir.KillFiles(string(daemon))
		if err := errors.Join(os.WriteFile(request, nil, 0o644), s.Until(ctx, func() error { return exists(done) })); err != nil {
			return err
		}
	}
	return nil
}

// Restart starts killed daemons, each once the API server is ready.
func (s *Sandbox) Restart(ctx context.Context, daemons ...Daemon) error {
	for _, daemon := range daemons {
		request, done := s.dir.KillFiles(string(daemon))
		err := errors.Join(os.Remove(done), os.Remove(request), s.Until(ctx, func() error {
			return s.Client.Discovery().RESTClient().Get().AbsPath("readyz").Do(ctx).Error()
		}))
		if err != nil {
			return err
		}
	}
	return nil
}

func exists(path string) error {
	_, err := os.Stat(path)
	return err
}
