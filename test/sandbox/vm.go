package sandbox

import (
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slurmgate/slurmgate/internal/api/labels"
	"github.com/slurmgate/slurmgate/test/sandbox/internal/cluster"
)

// The virtual machine is a Node with a kernel of its own: cgroup v2, systemd, containerd 2, AppArmor and the static CPU manager.
const (
	// VMNode is its name. Only Pods that tolerate VMTaint run there.
	VMNode  = "vm"
	VMTaint = "virtual-machine"
	// VMCPUs is the number of its cores. The kubelet reserves the first.
	VMCPUs = 6
	// WritableCgroupHandler is the handler of its containerd that has cgroup_writable.
	WritableCgroupHandler = "writable-cgroup"
)

var vmPackageFiles = [][2]string{{"/sbin/mke2fs", "e2fsprogs"}}

// plugIn runs in the sandbox's network. The addresses are those in vmFiles. Its arguments are the directory that has QEMU, and QEMU's own.
const plugIn = `ip tuntap add tap0 mode tap
ip link set tap0 master br0 up
ip route add 10.244.50.0/24 via 10.99.0.50
mount --bind "$1/usr" /usr
shift
exec qemu-system-x86_64 "$@"`

// BootVM adds VMNode to the cluster, and returns once that has its labels. The machine ends with the sandbox.
func (s *Sandbox) BootVM(ctx context.Context) error {
	if runtime.GOARCH != "amd64" {
		return fmt.Errorf("the virtual machine runs the sandbox's programs, and needs amd64, not %s", runtime.GOARCH)
	}
	b, err := newBuilder(ctx, s.Say)
	if err != nil {
		return err
	}
	if err := b.installPackages(ctx, vmPackageFiles); err != nil {
		return err
	}
	disks, err := b.vmDisks(ctx, s.plan.Path[0], s.plan.Images)
	if err != nil {
		return err
	}
	if err := s.startQEMU(disks); err != nil {
		return err
	}
	// NFD's worker tolerates no taint.
	_, err = s.Kubectl(ctx, "patch", "daemonset", "nfd-worker", "--namespace=node-feature-discovery",
		`--patch={"spec": {"template": {"spec": {"tolerations": [{"key": "`+VMTaint+`", "operator": "Exists"}]}}}}`)
	if err != nil {
		return err
	}
	return s.Until(ctx, func() error {
		node, err := s.Client.CoreV1().Nodes().Get(ctx, VMNode, metav1.GetOptions{})
		if err == nil && node.Labels[string(labels.Detected)] == "" {
			return fmt.Errorf("the Node %s has no labels yet", VMNode)
		}
		return err
	})
}

// startQEMU runs it as this machine's root, who may use KVM, but among the sandbox's processes and in its network.
func (s *Sandbox) startQEMU(disks vmDisks) error {
	kubeconfig, err := os.ReadFile(s.dir.File(cluster.KubeconfigFile))
	if err != nil {
		return err
	}
	credential := s.dir.File("vm-credential")
	if err := os.WriteFile(credential, []byte("io.systemd.credential.binary:kubeconfig="+base64.StdEncoding.EncodeToString(kubeconfig)), 0o600); err != nil {
		return err
	}
	first, err := os.ReadFile(s.dir.File(cluster.PIDFile))
	if err != nil {
		return err
	}
	log, err := os.Create(s.dir.File(cluster.LogDir, VMNode))
	if err != nil {
		return err
	}
	defer log.Close()

	processor := []string{"-accel", "tcg", "-cpu", "Nehalem"}
	if hasKVM() {
		processor = []string{"-accel", "kvm", "-cpu", "host"}
	}
	s.Say("booting a virtual machine with " + processor[1])
	// Debian's cloud kernel has NVMe and ext4 built in, so it needs no initrd. The disks are never written to.
	command := exec.Command("nsenter", append([]string{ //nolint:noctx // It outlives the call.
		"--target=" + string(first), "--net", "--pid", "unshare", "--mount-proc", "sh", "-ec", plugIn, "sh", disks.debian,
		"-machine", "q35", "-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot", "-smp", strconv.Itoa(VMCPUs), "-m", "8G",
		"-kernel", disks.debian + "/vmlinuz", "-append", "root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet panic=-1 mitigations=off init=/usr/lib/systemd/systemd systemd.unit=node.target systemd.firstboot=no",
		"-smbios", "type=11,path=" + credential,
		"-drive", "id=root,if=none,format=raw,snapshot=on,file=" + disks.root, "-device", "nvme,serial=root,drive=root",
		"-drive", "id=images,if=none,format=raw,snapshot=on,file=" + disks.images, "-device", "virtio-blk-pci,drive=images",
		"-netdev", "tap,id=net,ifname=tap0,script=no,downscript=no", "-device", "virtio-net-pci,netdev=net,romfile=",
	}, processor...)...)
	command.Stdout, command.Stderr = log, log
	if err := command.Start(); err != nil {
		return err
	}
	go func() { _ = command.Wait() }() // Its log has the reason.
	return nil
}

// hasKVM also asks for the processor's support. Some virtual machines have a /dev/kvm that runs only special kernels.
func hasKVM() bool {
	processors, _ := os.ReadFile("/proc/cpuinfo") // Without it, there is no support.
	_, err := os.Stat("/dev/kvm")
	return err == nil && regexp.MustCompile(`\b(vmx|svm)\b`).Match(processors)
}
