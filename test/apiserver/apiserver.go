// Package apiserver runs a real kube-apiserver and etcd for tests, on loopback and without root.
//
// RBAC is on. There is no controller manager, scheduler or kubelet: Pods stay Pending until a test
// updates their status, nothing collects garbage, and a deleted namespace stays Terminating.
package apiserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/slurmgate/slurmgate/test/expect"
	"github.com/slurmgate/slurmgate/test/sandbox"
)

// Options say what a server needs.
type Options struct {
	// NFD installs the CRDs of Node Feature Discovery.
	NFD bool
}

// Server is a running API server. Config, Client and Clientset are an administrator's.
type Server struct {
	Config *rest.Config
	// Client has no cache. It knows the built-in types and NFD's.
	Client    client.WithWatch
	Clientset kubernetes.Interface

	env           *envtest.Environment
	checkout, dir string
	stopped       chan struct{}
}

// New starts a server that stops when the test ends. That takes a few seconds.
func New(t testing.TB, options Options) *Server {
	t.Helper()
	s, err := Start(options)
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, s.Stop()) })
	return s
}

// Start is for a TestMain that shares one server among a package's tests. The caller must call Stop.
func Start(options Options) (*Server, error) {
	programs, err := sandbox.BuildControlPlane(context.Background(), func(message string) { fmt.Fprintln(os.Stderr, message) })
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "slurmgate-apiserver-")
	if err != nil {
		return nil, err
	}
	s := &Server{env: newEnvironment(dir), checkout: programs.Checkout, dir: dir, stopped: make(chan struct{})}
	if options.NFD {
		s.env.CRDDirectoryPaths = []string{programs.NFDCRDs}
	}
	started := make(chan error)
	go func() {
		// The kernel sends the parent-death signal when the parent thread ends, so this thread has to stay.
		runtime.LockOSThread()
		started <- s.start(programs)
		<-s.stopped
	}()
	if err := <-started; err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	return s, nil
}

func newEnvironment(dir string) *envtest.Environment {
	apiServer := &envtest.APIServer{Path: filepath.Join(dir, "kube-apiserver")}
	// By default the API server advertises the address of the machine's default route.
	apiServer.Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")
	return &envtest.Environment{
		ControlPlane:          envtest.ControlPlane{APIServer: apiServer, Etcd: &envtest.Etcd{Path: filepath.Join(dir, "etcd")}},
		UseExistingCluster:    new(false),
		ErrorIfCRDPathMissing: true,
		// The timeouts are long because many test packages share the machine.
		ControlPlaneStartTimeout: 5 * time.Minute,
		ControlPlaneStopTimeout:  2 * time.Minute,
		CRDInstallOptions:        envtest.CRDInstallOptions{MaxTime: 2 * time.Minute},
	}
}

func (s *Server) start(programs sandbox.ControlPlane) (err error) {
	scheme := k8sruntime.NewScheme()
	err = errors.Join(clientgoscheme.AddToScheme(scheme), nfd.AddToScheme(scheme),
		writeWrapper(s.env.ControlPlane.APIServer.Path, programs.APIServer), writeWrapper(s.env.ControlPlane.Etcd.Path, programs.Etcd))
	if err != nil {
		return err
	}
	// envtest registers types in its scheme, which by default is a global that other tests read.
	s.env.Scheme = k8sruntime.NewScheme()
	s.env.CRDInstallOptions.Scheme = s.env.Scheme
	if err := apiextensions.AddToScheme(s.env.Scheme); err != nil {
		return err
	}
	if s.Config, err = s.env.Start(); err != nil {
		return err
	}
	if s.Clientset, err = kubernetes.NewForConfig(s.Config); err != nil {
		return err
	}
	s.Client, err = client.NewWithWatch(s.Config, client.Options{Scheme: scheme})
	return err
}

// writeWrapper writes a script that runs a program with a parent-death signal. envtest sets
// none, so its processes would outlive a test binary that panics, times out or is killed.
func writeWrapper(path, program string) error {
	// A process forked while the script is open for writing would make it "text file busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, fmt.Appendf(nil, "#!/bin/sh\nexec setpriv --pdeathsig KILL '%s' \"$@\"\n", program), 0o700)
}

// Stop ends the server and removes its files.
func (s *Server) Stop() error {
	defer close(s.stopped)
	return errors.Join(s.env.Stop(), os.RemoveAll(s.dir))
}
