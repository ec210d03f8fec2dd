// Package sandbox starts a real Kubernetes cluster with slurmgate installed, on
// a Debian or Ubuntu machine that has root but no Docker and no registry.
//
// Every part is the real one except the nodes' hardware, which comes from
// package machines. The cluster lives in namespaces of its own with no route
// out, and ends with the process that started it, however that process ends.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/slurmgate/slurmgate/test/sandbox/internal/cluster"
)

// The nodes, named after the machines that they pretend to be.
const (
	H100Node   = "dgx-h100"
	JetsonNode = "jetson-orin"
	CPUNode    = "cpu-server"
)

// Nodes lists the nodes.
var Nodes = []string{H100Node, JetsonNode, CPUNode}

// CachingDNS is the address of a second name server, which remembers for 30 s that a name does not exist.
const CachingDNS = cluster.CachingDNSIP

// ErrNeedsRoot is what Start returns to any other user.
var ErrNeedsRoot = errors.New("the sandbox needs root, to install packages and to map user ids")

// LeftOut is for a TestMain that needs a sandbox. Without root it says what is
// left out and returns the exit code for that, which under CI=true is a failure.
func LeftOut(what string) (code int, leftOut bool) {
	if os.Geteuid() == 0 {
		return 0, false
	}
	fmt.Printf("LEFT OUT: %s; %v\n", what, ErrNeedsRoot)
	if os.Getenv("CI") == "true" {
		return 1, true
	}
	return 0, true
}

// Options say what a sandbox needs.
type Options struct {
	// Suites are the Slurm images to load.
	Suites []Suite
	// Progress gets a line for each step.
	Progress io.Writer
}

// Sandbox is a running cluster.
type Sandbox struct {
	Client kubernetes.Interface
	// Kubeconfig and KubectlPath are for people.
	Kubeconfig, KubectlPath string

	root     string
	dir      cluster.Dir
	plan     cluster.Plan
	suites   []Suite
	keeper   *keeper
	progress io.Writer
	started  time.Time
}

// parts are what a sandbox is made of.
type parts struct {
	plan          cluster.Plan
	keeperProgram string
	nfdManifests  string
}

// Start builds what is not cached, and returns once the nodes have their labels
// and the webhook answers. The caller should Stop or Keep the result.
func Start(ctx context.Context, options Options) (*Sandbox, error) {
	if os.Geteuid() != 0 {
		return nil, ErrNeedsRoot
	}
	syscall.Umask(0o022) // The sandbox reads its programs and images as an unprivileged user.
	s := &Sandbox{suites: options.Suites, progress: options.Progress, started: time.Now()}
	b, err := newBuilder(ctx, s.Say)
	if err != nil {
		return nil, err
	}
	// Without the lock, another sandbox could replace an image before the nodes have read it.
	lock, err := lockDir(b.cache, syscall.LOCK_EX)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	s.root = b.root
	p, err := b.prepare(ctx, options.Suites)
	if err != nil {
		return nil, err
	}
	s.KubectlPath = filepath.Join(p.plan.Path[0], "kubectl")

	s.Say("starting Kubernetes " + kubernetesVersion + ", CoreDNS, cert-manager and three nodes, whose hardware is simulated")
	if err = s.launch(p); err == nil {
		err = s.install(ctx, p)
	}
	if err != nil {
		if ctx.Err() == nil {
			err = fmt.Errorf("%w\n%s", err, s.Diagnose(ctx))
		}
		return nil, errors.Join(err, s.Stop())
	}
	return s, nil
}

func (b *builder) prepare(ctx context.Context, suites []Suite) (p parts, err error) {
	// Each step does nothing once one has failed.
	path := func(step func(context.Context) (string, error)) (result string) {
		if err == nil {
			result, err = step(ctx)
		}
		return result
	}
	images := func(step func() ([]string, error)) {
		var archives []string
		if err == nil {
			archives, err = step()
		}
		p.plan.Images = append(p.plan.Images, archives...)
	}

	err = b.installPackages(ctx, debianPackages)
	kubernetes, etcd, certManager, nfd := path(b.kubernetes), path(b.etcd), path(b.certManager), path(b.nfd)
	coreDNS := path(func(ctx context.Context) (string, error) {
		return b.tool(ctx, tool{name: "coredns", about: "CoreDNS", packages: "."})
	})
	p.keeperProgram = path(b.keeper)
	images(func() ([]string, error) { return b.supportImages(ctx, nfd) })
	images(func() ([]string, error) { return b.productImages(ctx) })
	for _, suite := range suites {
		images(func() ([]string, error) { return b.slurmImage(ctx, suite) })
	}
	p.plan.Path = []string{kubernetes, etcd, certManager, coreDNS}
	p.plan.CertManagerCRDs = filepath.Join(certManager, "crds")
	p.plan.Nodes, p.plan.Spare = append(slices.Clone(Nodes), SpareNode), SpareNode
	p.nfdManifests = filepath.Join(nfd, "deployment", "overlays", "default")
	return p, err
}

// Say prints a line of progress, with the time since the start.
func (s *Sandbox) Say(message string) {
	elapsed := int(time.Since(s.started).Seconds())
	fmt.Fprintf(s.progress, "[%d:%02d] %s\n", elapsed/60, elapsed%60, message)
}

// Dir returns the directory with all of the sandbox's state.
func (s *Sandbox) Dir() string { return string(s.dir) }

// NFDDir returns the directory that holds a node's features.d.
func (s *Sandbox) NFDDir(node string) string {
	return filepath.Join(s.dir.NodeEtc(node), "kubernetes", "node-feature-discovery")
}

// MachineRoot returns the directory that a node's source takes for the host. Tests may change its files.
func (s *Sandbox) MachineRoot(node string) string {
	return filepath.Join(s.dir.NodeVarLib(node), "machine")
}
