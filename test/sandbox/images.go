package sandbox

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/slurmgate/slurmgate/test/sandbox/internal/cluster"
)

// Images that every sandbox has, besides those in the manifests.
const (
	// BusyboxImage has a shell and the usual commands, and runs as root.
	BusyboxImage = "localhost/busybox:dev"
	// nfdImage is the name in NFD's manifests. The image under it is built here.
	nfdImage = "registry.k8s.io/nfd/node-feature-discovery:" + nfdVersion
)

// imageBuilder builds images with buildah, with no registry and no daemon, and
// leaves them as archives in dir. After the first failure it does nothing.
type imageBuilder struct {
	dir string
	err error
}

// images returns the archives of an artifact that build makes.
func (b *builder) images(a artifact, build func(w *imageBuilder)) ([]string, error) {
	a.make = func(dir string) error {
		w := &imageBuilder{dir: dir}
		w.err = os.Mkdir(w.scratch(""), 0o700)
		build(w)
		return errors.Join(w.err, os.RemoveAll(w.scratch("")))
	}
	dir, err := b.get(a)
	if err != nil {
		return nil, err
	}
	return filepath.Glob(dir + "/*.tar")
}

func (w *imageBuilder) scratch(name string) string { return filepath.Join(w.dir, "scratch", name) }

func (w *imageBuilder) run(ctx context.Context, args ...string) (output string) {
	if w.err == nil {
		output, w.err = run(ctx, "", args...)
	}
	return output
}

func (w *imageBuilder) buildah(ctx context.Context, args ...string) {
	w.run(ctx, append([]string{"buildah", "--storage-driver=vfs", "--root=" + w.scratch("store"), "--runroot=" + w.scratch("run")}, args...)...)
}

func (w *imageBuilder) build(ctx context.Context, image, dockerfile, contextDir string, flags ...string) {
	args := append([]string{"build", "--isolation=chroot", "--pull-never", "--tag=" + image, "--file=" + dockerfile}, flags...)
	w.buildah(ctx, append(args, contextDir)...)
}

// buildText builds a Dockerfile that is given as text.
func (w *imageBuilder) buildText(ctx context.Context, image, text, contextDir string) {
	if w.err == nil {
		w.err = os.WriteFile(w.scratch("Dockerfile"), []byte(text), 0o600)
	}
	w.build(ctx, image, w.scratch("Dockerfile"), contextDir)
}

func (w *imageBuilder) save(ctx context.Context, image string) {
	name := strings.NewReplacer("/", "-", ":", "-").Replace(image) + ".tar"
	w.buildah(ctx, "push", image, "docker-archive:"+filepath.Join(w.dir, name)+":"+image)
}

const busyboxDockerfile = `FROM scratch
COPY busybox /bin/busybox
RUN ["/bin/busybox", "--install", "-s", "/bin"]
RUN mkdir -p /tmp && chmod 1777 /tmp
ENV PATH=/usr/bin:/bin
`

func (w *imageBuilder) buildBusybox(ctx context.Context) {
	w.run(ctx, "install", "-D", "/bin/busybox", w.scratch("busybox/busybox"))
	w.buildText(ctx, BusyboxImage, busyboxDockerfile, w.scratch("busybox"))
}

// supportImages are busybox, the pause image and NFD.
func (b *builder) supportImages(ctx context.Context, nfdDir string) ([]string, error) {
	const pause = "FROM " + BusyboxImage + "\nENTRYPOINT [\"/bin/sleep\", \"inf\"]\n"
	const nfd = "FROM scratch\nCOPY nfd-gc nfd-master nfd-worker /usr/bin/\nENV PATH=/usr/bin\nUSER 65534:65534\n"
	a := artifact{name: "support-images", doing: "building the images of NFD and busybox", recipe: busyboxDockerfile + pause + nfd + nfdDir}
	return b.images(a, func(w *imageBuilder) {
		w.buildBusybox(ctx)
		w.buildText(ctx, cluster.PauseImage, pause, w.scratch("busybox"))
		w.buildText(ctx, nfdImage, nfd, nfdDir)
		for _, image := range []string{BusyboxImage, cluster.PauseImage, nfdImage} {
			w.save(ctx, image)
		}
	})
}

// productImages builds the project's own Dockerfiles.
func (b *builder) productImages(ctx context.Context) ([]string, error) {
	a := artifact{
		name: "product-images", doing: "building slurmgate's images from its Dockerfiles", recipe: runtime.Version(),
		sources: []string{".dockerignore", "Dockerfile.source", "Dockerfile.webhook", "go.mod", "go.sum", "certs", "cmd", "featuresource", "internal", "webhook"},
	}
	return b.images(a, func(w *imageBuilder) {
		flags := append(w.buildGoImage(ctx, b.root), "--build-arg=VERSION=sandbox")
		for _, product := range []struct{ image, dockerfile, target string }{
			{"localhost/slurmgate:dev", "Dockerfile.webhook", "webhook"},
			{"localhost/slurmgate-gate:dev", "Dockerfile.webhook", "gate"},
			{"localhost/slurmgate-source:dev", "Dockerfile.source", "source"},
		} {
			w.build(ctx, product.image, filepath.Join(b.root, product.dockerfile), b.root, append(flags, "--target="+product.target)...)
			w.save(ctx, product.image)
		}
	})
}

// buildGoImage builds what takes the place of the golang image: busybox, with this
// machine's toolchain and caches mounted. It returns the flags for a build on that.
func (w *imageBuilder) buildGoImage(ctx context.Context, root string) []string {
	const goImage = "localhost/golang:dev"
	w.run(ctx, "go", "-C", root, "mod", "download")
	goroot, modules, cache := w.run(ctx, "go", "env", "GOROOT"), w.run(ctx, "go", "env", "GOMODCACHE"), w.run(ctx, "go", "env", "GOCACHE")
	flags := []string{"--build-arg=GO_IMAGE=" + goImage, "--volume=" + modules + ":/modules:ro", "--volume=" + cache + ":/cache"}
	for _, dir := range toolchainDirs(goroot) {
		flags = append(flags, "--volume="+dir+":"+dir+":ro")
	}
	w.buildBusybox(ctx)
	w.buildText(ctx, goImage, "FROM "+BusyboxImage+"\nRUN mkdir -p /etc/ssl/certs && touch /etc/ssl/certs/ca-certificates.crt\nENV PATH="+goroot+"/bin:/bin GOMODCACHE=/modules GOCACHE=/cache GOPROXY=off GOTOOLCHAIN=local\n", w.scratch("busybox"))
	return flags
}

// toolchainDirs returns GOROOT and, for Debian's packages, the directory that its links lead to.
func toolchainDirs(goroot string) []string {
	if src, err := filepath.EvalSymlinks(goroot + "/src"); err == nil && filepath.Dir(src) != goroot {
		return []string{goroot, filepath.Dir(src)}
	}
	return []string{goroot}
}
