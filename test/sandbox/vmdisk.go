package sandbox

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// vmFiles are laid over the virtual machine's root.
const vmFiles = "test/sandbox/vm"

// vmPackages come from Debian testing, which has containerd 2. So does QEMU: under Debian 12's, a kernel that patches its own code crashes now and then.
var vmPackages = []string{"qemu-system-x86", "linux-image-cloud-amd64", "tiny-initramfs", "systemd", "dbus", "kmod", "mount", "apparmor", "containerd", "runc", "containernetworking-plugins", "iproute2", "nftables"}

// vmDisks are what the virtual machine boots from. debian is the directory that root was made from.
type vmDisks struct{ debian, root, images string }

// vmDisks makes the disks in three steps, so that a change of slurmgate only makes the images' disk again.
func (b *builder) vmDisks(ctx context.Context, kubernetes string, archives []string) (d vmDisks, err error) {
	debian, err := b.get(artifact{
		name: "vm-debian", doing: "installing Debian testing for the virtual machine", recipe: strings.Join(vmPackages, " ") + SlurmLatest.cachePeriod(time.Now()),
		make: func(dir string) error {
			w := &imageBuilder{dir: dir}
			w.run(ctx, append(w.mmdebstrap(ctx), "--variant=essential", "--include="+strings.Join(vmPackages, ","), string(SlurmLatest), dir+"/root")...)
			return w.err
		},
	})
	if err != nil {
		return d, err
	}
	root, err := b.get(artifact{
		name: "vm-root", doing: "making the virtual machine's disk", sources: []string{vmFiles}, recipe: debian + kubernetes + FixtureRoot,
		make: func(dir string) error {
			w := &imageBuilder{dir: dir}
			tree := w.scratch("")
			w.run(ctx, "cp", "--archive", debian+"/root", tree)
			w.run(ctx, "cp", "--recursive", filepath.Join(b.root, vmFiles, "etc"), tree)
			w.run(ctx, "cp", kubernetes+"/kubelet", kubernetes+"/kube-proxy", tree+"/usr/bin")
			// The node source reads this machine itself, and no fixture.
			w.run(ctx, "ln", "--symbolic", "/", tree+FixtureRoot)
			// Debian's profiles are for desktop programs, and take a minute to load. containerd brings its own.
			w.run(ctx, "find", tree+"/etc/apparmor.d", "-maxdepth", "1", "-type", "f", "-delete")
			return w.disk(ctx)
		},
	})
	if err != nil {
		return d, err
	}
	images, err := b.get(artifact{
		name: "vm-images", doing: "putting the images on the virtual machine's disk", recipe: debian + importImages + strings.Join(archives, " "),
		make: func(dir string) error {
			w := &imageBuilder{dir: dir}
			w.run(ctx, "mkdir", w.scratch(""))
			w.run(ctx, append([]string{"unshare", "--mount", "--net", "--pid", "--kill-child", "sh", "-ec", importImages, "sh", debian + "/root", w.scratch("")}, archives...)...)
			return w.disk(ctx)
		},
	})
	return vmDisks{debian: debian + "/root", root: root + "/disk", images: images + "/disk"}, err
}

// importImages unpacks archives with the machine's own containerd, which takes minutes once that is emulated.
// Its arguments are the machine's root, the directory for containerd, and the archives.
const importImages = `root=$1
mount -t proc proc "$root/proc"
mount -t tmpfs tmpfs "$root/run"
mount -t tmpfs tmpfs "$root/opt"
mkdir -p "$root/var/lib/containerd"
mount --bind "$2" "$root/var/lib/containerd"
shift 2
echo 'version = 3
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime", "io.containerd.cri.v1.images"]' > "$root/run/config.toml"
chroot "$root" containerd --config /run/config.toml --log-level error &
until [ -S "$root/run/containerd/containerd.sock" ]; do kill -0 $!; sleep 0.1; done
for archive; do chroot "$root" ctr --namespace k8s.io images import --local - < "$archive"; done
kill $!
wait`

// disk turns the scratch directory into a file system.
func (w *imageBuilder) disk(ctx context.Context) error {
	w.run(ctx, "mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", w.scratch(""), filepath.Join(w.dir, "disk"), "16G")
	if w.err != nil {
		return w.err
	}
	return os.RemoveAll(w.scratch(""))
}
