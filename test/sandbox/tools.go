package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// The other versions are in the go.mod files under test/tools.
const (
	kubernetesVersion = "1.34.3"
	nfdVersion        = "v0.19.0"
	nfdModule         = "sigs.k8s.io/node-feature-discovery"
)

var condaPackages = []string{
	"kubernetes-server=" + kubernetesVersion, "kubernetes-node=" + kubernetesVersion, "kubernetes-client=" + kubernetesVersion,
}

// debianPackages maps a file that the sandbox needs to the package that has it.
// Checking the file lets Docker's own containerd and runc stay installed.
var debianPackages = [][2]string{
	{"/usr/bin/buildah", "buildah"},
	{"/usr/bin/containerd", "containerd"},
	{"/usr/bin/mmdebstrap", "mmdebstrap"},
	{"/usr/lib/cni/ptp", "containernetworking-plugins"},
	{"/usr/sbin/nft", "nftables"},
	{"/usr/share/doc/busybox-static", "busybox-static"},
	{"/usr/share/keyrings/debian-archive-keyring.gpg", "debian-archive-keyring"},
	{"/sbin/ip", "iproute2"},
}

func (b *builder) installPackages(ctx context.Context, needs [][2]string) error {
	var missing []string
	for _, need := range needs {
		if _, err := os.Stat(need[0]); err != nil {
			missing = append(missing, need[1])
		}
	}
	if len(missing) == 0 {
		return nil
	}
	if _, err := exec.LookPath("apt-get"); err != nil {
		return fmt.Errorf("the sandbox needs Debian or Ubuntu, to install %s", strings.Join(missing, ", "))
	}
	b.say("installing with apt-get: " + strings.Join(missing, " "))
	// One unreachable source fails the update, and need not be the one with these packages.
	_, updateErr := run(ctx, "", "apt-get", "update")
	_, err := run(ctx, "", append([]string{"apt-get", "install", "--yes", "--no-install-recommends"}, missing...)...)
	if err != nil && updateErr != nil {
		return updateErr
	}
	return err
}

// kubernetes returns the directory of Kubernetes' programs.
func (b *builder) kubernetes(ctx context.Context) (string, error) {
	if _, err := exec.LookPath("micromamba"); err != nil {
		return b.kubernetesFromSource(ctx)
	}
	dir, err := b.get(artifact{
		name:   "kubernetes-conda",
		doing:  "installing Kubernetes " + kubernetesVersion + " from conda-forge",
		recipe: strings.Join(condaPackages, " "),
		make: func(dir string) error {
			args := []string{"micromamba", "create", "--yes", "--quiet", "--override-channels", "--channel=conda-forge", "--prefix=" + dir + "/env"}
			_, err := run(ctx, "", append(args, condaPackages...)...)
			return err
		},
	})
	return filepath.Join(dir, "env", "bin"), err
}

func (b *builder) kubernetesFromSource(ctx context.Context) (string, error) {
	const version = "-X k8s.io/component-base/version.git"
	parts := strings.Split(kubernetesVersion, ".")
	return b.tool(ctx, tool{
		name: "kubernetes", about: "Kubernetes " + kubernetesVersion + "; with micromamba on the PATH it is downloaded instead",
		packages: "tool",
		ldflags:  version + "Version=v" + kubernetesVersion + " " + version + "Major=" + parts[0] + " " + version + "Minor=" + parts[1],
	})
}

// etcd returns the directory of the release that Kubernetes itself uses. conda-forge's
// 3.4 reports no watch progress, and with that NFD does not outlive an API server restart.
func (b *builder) etcd(ctx context.Context) (string, error) {
	return b.tool(ctx, tool{
		name: "etcd", module: "kubernetes", about: "etcd", packages: "go.etcd.io/etcd/server/v3",
		// The main package is named after its module.
		after: func(dir string) error { return os.Rename(dir+"/server", dir+"/etcd") },
	})
}

// tool is a module under test/tools.
type tool struct {
	name, about string
	// module is the directory, if that is not the name.
	module            string
	packages, ldflags string
	after             func(dir string) error
}

// tool returns the directory of a tool's programs.
func (b *builder) tool(ctx context.Context, t tool) (string, error) {
	module := filepath.Join("test", "tools", cmp.Or(t.module, t.name))
	return b.get(artifact{
		name: t.name, doing: "building " + t.about, sources: []string{module}, recipe: t.ldflags,
		make: func(dir string) error {
			_, err := run(ctx, filepath.Join(b.root, module), "go", "build", "-trimpath", "-ldflags=-s -w "+t.ldflags, "-o", dir+"/", t.packages)
			if err != nil || t.after == nil {
				return err
			}
			return t.after(dir)
		},
	})
}

// moduleDir returns where the source of one of a tool's dependencies is.
func (b *builder) moduleDir(ctx context.Context, tool, module string) (string, error) {
	dir := filepath.Join(b.root, "test", "tools", tool)
	if _, err := run(ctx, dir, "go", "mod", "download", module); err != nil {
		return "", err
	}
	return run(ctx, dir, "go", "list", "-m", "-f", "{{.Dir}}", module)
}

// certManager returns a directory with the program and, in crds, its CRDs.
func (b *builder) certManager(ctx context.Context) (string, error) {
	return b.tool(ctx, tool{name: "cert-manager", about: "cert-manager's controllers", packages: ".", after: func(dir string) error {
		source, err := b.moduleDir(ctx, "cert-manager", "github.com/cert-manager/cert-manager")
		if err != nil {
			return err
		}
		return os.CopyFS(dir+"/crds", os.DirFS(source+"/deploy/crds"))
	}})
}

// nfd returns a directory with NFD's programs and, in deployment, its own manifests.
func (b *builder) nfd(ctx context.Context) (string, error) {
	return b.tool(ctx, tool{
		name: "nfd", about: "Node Feature Discovery " + nfdVersion, packages: "tool",
		ldflags: "-X " + nfdModule + "/pkg/utils/hostpath.pathPrefix=/host- -X " + nfdModule + "/pkg/version.version=" + nfdVersion,
		after: func(dir string) error {
			source, err := b.moduleDir(ctx, "nfd", nfdModule)
			if err != nil {
				return err
			}
			return os.CopyFS(dir+"/deployment", os.DirFS(source+"/deployment"))
		},
	})
}

// keeper returns the path of the program that runs the sandbox.
func (b *builder) keeper(ctx context.Context) (string, error) {
	dir, err := b.get(artifact{
		name: "keeper", doing: "building the sandbox's keeper", sources: []string{"test/sandbox/keeper", "test/sandbox/internal"},
		make: func(dir string) error {
			_, err := run(ctx, b.root, "go", "build", "-trimpath", "-o", dir+"/slurmgate-sandbox", "./test/sandbox/keeper")
			return err
		},
	})
	return filepath.Join(dir, "slurmgate-sandbox"), err
}
